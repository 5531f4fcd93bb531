import { once } from 'node:events'
import type { Agent, IncomingMessage } from 'node:http'
import { ReadableStream } from 'node:stream/web'
import * as z from 'zod'
import { limited } from '../../limited-body.ts'
import { fetchFor, isDefaultRoute, KEEP_ALIVE_MS } from '../../network.ts'
import { bodyLimit } from './body-limits.ts'
import type { Endpoint } from './endpoints.ts'
import { urlAt } from './request.ts'

const plainHeaders = z.record(z.string(), z.string())
/** The SDKs send these even with no key. The endpoint knows which one its key goes in. */
const SDK_KEY_HEADER = /^(authorization|x-api-key|x-goog-api-key)$/i

/** Our own, because Node's global ones may follow the proxy of the runtime's environment. */
const agents: Record<string, Agent> = {}

/** The parts of a `Response` that the SDKs read. A real one is slow to construct. */
interface BareResponse extends Pick<Response, 'ok' | 'status' | 'statusText' | 'body'> {
  headers: Iterable<[string, string]> & { get(name: string): unknown }
}

interface Outgoing {
  method?: string
  headers: Record<string, string>
  body?: string
  signal?: AbortSignal
}

/**
 * A stand-in for `fetch`, with just what the model SDKs use, that adds the endpoint's key and headers. It sets no time
 * limit, and follows no redirect, which could send the key elsewhere.
 */
export function postTo(endpoint: Endpoint): typeof fetch {
  return async (address, init = {}) => {
    const url = urlAt(endpoint, address instanceof Request ? address.url : address)
    const given = Object.entries(plainHeaders.parse(init.headers ?? {})).filter(([name]) => !SDK_KEY_HEADER.test(name))
    const outgoing = {
      method: init.method,
      headers: { ...Object.fromEntries(given), ...endpoint.headers },
      body: typeof init.body === 'string' ? wellFormed(init.body) : undefined,
      signal: init.signal ?? undefined,
    }
    const response = await (isDefaultRoute(url, endpoint.env)
      ? sendDirectly(url, outgoing)
      : fetchFor(endpoint.env)(url, { ...outgoing, redirect: 'manual' }))
    return withBody(response, response.body && limited(response.body, bodyLimit(endpoint, response, 'sse')))
  }
}

export function withBody({ ok, status, statusText, headers }: Response, body: Response['body']): Response {
  const bare: BareResponse = { ok, status, statusText, headers, body }
  return bare as Response
}

/** A real `fetch` costs more CPU than all the rest of a step. */
async function sendDirectly(url: URL, { body, ...options }: Outgoing): Promise<Response> {
  const client = url.protocol === 'https:' ? process.getBuiltinModule('https') : process.getBuiltinModule('http')
  const agent = (agents[url.protocol] ??= new client.Agent({ keepAlive: true, timeout: 5000 }))
  const request = client.request(url, { ...options, agent })
  request.setSocketKeepAlive(true, KEEP_ALIVE_MS)
  // While a socket returns to the pool it has no error listener, and an abort at that moment would crash the process.
  request.on('socket', (socket) => request.reusedSocket || socket.on('error', () => {}))
  // A later failure reaches the reader through the response's stream.
  request.on('error', () => {}).end(body)
  const [response] = (await once(request, 'response').catch((cause: unknown) => {
    // The SDKs recognise a failed connection by this exact error.
    throw new TypeError('fetch failed', { cause })
  })) as [IncomingMessage]
  const { statusCode: status = 0, statusMessage: statusText = '' } = response
  const bare: BareResponse = {
    ok: status >= 200 && status < 300,
    status,
    statusText,
    headers: new Map(Object.entries(response.headers).map(([name, value]) => [name, String(value)])),
    body: ReadableStream.from(response),
  }
  return bare as Response
}

/**
 * Replaces lone surrogates, which APIs reject anywhere in a request. `JSON.stringify` escapes only those, and never a
 * complete pair.
 */
function wellFormed(json: string): string {
  return json.replace(/\\\\|\\ud[89a-f]../g, (escape) => (escape.length > 2 ? '\ufffd' : escape))
}
