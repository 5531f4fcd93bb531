import { once } from 'node:events'
import type { IncomingMessage } from 'node:http'
import { ReadableStream } from 'node:stream/web'
import * as z from 'zod'

const plainHeaders = z.record(z.string(), z.string())

/** The parts of a `Response` that the SDKs read. A real one is slow to construct. */
interface BareResponse extends Pick<Response, 'ok' | 'status' | 'statusText' | 'body'> {
  headers: Iterable<[string, string]> & { get(name: string): unknown }
}

/**
 * A stand-in for `fetch`, with just what the model SDKs use. Node's own gives up after 300 s of silence, whatever
 * `maxSilentSeconds` says, and costs more CPU than all the rest of a step. It follows no redirect, which could send the
 * API key elsewhere.
 */
export async function post(address: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const url = new URL(address instanceof Request ? address.url : address)
  const client = url.protocol === 'https:' ? process.getBuiltinModule('https') : process.getBuiltinModule('http')
  const headers = plainHeaders.parse(init.headers ?? {})
  const request = client.request(url, { method: init.method, headers, signal: init.signal ?? undefined })
  // While a socket returns to the pool it has no error listener, and an abort at that moment would crash the process.
  request.on('socket', (socket) => request.reusedSocket || socket.on('error', () => {}))
  // A later failure reaches the reader through the response's stream.
  request.on('error', () => {}).end(typeof init.body === 'string' ? wellFormed(init.body) : init.body)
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
