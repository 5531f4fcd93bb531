import { once } from 'node:events'
import type { Socket } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import type { Connection } from '../runtime/contract/api.ts'
import type { RunnerLauncher } from '../runtime/contract/runner.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { refuseRootOn } from '../runtime/contract/data-owner.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { Peer, type PeerDeps } from './peer.ts'
import { dataDirRefusal } from './run-directory.ts'
import { RunnerPool } from './runner/pool.ts'
import { runtimeLogIn } from './runtime-log.ts'
import { Tenure } from './tenure.ts'
import { ownVocabulary } from './vocabulary.ts'
import { isNewer, isSameRelease, PROTOCOL, type Release } from './wire.ts'

const NEWER = 'a newer release is here'
const TICK_MS = 250
const IDLE_MS = 10_000
/** One tool call makes several service calls in a row. After this much quiet, none is halfway. */
const QUIET_MS = 50
const MAX_LINGER_MS = 1000

export interface ServableRuntime {
  readonly liveAgents: number
  connect(context: Context): Promise<Connection>
  close(): Promise<void>
  suspend(graceMs?: number): Promise<void>
}

export interface DaemonOptions<Runtime> {
  dataDir: string
  release: Release
  /** `shared` leaves when idle. Only `library` stays when a newer release asks it to leave. */
  kind: 'shared' | 'foreground' | 'embedded' | 'library'
  /** How long a `shared` one stays with no server and no live agent. */
  idleMs?: number
  /** The runtime must ask `isTaken` before each write, and write nothing once another runtime has the lock. */
  open(warn: (error: unknown) => void, isTaken: () => boolean, launcher: RunnerLauncher): Promise<Runtime>
}

export interface Daemon<Runtime> {
  runtime: Runtime
  warn(error: unknown): void
  /** Settles every agent, then gives up the lock. */
  stop(): Promise<void>
  /** Gives up the lock and leaves the work open, for the next runtime. `graceMs` is for running tool calls. */
  suspend(why: string, graceMs?: number): Promise<void>
  stopped: Promise<void>
}

interface Departure {
  why: string
  /** Present if the work is left open. */
  suspends?: { graceMs?: number }
  /** Servers are to stay away until their next call, though work is left open. */
  saysBye?: boolean
}

/** Takes the data directory's lock and serves a runtime on it. Undefined if another process has the lock. */
export async function startDaemon<Runtime extends ServableRuntime>(
  options: DaemonOptions<Runtime>,
): Promise<Daemon<Runtime> | undefined> {
  const { dataDir, release, kind, idleMs = IDLE_MS } = options
  refuseRootOn(dataDir)
  const warn = runtimeLogIn(dataDir)
  const vocabulary = ownVocabulary()
  const peers = new Map<Socket, Peer>()
  const runners = new RunnerPool(dataDir)
  const ready = deferred<Runtime>()
  const stopping = deferred<Departure>()
  let outdated = false
  let busyAt = performance.now()

  const deps: PeerDeps = {
    secret: () => tenure.secret(),
    warn,
    async welcome(theirs) {
      const { liveAgents } = await ready.promise
      outdated ||= kind !== 'library' && theirs !== undefined && isNewer(theirs, release)
      const embedded = kind === 'embedded' || kind === 'library'
      const welcome = {
        type: 'welcome',
        version: release.version,
        pid: process.pid,
        embedded,
        agents: liveAgents,
        protocol: PROTOCOL,
        vocabulary,
      } as const
      if (!outdated || liveAgents > 0 || !theirs) return welcome
      stopping.resolve({ why: NEWER })
      // With nothing to finish, the newer server's very first call should go to its own runtime.
      return stopped.then(() => Promise.reject(new Error('left')))
    },
    runners,
    adoptRunner(socket, hello) {
      peers.delete(socket)
      // The two call each other's functions, which only one build can agree on.
      if (isSameRelease(hello.release, release)) runners.accept(socket, hello.rights)
      else socket.destroy()
    },
    connect: async (context) => (await ready.promise).connect(context),
    stop: () => stopping.resolve({ why: 'asked to stop' }),
  }
  const accept = (socket: Socket): void => {
    peers.set(socket, new Peer(socket, deps))
    socket.on('close', () => peers.delete(socket))
  }
  const dropPeers = (): void => peers.forEach((_, socket) => socket.destroy())

  const tenure = new Tenure(dataDir, accept)
  let runtime: Runtime
  try {
    if (!(await tenure.begin())) {
      dropPeers()
      return undefined
    }
    runtime = await options.open(warn, () => tenure.isTaken(), runners)
  } catch (error) {
    tenure.end()
    dropPeers()
    warn(error)
    throw dataDirRefusal(dataDir, error)
  }
  ready.resolve(runtime)
  warn(`started ${release.version} (${kind}) with ${runtime.liveAgents} agent(s) to recover`)

  const isQuiet = (): boolean =>
    [...peers.values()].every(({ calls, lastActive }) => calls.size === 0 && performance.now() - lastActive > QUIET_MS)
  const suspend = (why: string, graceMs?: number): void =>
    stopping.resolve(runtime.liveAgents > 0 ? { why, suspends: { graceMs } } : { why })
  const keepLock = async (): Promise<void> => {
    const loss = await tenure.keep()
    if (loss === 'mended') warn('took its lock again, which had been deleted')
    if (loss === 'taken') stopping.resolve({ why: 'another runtime has its lock', suspends: { graceMs: 0 } })
    if (loss === 'gone')
      stopping.resolve({ why: 'its data directory was deleted', suspends: { graceMs: 0 }, saysBye: true })
  }
  const watch = setInterval(() => {
    const now = performance.now()
    if (runtime.liveAgents > 0 || [...peers.values()].some(({ trusted }) => trusted)) busyAt = now
    if (!tenure.isHeld() || tenure.isEmptied()) void keepLock()
    else if (outdated && runtime.liveAgents === 0 && isQuiet()) stopping.resolve({ why: NEWER })
    else if (kind === 'shared' && now - busyAt > idleMs) suspend('idle')
  }, TICK_MS)

  const stopped: Promise<void> = stopping.promise.then(async ({ why, suspends, saysBye = !suspends }) => {
    clearInterval(watch)
    await (suspends ? runtime.suspend(suspends.graceMs) : runtime.close())
    // Servers whose waits have just ended need a moment to fetch their notices.
    const giveUp = performance.now() + (suspends ? 0 : MAX_LINGER_MS)
    while (!isQuiet() && performance.now() < giveUp) await setTimeout(10)
    warn(`${suspends ? 'suspended' : 'stopped'}: ${why}`)
    const closed = [...peers.keys()].map((socket) => once(socket, 'close').catch(() => {}))
    for (const peer of peers.values()) peer[saysBye ? 'bye' : 'disconnect']()
    runners.close()
    tenure.end()
    await Promise.all(closed)
  })
  return {
    runtime,
    warn,
    stopped,
    stop: () => (deps.stop(), stopped),
    suspend: (why, graceMs) => (suspend(why, graceMs), stopped),
  }
}
