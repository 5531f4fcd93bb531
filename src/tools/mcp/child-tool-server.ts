import { randomBytes } from 'node:crypto'
import type { ChildToolServer } from '../../runtime/contract/provider.ts'
import type { HttpListener } from './http.ts'

/** One listener for all external children, open only while one of them holds a token. */
export function createChildToolServer(): ChildToolServer {
  let listening: Promise<HttpListener> | undefined
  let holders = 0

  async function leave(listener?: HttpListener): Promise<void> {
    if (--holders > 0) return
    listening = undefined
    await listener?.close()
  }

  return async (tools) => {
    const [{ listenHttp }, { serveTools }] = await Promise.all([import('./http.ts'), import('./adapter.ts')])
    holders += 1
    const listener = await (listening ??= listenHttp()).catch((error) => leave().then(() => Promise.reject(error)))
    const token = randomBytes(32).toString('base64url')
    const revoke = listener.admit(token, (transport) => serveTools(transport, { tools }))
    let closed: Promise<void> | undefined
    return { url: listener.url, token, close: () => (closed ??= revoke().then(() => leave(listener))) }
  }
}
