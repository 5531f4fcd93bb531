import { once } from 'node:events'
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { anthropic } from './scripted-model/anthropic.ts'
import type { Answer, Api, Conversation, Format, Frame } from './scripted-model/format.ts'
import { google } from './scripted-model/google.ts'
import { openaiChat } from './scripted-model/openai-chat.ts'
import { openaiResponses } from './scripted-model/openai-responses.ts'

export { type Message, signatureOf } from './scripted-model/format.ts'

export interface ModelRequest extends Conversation {
  /** DeepSeek speaks `openai-chat`. */
  api: Api
  model: string
  path: string
  headers: IncomingHttpHeaders
  body: Record<string, unknown>
  /** The first user text. */
  task: string
  /** The last user text. */
  input: string
  /** The tool results after the last user text. */
  results: string[]
  /** Resolves when the exchange is over. Until the reply is whole, that means that the client hung up. */
  closed: Promise<void>
}

export interface FullReply {
  text?: string
  reasoning?: string
  /** A string `input` is sent as it is, so it can be malformed. Only Responses has namespaces and custom tools. */
  calls?: { name: string; input?: unknown; namespace?: string; custom?: boolean }[]
  finish?: 'length' | 'refusal'
  usage?: { input: number; output: number; cached?: number }
  /** Answers with this HTTP error, and `error` as its message. */
  status?: number
  error?: string
  headers?: Record<string, string>
  /** Streams the content, and then hangs, cuts the connection, or ends it cleanly without a finish reason. */
  after?: 'hang' | 'break' | 'stop'
  /** Events in the API's own format, sent in place of the content. */
  frames?: Frame[]
  /** The whole body, for a request that asks for no stream. */
  json?: object
}

export type Reply = string | FullReply
export type Script = (request: ModelRequest) => Reply | Promise<Reply>

export interface ScriptedModel {
  /** Has no path: every API is served under any prefix. */
  url: string
  requests: ModelRequest[]
  script: Script
  /** Answers at paths that end in the key and belong to no API. An array is sent as JSON lines. */
  routes: Record<string, (body: Record<string, unknown>) => { status?: number; body: unknown }>
  /** The paths of the requests that were for no API. */
  otherPaths: string[]
  close(): Promise<void>
}

const FORMATS: Format[] = [openaiChat, openaiResponses, anthropic, google]

/** A model on loopback that answers in the wire format it is asked in. */
export async function startScriptedModel(script: Script = () => 'ok'): Promise<ScriptedModel> {
  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, response) => {
    // Not a 5xx, which a client would retry and so hide a script that throws.
    serve(model, incoming, response).catch((error) => fail(response, { status: 400, error: `Script: ${error}` }))
  })
  await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }), 'listening')
  const model: ScriptedModel = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    script,
    routes: {},
    otherPaths: [],
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve())
        server.closeAllConnections()
      }),
  }
  return model
}

async function serve(model: ScriptedModel, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const closed = new Promise<void>((resolve) => response.once('close', resolve))
  const [path = ''] = (incoming.url ?? '').split('?')
  const format = FORMATS.find((each) => each.path.test(path))
  if (!format) return serveRoute(model, path, incoming, response)

  const body = (await json(incoming)) as Record<string, unknown>
  const conversation = format.read(body as never)
  const { messages } = conversation
  const lastInput = messages.findLastIndex(({ role }) => role === 'user')
  const request: ModelRequest = {
    ...conversation,
    api: format.api,
    model: format.path.exec(path)?.groups?.model ?? String(body.model),
    path,
    headers: incoming.headers,
    body,
    task: messages.find(({ role }) => role === 'user')?.text ?? '',
    input: messages[lastInput]?.text ?? '',
    results: messages.slice(lastInput + 1).flatMap(({ role, text }) => (role === 'tool' ? [text] : [])),
    closed,
  }
  model.requests.push(request)

  const scripted = await model.script(request)
  const reply = typeof scripted === 'string' ? { text: scripted } : scripted
  if (reply.status) return fail(response, reply)
  if (reply.json) return void response.end(JSON.stringify(reply.json))
  const { content, end } = format.write(answerOf(reply, request))
  const stream = [...(reply.frames ?? content), ...(reply.after ? [] : end)].map(encode).join('')
  response.writeHead(200, { 'content-type': 'text/event-stream', ...reply.headers })
  if (reply.after === 'hang') response.write(stream)
  else if (reply.after === 'break') response.write(stream, () => response.socket?.end())
  else response.end(stream)
}

async function serveRoute(model: ScriptedModel, path: string, incoming: IncomingMessage, response: ServerResponse) {
  model.otherPaths.push(path)
  const [, route] = Object.entries(model.routes).find(([end]) => path.endsWith(end)) ?? []
  if (!route) return fail(response, { status: 404, error: `No API at ${path}` })
  const given = incoming.method === 'POST' ? await json(incoming) : {}
  const { status = 200, body } = route(given as Record<string, unknown>)
  const lines = [body].flat().map((line) => `${JSON.stringify(line)}\n`)
  response.writeHead(status, { 'content-type': 'application/json' }).end(lines.join(''))
}

function answerOf({ text = '', reasoning = '', calls = [], finish, usage }: FullReply, request: ModelRequest): Answer {
  const id = String(request.messages.length)
  return {
    id,
    model: request.model,
    text,
    reasoning,
    calls: calls.map(({ input = {}, ...call }, index) => ({
      id: `call_${id}_${index}`,
      ...call,
      json: typeof input === 'string' ? input : JSON.stringify(input),
    })),
    finish,
    usage: { input: 10, output: 5, cached: 0, ...usage },
  }
}

function encode(frame: Frame): string {
  if (typeof frame === 'string') return `data: ${frame}\n\n`
  return `${typeof frame.type === 'string' ? `event: ${frame.type}\n` : ''}data: ${JSON.stringify(frame)}\n\n`
}

/** One body that all four APIs' clients read as an error. */
function fail(response: ServerResponse, { status = 500, error = `Scripted ${status}`, headers }: FullReply): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers })
  response.end(
    JSON.stringify({ type: 'error', error: { type: 'error', code: status, status: 'ERROR', message: error } }),
  )
}
