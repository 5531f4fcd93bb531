import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { chmodSync, existsSync, mkdtempSync, statSync, symlinkSync, truncateSync } from 'node:fs'
import { symlink } from 'node:fs/promises'
import { connect, createServer, type Socket } from 'node:net'
import { uptime } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { errnoOf } from '../runtime/contract/errors.ts'
import { mayBeBusy, rmSync, whenFreeSync } from '../runtime/util/busy-files.ts'
import { ifPossible } from '../runtime/util/if-possible.ts'
import { isRunning } from '../runtime/util/is-running.ts'
import { dialFifo, listenOnFifo } from './fifo.ts'
import { generationsIn, highestIn, isPiped, lockName } from './lock-files.ts'
import { socketRefusal } from './no-sockets.ts'
import { recordedOwner, recordOwner } from './owner-record.ts'
import { claimName, runDirectoryOf } from './run-directory.ts'
import { silenceRefusal } from './silent-owner.ts'
import { commonPipeOf, listenOnPipe, pipeNamedIn } from './windows-pipe.ts'

// The listening socket is the lock, so it cannot outlive its owner. The owner is whoever listens on the highest
// N.sock. A dead one's name is never reused or removed while it is the highest: that is the race in which
// pid files and stale-lock removal end up with two owners. Without sockets, a named pipe N.fifo does the same,
// and on Windows a file N.pipe.

/** Node silently cuts a socket path past about 100 bytes. */
const MAX_DIRECTORY_BYTES = 80
const BUSY_RETRY_MS = 20
/** For an owner whose queue of connections is full. */
const MAX_BUSY_MS = 5000
/** How long Node waits for a Windows pipe that takes no connection. */
const PIPE_WAIT_MS = 30_000

type Listener = { close(): void }

export interface Lock {
  /** False once the data directory was deleted or replaced, so that another runtime could start, or has a new owner. */
  isHeld(): boolean
  release(): void
}

/** The sockets stay in the data directory, where no cleaner of temporary files can take the lock away. */
async function byShortPath<Result>(directory: string, use: (directory: string) => Promise<Result>): Promise<Result> {
  if (Buffer.byteLength(directory) <= MAX_DIRECTORY_BYTES) return use(directory)
  const temporary = mkdtempSync('/tmp/subagent-mcp-')
  try {
    symlinkSync(directory, join(temporary, 'run'))
    return await use(join(temporary, 'run'))
  } finally {
    rmSync(temporary, { recursive: true })
  }
}

/** Whether any runtime, alive or dead, has taken the lock since its files were last deleted. */
export function isClaimed(dataDir: string): boolean {
  return highestIn(runDirectoryOf(dataDir)) > 0
}

/** macOS refuses a connection when the backlog is full, just as when nobody listens. */
function isMerelyBusy(directory: string, generation: number): boolean {
  const pidFile = join(directory, `${generation}.pid`)
  const stats = process.platform === 'darwin' ? statSync(pidFile, { throwIfNoEntry: false }) : undefined
  const isOfThisBoot = stats !== undefined && stats.mtimeMs > Date.now() - uptime() * 1000
  const owner = isOfThisBoot ? recordedOwner(dirname(directory)) : undefined
  return owner !== undefined && isRunning(owner.pid)
}

/** A connection, or the code that says why there is none. */
async function dial(path: string): Promise<Socket | string> {
  const socket = connect(path)
  try {
    await once(socket, 'connect')
    return socket.on('error', () => {})
  } catch (error) {
    const code = errnoOf(error) ?? ''
    if (['ECONNREFUSED', 'ENOTSOCK', 'ENOENT', 'EAGAIN', 'ECONNRESET'].includes(code)) return code
    throw error
  }
}

/** The owner that the lock file names, or else whoever holds the common pipe. */
async function dialPipes(directory: string, generation: number): Promise<Socket | string> {
  const commonPipe = commonPipeOf(directory)
  try {
    // A paused server keeps a dead owner's pipe in being, and a dial would wait for it.
    const owner = recordedOwner(dirname(directory))
    const mayLive = generation > 0 && (!owner || isRunning(owner.pid))
    const named = mayLive ? pipeNamedIn(join(directory, lockName(directory, generation))) : undefined
    for (const pipe of named ? [named, commonPipe] : [commonPipe]) {
      const dialled = await dial(pipe)
      if (dialled !== 'ENOENT') return dialled
    }
    return 'ECONNREFUSED'
  } catch (error) {
    const code = errnoOf(error)
    if (code === 'ETIMEDOUT') throw silenceRefusal(dirname(directory), PIPE_WAIT_MS)
    // The file is being cleared away, or the pipe went during the dial, for which Node may have no code.
    const isPassing =
      code === 'ENOENT' || code === 'UNKNOWN' || (mayBeBusy(error) && highestIn(directory) !== generation)
    if (isPassing || code === 'EBUSY') return 'EAGAIN'
    throw error
  }
}

async function dialLock(directory: string, generation: number): Promise<Socket | string> {
  if (process.platform === 'win32') return dialPipes(directory, generation)
  const name = lockName(directory, generation)
  try {
    if (isPiped(directory)) return (await dialFifo(join(directory, name))) ?? 'ECONNREFUSED'
    return await byShortPath(directory, (short) => dial(join(short, name)))
  } catch (error) {
    const code = errnoOf(error)
    if (isPiped(directory) && (code === 'ENOENT' || code === 'EAGAIN')) return code
    throw socketRefusal(dirname(directory), error) ?? error
  }
}

/** A connection to the owner, or the highest generation if its owner is dead. */
async function findOwner(directory: string): Promise<Socket | number> {
  for (let waitedMs = 0; waitedMs < MAX_BUSY_MS; waitedMs += BUSY_RETRY_MS) {
    const highest = highestIn(directory)
    if (highest === 0 && process.platform !== 'win32') return 0
    const dialled = await dialLock(directory, highest)
    if (typeof dialled !== 'string') return dialled
    if (['ECONNREFUSED', 'ENOTSOCK'].includes(dialled) && !isMerelyBusy(directory, highest)) return highest
    await setTimeout(BUSY_RETRY_MS)
  }
  throw silenceRefusal(dirname(directory), MAX_BUSY_MS)
}

export async function connectToOwner(dataDir: string): Promise<Socket | undefined> {
  if (!existsSync(dataDir)) return undefined
  const found = await findOwner(runDirectoryOf(dataDir))
  return typeof found === 'object' ? found : undefined
}

async function listen(path: string, accept: (socket: Socket) => void): Promise<Listener> {
  const server = createServer(accept).listen(path)
  await once(server, 'listening')
  return server
}

/** It listens under a draft name first, so that nobody finds N.sock before it answers and takes it for dead. */
async function listenAs(draft: string, accept: (socket: Socket) => void): Promise<Listener | undefined> {
  if (process.platform === 'win32') return listenOnPipe(draft, accept)
  const directory = dirname(draft)
  if (!isPiped(directory))
    return byShortPath(directory, (short) => listen(join(short, basename(draft)), accept)).catch((error) => {
      throw socketRefusal(dirname(directory), error) ?? error
    })
  // Release 0.1.0 would find no owner here, and become a second one. It gives up at a link that leads to itself.
  await symlink('1.sock', join(directory, '1.sock')).catch((error) => {
    if (errnoOf(error) !== 'EEXIST') throw error
  })
  return listenOnFifo(draft, accept)
}

function claim(server: Listener, draft: string, mine: number): Lock | undefined {
  const directory = dirname(draft)
  const [socketFile, pidFile] = [join(directory, lockName(directory, mine)), join(directory, `${mine}.pid`)]
  chmodSync(draft, 0o600)
  const { ino, uid } = statSync(draft)
  // A slow starter may claim a number that a later owner has deleted, so only the highest counts.
  if (!claimName(draft, socketFile) || highestIn(directory) !== mine) return undefined
  recordOwner(pidFile)
  for (const older of generationsIn(directory).filter((generation) => generation < mine)) {
    for (const name of [lockName(directory, older), `${older}.pid`]) rmSync(join(directory, name), { force: true })
  }
  return {
    isHeld() {
      const now = existsSync(socketFile) ? statSync(socketFile, { throwIfNoEntry: false }) : undefined
      return now?.ino === ino && now.uid === uid
    },
    release() {
      server.close()
      // In a new run/, these names may be another owner's.
      if (!this.isHeld()) return
      // Its pipe answers for as long as a connection is left.
      if (process.platform === 'win32') ifPossible(() => whenFreeSync(() => truncateSync(socketFile)))
      rmSync(pidFile, { force: true })
    },
  }
}

/** Undefined if another runtime holds it. `accept` may be called before this resolves, also when it then fails. */
export async function acquireLock(dataDir: string, accept: (socket: Socket) => void): Promise<Lock | undefined> {
  const directory = runDirectoryOf(dataDir)
  for (;;) {
    const found = await findOwner(directory)
    if (typeof found !== 'number') return void found.destroy()
    const draft = join(directory, `${randomBytes(6).toString('hex')}.new`)
    const server = await listenAs(draft, accept)
    if (!server) return undefined
    let lock: Lock | undefined
    try {
      lock = claim(server, draft, found + 1)
    } finally {
      if (!lock) server.close()
    }
    if (lock) return lock
  }
}
