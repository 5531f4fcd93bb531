// The ways in which a model's response goes wrong.

import type { ServerResponse } from 'node:http'
import type { Api } from '../../support/scripted-model/format.ts'

export interface Exchange {
  response: ServerResponse
  api: Api
  /** The stream that the model wrote, up to the events that say that it is whole. */
  content: string
  end: string
  /** A place in `content`, drawn at random. */
  at: number
}

export type Fault = (exchange: Exchange) => void

const event = (data: object) => `data: ${JSON.stringify(data)}\n\n`

const OVERLOADED: Record<Api, object> = {
  anthropic: { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } },
  google: { error: { code: 503, status: 'UNAVAILABLE', message: 'The model is overloaded.' } },
  'openai-chat': { error: { code: 502, message: 'The upstream provider is overloaded' } },
  'openai-responses': {
    type: 'error',
    sequence_number: 1,
    error: { type: 'server_error', code: 'server_is_overloaded', message: 'Overloaded' },
  },
}

export const stream = (response: ServerResponse) => response.writeHead(200, { 'content-type': 'text/event-stream' })

export function refuse(response: ServerResponse, status: number, message: string, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers })
  response.end(JSON.stringify({ type: 'error', error: { type: 'error', code: status, status: 'ERROR', message } }))
}

export function badGateway(response: ServerResponse) {
  response.writeHead(502, { 'content-type': 'text/html' }).end('<html><h1>502 Bad Gateway</h1></html>')
}

function resetAfter(response: ServerResponse, text: string) {
  // A reset discards what the peer has not read, so give it a moment.
  stream(response).write(text, () => setTimeout(() => response.socket?.resetAndDestroy(), 20))
}

/** Where the event that holds this place ends. */
const eventEnd = (content: string, at: number) => content.indexOf('\n\n', Math.max(0, at - 1)) + 2

export const FAULTS: Record<string, Fault> = {
  http500: ({ response }) => refuse(response, 500, 'Internal error'),
  http502: ({ response }) => badGateway(response),
  http529: ({ response }) => refuse(response, 529, 'Overloaded'),
  retryAfter: ({ response }) => refuse(response, 429, 'Slow down', { 'retry-after': '1' }),
  resetAtOnce: ({ response }) => response.socket?.resetAndDestroy(),
  resetAnywhere: ({ response, content, at }) => resetAfter(response, content.slice(0, at)),
  resetAsCallBegins: ({ response, content }) =>
    resetAfter(response, content.slice(0, eventEnd(content, content.indexOf('"shell"')))),
  resetBeforeEnd: ({ response, content }) => resetAfter(response, content),
  endsEarly: ({ response, content, at }) => stream(response).end(content.slice(0, at)),
  empty: ({ response }) => stream(response).end(),
  overloadInText: ({ response, api, content, at }) =>
    stream(response).end(content.slice(0, eventEnd(content, at)) + event(OVERLOADED[api])),
  garbledEvent({ response, content, end, at }) {
    const cut = eventEnd(content, at)
    stream(response).end(`${content.slice(0, cut)}data: {"choi\n\n${content.slice(cut)}${end}`)
  },
  malformedCall({ response, api }) {
    if (api !== 'google') return refuse(response, 500, 'error parsing tool call')
    stream(response).end(event({ candidates: [{ content: {}, finishReason: 'MALFORMED_FUNCTION_CALL' }] }))
  },
  deadConnection: ({ response, content, at }) => stream(response).write(content.slice(0, at)),
}
