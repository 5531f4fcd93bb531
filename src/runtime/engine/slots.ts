import PQueue from 'p-queue'
import type { Context } from '../contract/settings.ts'
import { type Deferred, deferred } from '../util/deferred.ts'

export interface Slot {
  /** Resolves when the slot is free to use, or when it is released while still queued. */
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
