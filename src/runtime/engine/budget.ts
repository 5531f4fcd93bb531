import PQueue from 'p-queue'
import { type Deferred, deferred } from '../util/deferred.ts'
import type { Context, Limits } from '../contract/settings.ts'

/** One child of the root with its descendants. Its budget counts from the root's latest message. */
export interface Tree {
  /** Absent after a crash, until its server is back. */
  context?: Context
  agents: number
  tokens: number
}

export function describeLimit(name: keyof Limits, { settings, settingsFile }: Context): string {
  return `limits.${name} (${settings.limits[name]}) in ${settingsFile}`
}

export interface Slot {
  /** Also resolves when the slot is released before its turn came. */
  granted: Promise<void>
  release(): void
}

/** The queues for model requests and external turns, a pair for each workspace. */
export class Slots {
  private readonly queues = new Map<string, PQueue>()

  take(limit: 'maxConcurrent' | 'maxExternal', { workspace, settings }: Context): Slot {
    const key = `${limit} ${workspace}`
    const queue = this.queues.get(key) ?? new PQueue()
    this.queues.set(key, queue)
    queue.concurrency = settings.limits[limit]
    const [granted, released]: [Deferred, Deferred] = [deferred(), deferred()]
    // No signal for add(): an abort there would free the slot while its work still runs.
    void queue.add(() => {
      granted.resolve()
      return released.promise
    })
    return {
      granted: granted.promise,
      release() {
        granted.resolve()
        released.resolve()
      },
    }
  }
}

type TimeLimit = 'maxTurnSeconds' | 'maxSilentSeconds'

/** A turn's two clocks. Both stand still while it is queued or waits on its children. */
export class Clocks {
  private deadline: number
  private lastSign = performance.now()
  private pausedAt = 0
  private pauses = 0
  private timer?: NodeJS.Timeout

  constructor(
    private readonly limits: Limits,
    private readonly expire: (limit: TimeLimit) => void,
  ) {
    this.deadline = this.lastSign + limits.maxTurnSeconds * 1000
    this.check()
  }

  signOfLife(): void {
    this.lastSign = performance.now()
  }

  async paused<Result>(waiting: Promise<Result>): Promise<Result> {
    this.stop()
    try {
      return await waiting
    } finally {
      if (--this.pauses === 0) {
        this.signOfLife()
        this.deadline += this.lastSign - this.pausedAt
        this.check()
      }
    }
  }

  stop(): void {
    if (this.pauses++ === 0) this.pausedAt = performance.now()
    clearTimeout(this.timer)
  }

  private check(): void {
    const now = performance.now()
    const silence = this.lastSign + this.limits.maxSilentSeconds * 1000
    if (now >= this.deadline) this.expire('maxTurnSeconds')
    else if (now >= silence) this.expire('maxSilentSeconds')
    else this.timer = setTimeout(() => this.check(), Math.min(this.deadline, silence) - now)
  }
}
