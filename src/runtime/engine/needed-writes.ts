import { setTimeout } from 'node:timers/promises'
import { asRefusal, type Refusal } from '../contract/errors.ts'
import { DamagedLog } from '../store/format.ts'
import { DISK_RETRY_MS } from '../util/disk-room.ts'
import { isShortage } from '../util/errno.ts'

interface Listeners {
  onRefused: () => void
  /** Must give the log up, since the write is tried again at once. */
  onDamage: (damage: DamagedLog) => void
}

/** The writes that an activation cannot do without. */
export class NeededWrites {
  /** Set while one is stuck on a disk that refuses it. */
  fault?: Refusal

  constructor(
    private readonly closing: AbortSignal,
    private readonly listeners: Listeners,
  ) {}

  /** Gives up only when the runtime closes. */
  async retry<Result>(write: () => Result | Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        const result = await write()
        this.fault = undefined
        return result
      } catch (error) {
        if (error instanceof DamagedLog) {
          this.listeners.onDamage(error)
          continue
        }
        if (this.closing.aborted) throw error
        // That is over in a moment, so no waiter need hear of it.
        if (!isShortage(error)) this.fault = asRefusal(error)
        this.listeners.onRefused()
        await setTimeout(DISK_RETRY_MS)
      }
    }
  }
}
