import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import type { Socket } from 'node:net'
import { matchesDomainPatternWithPort } from '@anthropic-ai/sandbox-runtime/dist/sandbox/domain-pattern.js'
import { createHttpProxyServer } from '@anthropic-ai/sandbox-runtime/dist/sandbox/http-proxy.js'
import {
  canonicalizeHost,
  isValidHost,
  resolveParentProxy,
} from '@anthropic-ai/sandbox-runtime/dist/sandbox/parent-proxy.js'
import { createResolvedAddressGuard } from '@anthropic-ai/sandbox-runtime/dist/sandbox/resolved-address-guard.js'
import type { Context } from '../../../runtime/contract/settings.ts'

export interface Proxy {
  token: string
  /** Absent on a socket file. */
  port?: number
  /** As `host:port`. */
  refused: Set<string>
  close(): void
}

const MAX_REFUSED = 100

/** One command's only way out, with its own connection's `allowedDomains`. It listens at `socket`, or on loopback. */
export async function openProxy({ env, settings: { allowedDomains } }: Context, socket?: string): Promise<Proxy> {
  const token = randomBytes(16).toString('hex')
  const refused = new Set<string>()
  const guard = createResolvedAddressGuard({ allowedDomains })
  // Never undefined, for which the library would take the runtime's own variable.
  const variable = (name: string): string => env[name] ?? env[name.toLowerCase()] ?? ''
  const server = createHttpProxyServer({
    proxyAuthToken: token,
    parentProxy: resolveParentProxy({
      http: variable('HTTP_PROXY'),
      https: variable('HTTPS_PROXY') || variable('HTTP_PROXY'),
      noProxy: variable('NO_PROXY'),
    }),
    lookupFor: (port) => guard.lookupFor(port),
    filter(port, host) {
      const name = isValidHost(host) ? canonicalizeHost(host) : undefined
      if (name && allowedDomains.some((pattern) => matchesDomainPatternWithPort(name, port, pattern))) return true
      if (refused.size < MAX_REFUSED) refused.add(`${host}:${port}`)
      return false
    },
  })
  // The server forgets a connection that has become a tunnel.
  const clients = new Set<Socket>()
  server.on('connection', (client) => clients.add(client.once('close', () => clients.delete(client))))
  await once(server.listen(socket ? { path: socket } : { host: '127.0.0.1', port: 0 }), 'listening')
  const address = server.address()
  return {
    token,
    port: typeof address === 'object' ? address?.port : undefined,
    refused,
    close() {
      server.close()
      for (const client of clients) client.destroy()
    },
  }
}
