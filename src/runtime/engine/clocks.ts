import type { Limits } from '../contract/settings.ts'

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
