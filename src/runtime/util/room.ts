// Queues work that needs descriptors or processes until this process has room for it. It counts what is really
// open, whoever opened it, and so needs no budget.

import { type Deferred, deferred } from './deferred.ts'
import { errorWith } from './errno.ts'
import { type Usage, usageNow } from './process-limits.ts'
import { PATIENCE_MS, patiently } from './shortage.ts'

/**
 * In the order in which they go first. Each leaves room for those before it, which it may need in order to end.
 * - `brief` waits for nothing else: a search, a read, a git command.
 * - `command` ends by itself.
 * - `awaited` is like `lasting`, but another holder may be waiting for it: it is a second job, or a nested child's.
 * - `lasting` holds its descriptors until its child is done: a job, or an external program.
 */
const KINDS = ['brief', 'command', 'awaited', 'lasting'] as const
export type Kind = (typeof KINDS)[number]

/** The holders that are sure to end while a kind waits. Any other may itself be waiting for that work. */
const WAITS_FOR: Record<Kind, Kind[]> = {
  brief: ['brief'],
  command: ['command'],
  awaited: ['command'],
  lasting: ['command', 'awaited', 'lasting'],
}

/** A sandboxed command while it starts, with its watcher and its child's network. An external program takes fewer. */
const COMMAND = { files: 10, processes: 12 }
/** A program's pipes, while it starts. */
const BRIEF = { files: 8, processes: 4 }
const MAX_BATCH = 200
const POLL_MS = 50

export interface Lease {
  /** Its descriptors are open by now, so they are counted and no longer need to be kept free. */
  opened: () => void
  release: () => void
}

interface Claim {
  kind: Kind
  files: number
  processes: number
  granted: Deferred<Error | undefined>
}

export class Room {
  private readonly queues = new Map(KINDS.map((kind) => [kind, new Set<Claim>()]))
  private readonly held = new Set<Claim>()
  private readonly idle = new Set<() => void>()
  private readonly lastMoves = new Map<Kind, number>()
  private timer?: NodeJS.Timeout

  constructor(
    private readonly usage: () => Usage = usageNow,
    private readonly patienceMs = PATIENCE_MS,
  ) {}

  /** How many descriptors brief work may ask for besides the usual. */
  get batch(): number {
    return batchOf(this.usage())
  }

  /** Rejects if `signal` aborts, or with `EMFILE` once nothing that could make room has moved for a long time. */
  async take(kind: Kind, { signal, files = 0 }: { signal?: AbortSignal; files?: number } = {}): Promise<Lease> {
    signal?.throwIfAborted()
    const usual = kind === 'brief' ? BRIEF : COMMAND
    const claim: Claim = { kind, files: usual.files + files, processes: usual.processes, granted: deferred() }
    const release = (): void => {
      if (this.held.delete(claim)) this.moved(kind)
      this.queues.get(kind)?.delete(claim)
      this.admit()
    }
    const abort = (): void => claim.granted.resolve(undefined)
    if (this.queues.get(kind)?.add(claim).size === 1) this.lastMoves.set(kind, performance.now())
    signal?.addEventListener('abort', abort)
    this.admit()
    const refusal = await claim.granted.promise
    signal?.removeEventListener('abort', abort)
    if (refusal || signal?.aborted) {
      release()
      throw refusal ?? signal?.reason
    }
    return { opened: () => void (claim.files = 0), release }
  }

  /** Runs brief work in its turn, and again if it meets a shortage all the same. It must not queue for more. */
  async briefly<Result>(
    work: () => Promise<Result>,
    options: { signal?: AbortSignal; files?: number } = {},
  ): Promise<Result> {
    const lease = await this.take('brief', options)
    return patiently(work, { ...options, patienceMs: this.patienceMs }).finally(lease.release)
  }

  /** `close` is called, once, if others must wait for room. Returns what takes the offer back. */
  offer(close: () => void): () => void {
    this.idle.add(close)
    return () => this.idle.delete(close)
  }

  /** Brief work goes on all the time, also beside holders that are stuck. */
  private moved(kind: Kind): void {
    for (const each of kind === 'brief' ? [kind] : KINDS) this.lastMoves.set(each, performance.now())
  }

  private admit(): void {
    clearTimeout(this.timer)
    if (!this.hasWaiters) return
    const usage = this.usage()
    for (const [kind, queue] of this.queues) {
      for (const claim of queue) {
        const fits = this.fits(claim, usage)
        if (!fits && !this.isStuck(kind)) break
        queue.delete(claim)
        if (fits) this.held.add(claim)
        if (fits) this.moved(kind)
        claim.granted.resolve(fits ? undefined : noRoom(usage))
      }
    }
    if (!this.hasWaiters) return
    for (const close of this.idle) {
      this.idle.delete(close)
      close()
    }
    // Sockets close without telling us.
    this.timer = setTimeout(() => this.admit(), POLL_MS)
  }

  private get hasWaiters(): boolean {
    return [...this.queues.values()].some((queue) => queue.size > 0)
  }

  private fits({ kind, files, processes }: Claim, usage: Usage): boolean {
    const held = [...this.held]
    const free = usage.maxFiles - usage.openFiles - held.reduce((sum, each) => sum + each.files, files)
    // However low the limit, one of each kind can run.
    if (!held.some((each) => each.kind === kind)) return free >= 0
    const forLogsAndConnections = Math.min(usage.maxFiles / 8, 256)
    const rank = KINDS.indexOf(kind)
    // A lone search may dip into that share.
    const kept =
      rank === 0
        ? forLogsAndConnections
        : Math.max(forLogsAndConnections, batchOf(usage)) + BRIEF.files + (rank - 1) * COMMAND.files
    // The other half is for threads, for what commands start, and for the user's own programs.
    const hasProcesses = held.reduce((sum, each) => sum + each.processes, processes) <= usage.maxProcesses / 2
    return free >= kept && hasProcesses
  }

  private isStuck(kind: Kind): boolean {
    const willEnd = [...this.held].some((each) => WAITS_FOR[kind].includes(each.kind))
    return !willEnd && performance.now() - (this.lastMoves.get(kind) ?? 0) >= this.patienceMs
  }
}

/** A small batch means more processes for one search, and a large one fewer searches at once: 40 of 256, 80 of 1,024. */
function batchOf({ maxFiles }: Usage): number {
  return Math.max(1, Math.min(MAX_BATCH, Math.floor(2.5 * Math.sqrt(maxFiles))))
}

function noRoom({ openFiles, maxFiles, maxProcesses }: Usage): Error {
  const processes = Number.isFinite(maxProcesses) ? ` and may start ${maxProcesses} processes` : ''
  return errorWith(
    'EMFILE',
    `EMFILE: no room came free, as the runtime has ${openFiles} of ${maxFiles} files open${processes}`,
  )
}

/** The limits are those of the process, so all its work shares one queue. */
export const room = new Room()
