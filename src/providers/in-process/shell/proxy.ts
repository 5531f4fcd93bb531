// The HTTP proxy that is a sandboxed command's only route to the network.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import type { Socket } from 'node:net'
import { domainsOf, mayReach } from '../../domains.ts'
import type { Scope } from '../../policy.ts'
import { createResolvedAddressGuard, loadSandboxModule, resolveParentProxy } from '../../sandbox-runtime.ts'
import { listenIfAllowed } from './listen.ts'

export interface Proxy {
  token: string
  /** False if it may not listen, so that commands reach no host at all. */
  isReachable: boolean
  /** Absent if it listens on a Unix socket. */
  port?: number
  /** The addresses that it refused, as `hostname:port`. */
  refused: Set<string>
  close(): void
}

const MAX_REFUSED = 100

/**
 * Opens a proxy for one child, which lets through only the hosts that `scope` has at the time of a request. It listens on
 * `socket`, or else on loopback.
 */
export async function openProxy(scope: Scope, socket?: string): Promise<Proxy> {
  const { env } = scope.context
  const { createHttpProxyServer } = await loadSandboxModule.httpProxy()
  const token = randomBytes(16).toString('hex')
  const refused = new Set<string>()
  // Never undefined: the library would then fall back to the runtime's own environment.
  const variable = (name: string): string => env[name] ?? env[name.toLowerCase()] ?? ''
  const server = createHttpProxyServer({
    proxyAuthToken: token,
    parentProxy: resolveParentProxy({
      http: variable('HTTP_PROXY'),
      https: variable('HTTPS_PROXY') || variable('HTTP_PROXY'),
      noProxy: variable('NO_PROXY'),
    }),
    lookupFor: (port) => createResolvedAddressGuard({ allowedDomains: domainsOf(scope) }).lookupFor(port),
    filter(port, hostname) {
      if (mayReach(scope, hostname, port)) return true
      if (refused.size < MAX_REFUSED) refused.add(`${hostname}:${port}`)
      return false
    },
  })
  // Tracked here because the server does not close a connection that has become a CONNECT tunnel.
  const clients = new Set<Socket>()
  server.on('connection', (client) => clients.add(client.once('close', () => clients.delete(client))))
  if (socket) await listenIfAllowed(server, socket)
  else await once(server.listen({ host: '127.0.0.1', port: 0 }), 'listening')
  const address = server.address()
  return {
    token,
    isReachable: server.listening,
    port: typeof address === 'object' ? address?.port : undefined,
    refused,
    close() {
      server.close()
      for (const client of clients) client.destroy()
    },
  }
}
