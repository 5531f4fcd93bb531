// Windows has no socket files, so the lock N.pipe is a plain file that names its owner's pipe. Each owner has a new one:
// a pipe's name stays taken until its last connection has closed, and connections outlast a hand-over.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { createServer, type Server, type Socket } from 'node:net'
import { dirname } from 'node:path'
import { errnoOf } from '../runtime/contract/errors.ts'
import { shortHash } from '../runtime/contract/ids.ts'

/** The only pipe and lock that release 0.1.0 knows. An owner holds it too, so that 0.1.0 does not become a second one. */
export function commonPipeOf(runDirectory: string): string {
  return `\\\\.\\pipe\\subagent-mcp-${shortHash(realpathSync.native(dirname(runDirectory)).toLowerCase())}`
}

/** Undefined once its owner has emptied the file. */
export function pipeNamedIn(lockFile: string): string | undefined {
  const suffix = readFileSync(lockFile, 'utf8')
  return /^[\da-f]+$/.test(suffix) ? `${commonPipeOf(dirname(lockFile))}-${suffix}` : undefined
}

async function serve(pipe: string, accept: (socket: Socket) => void): Promise<{ server: Server; open: Set<Socket> }> {
  const open = new Set<Socket>()
  const server = createServer((socket) => {
    open.add(socket.on('close', () => open.delete(socket)))
    accept(socket)
  })
  await once(server.listen(pipe), 'listening')
  return { server, open }
}

/** Listens on a new pipe, and names it in the file `draft`. Undefined if another runtime holds the common pipe. */
export async function listenOnPipe(
  draft: string,
  accept: (socket: Socket) => void,
): Promise<{ close(): void } | undefined> {
  const [commonPipe, suffix] = [commonPipeOf(dirname(draft)), randomBytes(12).toString('hex')]
  const common = await serve(commonPipe, accept).catch((error) => {
    if (errnoOf(error) !== 'EADDRINUSE') throw error
  })
  if (!common) return undefined
  const freeCommon = (): void => {
    common.server.close()
    // The next owner needs this name. A goodbye that is said now still goes out first.
    setImmediate(() => common.open.forEach((socket) => socket.destroySoon()))
  }
  try {
    writeFileSync(draft, suffix)
    let isClosed = false
    const own = await serve(`${commonPipe}-${suffix}`, (socket) => (isClosed ? socket.destroy() : accept(socket)))
    return {
      close() {
        isClosed = true
        freeCommon()
        // Whoever dials a pipe that has connections and no listener waits for 30 s, so it turns callers away till then.
        own.server.unref()
        const closings = [...own.open].map((socket) => new Promise((resolve) => socket.on('close', resolve)))
        void Promise.all(closings).then(() => own.server.close())
      },
    }
  } catch (error) {
    freeCommon()
    throw error
  }
}
