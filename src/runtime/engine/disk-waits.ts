// Holds a turn while the disk takes no writes. Its clocks stand still meanwhile, and a stop ends the wait.

import { setTimeout } from 'node:timers/promises'
import { messageOf } from '../contract/errors.ts'
import type { Agent } from '../store/agent.ts'
import { DISK_RETRY_MS, untilDiskHasRoom } from '../util/disk-room.ts'
import { isDiskFull } from '../util/errno.ts'
import type { LiveWork } from './live-work.ts'

interface HeldTurn {
  signal: AbortSignal
  live: LiveWork
  paused<Result>(waiting: Promise<Result>): Promise<Result>
}

export class DiskWaits {
  constructor(
    private readonly agent: Agent,
    private readonly turn: HeldTurn,
    private readonly stopped: Promise<void>,
  ) {}

  /** Until the log has taken all that was recorded. The activation tries it, and shows why it waits. */
  async written(): Promise<void> {
    while (this.agent.heldUp) {
      await this.turn.paused(Promise.race([this.agent.heldUp, this.stopped]))
      this.turn.signal.throwIfAborted()
    }
  }

  async synced(): Promise<void> {
    await this.written()
    await this.agent.syncAppended()
  }

  room(): Promise<void> {
    const during = (waiting: Promise<void>, cause: string): Promise<void> => this.show(waiting, cause)
    return untilDiskHasRoom({ folder: this.agent.dataDir, signal: this.turn.signal, during })
  }

  /** Makes `call` again for as long as a full disk refuses it. */
  async despite<Result>(call: () => Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
    for (;;) {
      try {
        return await call()
      } catch (error) {
        if (!isDiskFull(error)) throw error
        await this.show(Promise.race([setTimeout(DISK_RETRY_MS), this.stopped]), messageOf(error))
        if (signal?.aborted || this.turn.signal.aborted) throw error
      }
    }
  }

  private show(waiting: Promise<void>, cause: string): Promise<void> {
    return this.turn.live.during({ for: 'disk', cause }, () => this.turn.paused(waiting))
  }
}
