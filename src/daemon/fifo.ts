// Connections over named pipes, for a process that may not use Unix sockets. A pipe that is held open for reading
// does a listening socket's job as a lock: the kernel knows whether its owner lives, in whatever namespace.
import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { closeSync, constants, fstatSync, openSync, readSync, rmSync, writeSync } from 'node:fs'
import { Socket } from 'node:net'
import { dirname, join } from 'node:path'
import { errnoOf, messageOf, Refusal } from '../runtime/contract/errors.ts'
import { locateProgram } from '../runtime/util/find-program.ts'
import { pathFolders } from '../runtime/util/program-folders.ts'
import { isShortage } from '../runtime/util/errno.ts'
import { onLines } from '../runtime/util/lines.ts'

const { O_NONBLOCK, O_RDONLY, O_RDWR, O_WRONLY } = constants
const CHECK_MS = 250
const CALLER = /^[\da-f]{12}$/

/** One pipe for each direction. */
class PipePair extends Socket {
  private readonly out: Socket
  private readonly check: NodeJS.Timeout

  constructor(readFd: number, writeFd: number) {
    super({ fd: readFd, readable: true, writable: true })
    this.out = new Socket({ fd: writeFd, readable: false, writable: true }).on('error', () => this.destroy())
    this.on('error', () => {})
    this.check = setInterval(() => this.lookForEnd(readFd), CHECK_MS).unref()
  }

  /** macOS sends no event when a pipe's last writer closes it. Only a read shows that. */
  private lookForEnd(readFd: number): void {
    // Until its writer has come, a pipe reads as ended too.
    if (this.bytesRead === 0) return
    const byte = Buffer.alloc(1)
    try {
      this.push(readSync(readFd, byte) === 0 ? null : byte)
    } catch (error) {
      if (errnoOf(error) !== 'EAGAIN') this.destroy()
    }
  }

  override _write(chunk: string | Buffer, encoding: BufferEncoding, done: (error?: Error | null) => void): void {
    this.out.write(chunk, encoding, done)
  }

  override _writev(chunks: { chunk: string | Buffer }[], done: (error?: Error | null) => void): void {
    this.out.write(Buffer.concat(chunks.map(({ chunk }) => Buffer.from(chunk))), done)
  }

  override _final(done: () => void): void {
    this.out.destroy()
    done()
  }

  override _destroy(error: Error | null, done: (error?: Error | null) => void): void {
    clearInterval(this.check)
    this.out.destroy()
    super._destroy(error, done)
  }
}

/** Node has no call for it. */
async function makeFifos(paths: string[]): Promise<void> {
  const folders = ['/usr/bin', '/bin', ...pathFolders(process.env)]
  const mkfifo = locateProgram('mkfifo', { env: process.env, workspace: process.cwd() }, folders) ?? '/usr/bin/mkfifo'
  const failure = await once(spawn(mkfifo, ['-m', '600', ...paths], { env: {}, stdio: 'ignore' }), 'exit').then(
    ([code]) => (code === 0 ? undefined : 'mkfifo failed'),
    messageOf,
  )
  if (failure === undefined) return
  throw new Refusal(
    'UNAVAILABLE',
    `Named pipes, which stand in for Unix sockets here, cannot be made in ${dirname(paths[0] ?? '')} (${failure}). Allow Unix sockets in the host's sandbox, or make sure that mkfifo is installed and can write there.`,
  )
}

/** Undefined if nobody reads it. */
function openIfRead(path: string): number | undefined {
  try {
    const fd = openSync(path, O_WRONLY | O_NONBLOCK)
    if (fstatSync(fd).isFIFO()) return fd
    closeSync(fd)
    return undefined
  } catch (error) {
    if (errnoOf(error) === 'ENXIO') return undefined
    throw error
  }
}

function isRead(path: string): boolean {
  try {
    const fd = openIfRead(path)
    if (fd !== undefined) closeSync(fd)
    return fd !== undefined
  } catch {
    return false
  }
}

function pipesOf(directory: string, caller: string): { up: string; down: string; remove(): void } {
  const [up, down] = [join(directory, `${caller}.up`), join(directory, `${caller}.down`)]
  return { up, down, remove: () => [up, down].forEach((path) => rmSync(path, { force: true })) }
}

function openPair(read: string, write: string, writeMode: number): Socket {
  const readFd = openSync(read, O_RDONLY | O_NONBLOCK)
  try {
    return new PipePair(readFd, openSync(write, writeMode | O_NONBLOCK))
  } catch (error) {
    closeSync(readFd)
    throw error
  }
}

/** Makes two pipes, and writes their name to the one at `path`. Undefined if its owner is dead. */
export async function dialFifo(path: string): Promise<Socket | undefined> {
  const door = openIfRead(path)
  if (door === undefined) return undefined
  const caller = randomBytes(6).toString('hex')
  const pipes = pipesOf(dirname(path), caller)
  let socket: Socket | undefined
  try {
    await makeFifos([pipes.up, pipes.down])
    // For reading too, since nobody else reads it yet.
    const opened = (socket = openPair(pipes.down, pipes.up, O_RDWR))
    writeSync(door, `${caller}\n`)
    // A pipe that its writer never opened does not end when that writer dies.
    const check = setInterval(() => {
      if (opened.bytesRead > 0) clearInterval(check)
      else if (!isRead(path)) opened.destroy()
    }, CHECK_MS).unref()
    return opened.on('close', () => {
      clearInterval(check)
      pipes.remove()
    })
  } catch (error) {
    socket?.destroy()
    pipes.remove()
    if (errnoOf(error) === 'EPIPE') return undefined
    throw error
  } finally {
    closeSync(door)
  }
}

export async function listenOnFifo(path: string, accept: (socket: Socket) => void): Promise<{ close(): void }> {
  await makeFifos([path])
  // For writing too, or it would end with its first caller.
  const door = new Socket({ fd: openSync(path, O_RDWR | O_NONBLOCK), readable: true, writable: false })
  const answer = (caller: string): void => {
    if (door.destroyed || !CALLER.test(caller)) return
    const pipes = pipesOf(dirname(path), caller)
    try {
      accept(openPair(pipes.up, pipes.down, O_WRONLY))
      pipes.remove()
    } catch (error) {
      // The caller cannot see this, and waits for as long as we live. Any other failure means that it has gone.
      if (isShortage(error)) setTimeout(answer, CHECK_MS, caller).unref()
    }
  }
  onLines(door, { maxChars: () => 100, line: answer, tooLong() {} })
  return { close: () => void door.destroy() }
}
