// The HTTP server under MCP and the dashboard, with their checks of Host, Origin and token.
import { hash } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'

const LOOPBACK = ['127.0.0.1', 'localhost', '[::1]']

export interface HttpOptions {
  host?: string
  /** Default: a free one. */
  port?: number
  /** The names by which clients may call it, besides `host` and those of loopback. */
  allowedHosts?: string[]
}

export interface Listener {
  origin: string
  close(): Promise<void>
}

/** Passes to `handle` only the requests whose Host and Origin are this server's own. */
export async function listen(
  { host = '127.0.0.1', port = 0, allowedHosts = [] }: HttpOptions,
  handle: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
): Promise<Listener> {
  const hostname = host.includes(':') ? `[${host}]` : host
  const names = [hostname, ...LOOPBACK, ...allowedHosts].map((name) => name.toLowerCase())
  const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
    const { host: called = '', origin } = request.headers
    if (!names.includes(called.toLowerCase().replace(/:\d+$/, '')))
      return refuse(response, 403, `This server does not go by that Host. Call it as ${hostname}.`)
    if (origin !== undefined && origin !== `http://${called}`)
      return refuse(response, 403, 'A web page of another origin may not call this server. Call it directly.')
    handle(request, response).catch((error) =>
      response.headersSent ? response.destroy() : refuse(response, 500, messageOf(error)),
    )
  })
  await once(server.listen({ host, port }), 'listening')
  return {
    origin: `http://${hostname}:${z.object({ port: z.number() }).parse(server.address()).port}`,
    close: () => new Promise((closed) => server.close(() => closed()).closeAllConnections()),
  }
}

/** Tokens are compared by digest, so that the time of a look-up reveals nothing about a token. */
export function digestOf(token: string): string {
  return hash('sha256', token)
}

export function tokenOf({ headers }: IncomingMessage): string {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? ''
}

export function refuse(response: ServerResponse, status: number, message: string, id?: string | number): void {
  response.writeHead(status, { 'content-type': 'application/json' })
  response.end(JSON.stringify({ jsonrpc: '2.0', id: id ?? null, error: { code: -32000, message } }))
}
