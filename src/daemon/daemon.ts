import { once } from 'node:events'
import type { Socket } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import type { Connection } from '../runtime/contract/api.ts'
import type { RunnerLauncher } from '../runtime/contract/runner.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { refuseRootOn } from '../runtime/contract/data-owner.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { withinAwake } from './awake.ts'
import { Peer, type PeerDeps } from './peer.ts'
import { dataDirRefusal } from './run-directory.ts'
import { RunnerPool } from './runner/pool.ts'
import { runtimeLogIn } from './runtime-log.ts'
import { Succession } from './succession.ts'
import { Tenure } from './tenure.ts'
import { ownVocabulary } from './vocabulary.ts'
import { isNewer, isSameRelease, PROTOCOL, type Release } from './wire.ts'

const NEWER = 'a newer release is here'
const TICK_MS = 250
const IDLE_MS = 10_000
/** One tool call makes several service calls in a row. After this much quiet, none is halfway. */
const QUIET_MS = 50
const MAX_LINGER_MS = 1000
/** How long a newer server's greeting waits for a hand-over, so that its first call meets its own runtime. */
const GREETING_MS = 3000

export interface ServableRuntime {
  readonly liveAgents: number
  /** Those among them that do more than wait for a server. */
  readonly workingAgents: number
  /** The keys and settings that live work runs on. */
  contextsInUse(): Context[]
  /** Holds the work at its steps' ends and runs `prepare`. Unless that all succeeds, the work goes on. */
  pause(prepare: () => Promise<boolean>): Promise<boolean>
  connect(context: Context): Promise<Connection>
  close(): Promise<void>
  suspend(graceMs?: number): Promise<void>
}

export interface DaemonOptions<Runtime> {
  dataDir: string
  release: Release
  /** `shared` leaves when idle. Only `library` stays when a newer release asks it to leave. */
  kind: 'shared' | 'foreground' | 'embedded' | 'library'
  /** How long a `shared` one stays with no server and no agent at work. */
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
  /** A successor is ready for the lock. */
  handsOver?: boolean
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
  const embedded = kind === 'embedded' || kind === 'library'
  const succession = new Succession({ dataDir, release, launches: !embedded, warn })
  let busyAt = performance.now()

  const deps: PeerDeps = {
    secret: () => tenure.secret(),
    warn,
    async welcome(theirs) {
      await ready.promise
      if (kind !== 'library') succession.hear(theirs)
      if (theirs && succession.newer && (await leavesAtOnce(theirs)))
        return stopped.then(() => Promise.reject(new Error('left')))
      return {
        type: 'welcome',
        version: release.version,
        pid: process.pid,
        embedded,
        agents: runtime.liveAgents,
        protocol: PROTOCOL,
        vocabulary,
      }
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
  const newerPeers = (): Peer[] => [...peers.values()].filter((peer) => peer.release && isNewer(peer.release, release))
  const tryHandOver = async (): Promise<boolean> => {
    const hasHeir = (): boolean => !embedded || newerPeers().length > 0
    const pause = (prepare: () => Promise<boolean>): Promise<boolean> =>
      runtime.pause(async () => hasHeir() && prepare())
    const isReady = hasHeir() && (await succession.try(pause))
    if (isReady) stopping.resolve({ why: NEWER, suspends: { graceMs: 0 }, handsOver: true })
    return isReady
  }
  const leavesAtOnce = async (theirs: Release): Promise<boolean> => {
    if (runtime.liveAgents > 0) return isNewer(theirs, release) && !!(await withinAwake(GREETING_MS, tryHandOver()))
    stopping.resolve({ why: NEWER })
    return true
  }
  /** The next owner needs the pipe that servers of 0.1.0 use. With no goodbye they would race it for the lock. */
  const dismissProtocol1 = (): void => {
    for (const [socket, peer] of peers) {
      if (!peer.speaksProtocol1) continue
      peer.bye()
      peers.delete(socket)
    }
  }
  const keepLock = async (): Promise<void> => {
    const loss = await tenure.keep()
    if (loss === 'mended') warn('took its lock again, which had been deleted')
    if (loss === 'taken') stopping.resolve({ why: 'another runtime has its lock', suspends: { graceMs: 0 } })
    if (loss === 'gone')
      stopping.resolve({ why: 'its data directory was deleted', suspends: { graceMs: 0 }, saysBye: true })
  }
  const watch = setInterval(() => {
    const now = performance.now()
    if (runtime.workingAgents > 0 || [...peers.values()].some(({ trusted }) => trusted)) busyAt = now
    if (!tenure.isHeld() || tenure.isEmptied()) void keepLock()
    else if (succession.newer && runtime.liveAgents === 0 && isQuiet()) stopping.resolve({ why: NEWER })
    else if (kind === 'shared' && now - busyAt > idleMs) suspend('idle')
    else if (succession.newer && runtime.liveAgents > 0) tryHandOver().catch(warn)
  }, TICK_MS)

  const stopped: Promise<void> = stopping.promise.then(async ({ why, suspends, saysBye = !suspends, handsOver }) => {
    clearInterval(watch)
    const contexts = handsOver ? runtime.contextsInUse() : []
    await (suspends ? runtime.suspend(suspends.graceMs) : runtime.close())
    // Servers whose waits have just ended need a moment to fetch their notices.
    const giveUp = performance.now() + (suspends ? 0 : MAX_LINGER_MS)
    while (!isQuiet() && performance.now() < giveUp) await setTimeout(10)
    warn(`${suspends ? 'suspended' : 'stopped'}: ${why}`)
    if (handsOver && process.platform === 'win32') dismissProtocol1()
    tenure.end()
    if (handsOver) {
      // The older servers stay connected meanwhile, and so start no runtime of their own release.
      if (embedded) for (const peer of newerPeers()) peer.disconnect()
      const entry = await succession.arrival()
      if (entry !== undefined) await runners.passOn(entry).catch(warn)
    }
    runners.close()
    const connected = new Set([...peers.values()].map(({ server }) => server))
    const closed = [...peers.keys()].map((socket) => once(socket, 'close').catch(() => {}))
    for (const peer of peers.values()) peer[saysBye ? 'bye' : 'disconnect']()
    await Promise.all([...closed, succession.passOn(contexts.filter(({ server }) => !connected.has(server)))])
  })
  return {
    runtime,
    warn,
    stopped,
    stop: () => (deps.stop(), stopped),
    suspend: (why, graceMs) => (suspend(why, graceMs), stopped),
  }
}
