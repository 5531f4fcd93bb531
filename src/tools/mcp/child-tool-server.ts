// The HTTP server through which external children, such as Claude Code or Codex, call our tools.
import { randomBytes } from 'node:crypto'
import type { ChildToolServer } from '../../runtime/contract/provider.ts'
import type { HttpListener } from './http.ts'

/** One listener for all external children, open only while one of them holds a token. */
export function createChildToolServer(): ChildToolServer {
  let listening: Promise<HttpListener> | undefined
  let users = 0

  async function release(listener?: HttpListener): Promise<void> {
    if (--users > 0) return
    listening = undefined
    await listener?.close()
  }

  return async (tools) => {
    const { listenHttp } = await import('./http.ts')
    users += 1
    const listener = await (listening ??= listenHttp()).catch((error) => release().then(() => Promise.reject(error)))
    const token = randomBytes(32).toString('base64url')
    const revoke = listener.admit(token, () => ({ tools }))
    let closed: Promise<void> | undefined
    return { url: listener.url, token, close: () => (closed ??= revoke().then(() => release(listener))) }
  }
}
