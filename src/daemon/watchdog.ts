// Gives up on a runtime that is silent, and never on one that is merely slow: that one still answers a ping.
import { onAwakeTicks } from './awake.ts'
import { isOwnerPaused, silenceRefusal } from './silent-owner.ts'
import type { Welcome } from './wire.ts'

/** Milliseconds of silence, counted only while this process runs. */
export const PATIENCE = {
  tickMs: 250,
  pingMs: 1000,
  /** For a call whose own timeout has passed. A shorter pause fails nothing. */
  dueMs: 5000,
  pausedMs: 10_000,
  /** A runtime that runs may be in the middle of long work. */
  busyMs: 20_000,
  /** Until the welcome: a launch, and the recovery of thousands of sessions. */
  startMs: 35_000,
}
export type Patience = typeof PATIENCE

export interface Watched {
  /** Undefined until the runtime has sent it. */
  readonly welcome?: Welcome
  /** Grows with everything that the runtime sends. */
  readonly bytesHeard: number
  ping(): Promise<void>
}

interface Guarded {
  isDue(): boolean
  /** For a call that came after another was given up: how long it still waits for a sign of life. */
  graceMs?: number
  fail(error: Error): void
}

export class Watchdog {
  private readonly guarded = new Set<Guarded>()
  private dataDir = ''
  private link?: Watched
  private bytesHeard = 0
  /** Since anything was heard, and the part of that time in which the present link was there. */
  private silentMs = 0
  private linkSilentMs = 0
  private isPinging = false
  private hasGivenUp = false
  private stopTicks?: () => void

  constructor(private readonly patience: Patience = PATIENCE) {}

  /** With no link while there is no connection. A runtime that has ended is not held against the next. */
  watch(dataDir: string, link?: Watched): void {
    this.listen()
    if (this.hasGivenUp) this.forgive()
    this.dataDir = dataDir
    this.link = link
    this.bytesHeard = 0
    this.linkSilentMs = 0
  }

  /** The outcome of `work`, or `RuntimeSilent`. `isDue` says whether the caller's own timeout has passed. */
  guard<Value>(work: Promise<Value>, isDue: () => boolean = () => false): Promise<Value> {
    this.listen()
    return new Promise((resolve, reject) => {
      const guarded = { isDue, graceMs: this.hasGivenUp ? this.patience.pingMs : undefined, fail: reject }
      this.guarded.add(guarded)
      this.stopTicks ??= onAwakeTicks((ms) => this.tick(ms), this.patience.tickMs)
      work.finally(() => this.release(guarded)).then(resolve, reject)
    })
  }

  private release(guarded: Guarded): void {
    this.guarded.delete(guarded)
    if (this.guarded.size > 0) return
    this.stopTicks?.()
    this.stopTicks = undefined
    // Launches that fail with a cause of their own do not add up to a silence.
    if (!this.link && !this.hasGivenUp) this.silentMs = 0
  }

  private forgive(): void {
    this.silentMs = this.linkSilentMs = 0
    this.hasGivenUp = false
    for (const guarded of this.guarded) guarded.graceMs = undefined
  }

  /** Whether anything has come since the last time. */
  private listen(): boolean {
    if (!this.link || this.link.bytesHeard === this.bytesHeard) return false
    this.bytesHeard = this.link.bytesHeard
    this.forgive()
    return true
  }

  private tick(ms: number): void {
    if (this.listen()) return
    const { link, dataDir, patience } = this
    this.silentMs += ms
    if (link) this.linkSilentMs += ms
    if (link?.welcome && this.silentMs >= patience.pingMs) this.ping(link)
    const isOver =
      this.silentMs >= (link?.welcome ? patience.busyMs : patience.startMs) ||
      (this.linkSilentMs >= patience.pausedMs && isOwnerPaused(dataDir, link?.welcome))
    const isLong = this.linkSilentMs >= patience.dueMs || this.silentMs >= patience.pausedMs + patience.dueMs
    for (const guarded of this.guarded) {
      if (guarded.graceMs !== undefined) guarded.graceMs -= ms
      const fails = guarded.graceMs === undefined ? isOver || (isLong && guarded.isDue()) : guarded.graceMs <= 0
      if (!fails) continue
      this.hasGivenUp = true
      this.release(guarded)
      guarded.fail(silenceRefusal(dataDir, this.silentMs, link?.welcome))
    }
  }

  private ping(link: Watched): void {
    if (this.isPinging) return
    this.isPinging = true
    link
      .ping()
      .catch(() => {})
      .finally(() => (this.isPinging = false))
  }
}
