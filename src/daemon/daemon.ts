import { once } from 'node:events'
import type { Socket } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import type { Connection } from '../runtime/contract/api.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { acquireLock, type Lock } from './lock.ts'
import { Peer, type PeerDeps } from './peer.ts'
import { dataDirRefusal, secretOf } from './run-directory.ts'
import { runtimeLogIn } from './runtime-log.ts'
import { ownVocabulary } from './vocabulary.ts'
import { isNewer, PROTOCOL, type Release } from './wire.ts'

const TICK_MS = 250
const IDLE_MS = 10_000
/** One tool call makes several service calls in a row. After this much quiet, none is halfway. */
const QUIET_MS = 50
const MAX_LINGER_MS = 1000

export interface ServableRuntime {
  readonly liveAgents: number
  connect(context: Context): Promise<Connection>
  close(): Promise<void>
}

export interface DaemonOptions<Runtime> {
  dataDir: string
  release: Release
  /** `shared` leaves when idle. Only `library` stays when a newer release asks it to leave. */
  kind: 'shared' | 'foreground' | 'embedded' | 'library'
  /** How long a `shared` one stays with no server and no live agent. */
  idleMs?: number
  open(warn: (error: unknown) => void): Promise<Runtime>
}

export interface Daemon<Runtime> {
  runtime: Runtime
  warn(error: unknown): void
  /** Settles every agent, then gives up the lock. */
  stop(): Promise<void>
  stopped: Promise<void>
}

/** Takes the data directory's lock and serves a runtime on it. Undefined if another process has the lock. */
export async function startDaemon<Runtime extends ServableRuntime>(
  options: DaemonOptions<Runtime>,
): Promise<Daemon<Runtime> | undefined> {
  const { dataDir, release, kind, idleMs = IDLE_MS } = options
  const warn = runtimeLogIn(dataDir)
  const vocabulary = ownVocabulary()
  const peers = new Map<Socket, Peer>()
  const ready = deferred<Runtime>()
  const stopping = deferred<string>()
  let outdated = false
  let busyAt = performance.now()

  const deps: PeerDeps = {
    secret: '',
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
      stopping.resolve('a newer release is here')
      // With nothing to finish, the newer server's very first call should go to its own runtime.
      return stopped.then(() => Promise.reject(new Error('left')))
    },
    connect: async (context) => (await ready.promise).connect(context),
    stop: () => stopping.resolve('asked to stop'),
  }
  const accept = (socket: Socket): void => {
    peers.set(socket, new Peer(socket, deps))
    socket.on('close', () => peers.delete(socket))
  }
  const dropPeers = (): void => peers.forEach((_, socket) => socket.destroy())

  let lock: Lock | undefined
  let runtime: Runtime
  try {
    deps.secret = secretOf(dataDir)
    lock = await acquireLock(dataDir, accept)
    if (!lock) {
      dropPeers()
      return undefined
    }
    runtime = await options.open(warn)
  } catch (error) {
    lock?.release()
    dropPeers()
    warn(error)
    throw dataDirRefusal(dataDir, error)
  }
  const held = lock
  ready.resolve(runtime)
  warn(`started ${release.version} (${kind}) with ${runtime.liveAgents} agent(s) to recover`)

  const isQuiet = (): boolean =>
    [...peers.values()].every(({ calls, lastActive }) => calls.size === 0 && performance.now() - lastActive > QUIET_MS)
  const watch = setInterval(() => {
    const now = performance.now()
    if (runtime.liveAgents > 0 || [...peers.values()].some(({ trusted }) => trusted)) busyAt = now
    if (!held.isHeld()) stopping.resolve('its socket was removed')
    else if (outdated && runtime.liveAgents === 0 && isQuiet()) stopping.resolve('a newer release is here')
    else if (kind === 'shared' && now - busyAt > idleMs) stopping.resolve('idle')
  }, TICK_MS)

  const stopped: Promise<void> = stopping.promise.then(async (why) => {
    clearInterval(watch)
    await runtime.close()
    // Servers whose waits have just ended need a moment to fetch their notices.
    const giveUp = performance.now() + MAX_LINGER_MS
    while (!isQuiet() && performance.now() < giveUp) await setTimeout(10)
    warn(`stopped: ${why}`)
    const closed = [...peers.keys()].map((socket) => once(socket, 'close').catch(() => {}))
    for (const peer of peers.values()) peer.bye()
    held.release()
    await Promise.all(closed)
  })
  return { runtime, warn, stopped, stop: () => (deps.stop(), stopped) }
}
