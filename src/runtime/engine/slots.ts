// Slots limit requests, never agents. One that waits on its children holds none, or a deep tree would deadlock.

import PQueue from 'p-queue'
import type { Context } from '../contract/settings.ts'
import { type Deferred, deferred } from '../util/deferred.ts'

export interface Slot {
  /** Resolves when the slot is free to use, or when it is released while still queued. */
  granted: Promise<void>
  release(): void
  /** Why one may have to queue for it. */
  cause: string
}

/** Runs `work` once the slot is granted, and frees it afterwards. Rejects if `signal` aborts while it queues. */
export async function whileHolding<Result>(
  slot: Slot,
  signal: AbortSignal,
  work: () => Promise<Result>,
): Promise<Result> {
  const leave = (): void => slot.release()
  try {
    signal.throwIfAborted()
    signal.addEventListener('abort', leave)
    await slot.granted
    signal.removeEventListener('abort', leave)
    signal.throwIfAborted()
    return await work()
  } finally {
    slot.release()
  }
}

/** The queues for model requests and external turns, a pair for each workspace, and one for each repository's landings. */
export class Slots {
  private readonly queues = new Map<string, PQueue>()
  private pauses = 0

  take(limit: 'maxConcurrent' | 'maxExternal', { workspace, settings }: Context): Slot {
    return this.enqueue(`${limit} ${workspace}`, settings.limits[limit], `limits.${limit} is ${settings.limits[limit]}`)
  }

  /** Resolves once slots are granted, which is at once unless the work is paused. */
  async unpaused(): Promise<void> {
    const slot = this.enqueue('unpaused', Infinity, 'The work is paused')
    await slot.granted
    slot.release()
  }

  takeLanding(repository: string): Slot {
    return this.enqueue(`landing ${repository}`, 1, 'Another branch is landing in this repository')
  }

  /** Grants no slot until the result is called. So no model request, external turn, check or landing begins. */
  pause(): () => void {
    this.pauses += 1
    for (const queue of this.queues.values()) queue.pause()
    return () => {
      if (--this.pauses === 0) for (const queue of this.queues.values()) queue.start()
    }
  }

  private enqueue(key: string, concurrency: number, cause: string): Slot {
    const queue = this.queues.get(key) ?? new PQueue({ autoStart: this.pauses === 0 })
    this.queues.set(key, queue)
    queue.concurrency = concurrency
    const [granted, released]: [Deferred, Deferred] = [deferred(), deferred()]
    // No signal for add(): an abort there would free the slot while its work still runs.
    void queue.add(() => {
      granted.resolve()
      return released.promise
    })
    return {
      granted: granted.promise,
      cause,
      release() {
        granted.resolve()
        released.resolve()
      },
    }
  }
}
