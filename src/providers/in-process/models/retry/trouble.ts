// One child's run of failures on one model: when to ask again, and when to give up.

import { settingsPlace } from '../../../../runtime/contract/extension-form.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { clock } from './clock.ts'
import type { Failure, FailureKind } from './failure.ts'

const FIRST_WAIT_MS = 250
const LONGEST_WAIT_MS = 20_000

/** These cost tokens each time, or are likely to repeat, so they are bounded by number as well as by time. */
const MAX_TRIES: Partial<Record<FailureKind, number>> = { broken: 10, 'server-error': 10, garbled: 5, 'hung-up': 4 }
/** The next request is left to `maxSilentSeconds`. */
const MAX_STALLS = 3

export class Trouble {
  /** When it began. */
  began?: number
  /** The earliest time for the next request. */
  retryAt = -Infinity
  /** That of the last failure. */
  cause?: string
  /** When `maxOutageSeconds` began to count. */
  #since?: number
  #failedAt = Infinity
  #backOffs = 0
  readonly #counts = new Map<FailureKind, number>()

  constructor(private readonly context: Pick<Context, 'env' | 'settings' | 'settingsFile'>) {}

  get deadline(): number {
    return (this.#since ?? clock.now()) + this.#maxMs
  }

  get mayRetryStall(): boolean {
    return this.count('stalled') < MAX_STALLS && this.deadline > clock.now()
  }

  get #maxMs(): number {
    return this.context.settings.limits.maxOutageSeconds * 1000
  }

  count(kind: FailureKind): number {
    return this.#counts.get(kind) ?? 0
  }

  /** It waits for its turn. A line that moves is no outage, so the time counts from the endpoint's last answer. */
  inLine(servedAt: number): void {
    this.began ??= clock.now()
    this.#since = Math.max(this.#since ?? clock.now(), servedAt)
  }

  /** The model has answered. */
  end(): void {
    this.began = this.cause = this.#since = undefined
    this.#failedAt = Infinity
    this.#backOffs = 0
    this.#counts.clear()
  }

  /** Sets `retryAt`, or returns the diagnostic with which to give up. `servedAt` is the endpoint's last answer. */
  add(failure: Failure, servedAt: number): string | undefined {
    const { kind, cause, fix, waitMs = 0 } = failure
    if (kind === 'lasting' || kind === 'spent' || kind === 'stopped') return `${cause}. ${fix}.`
    const now = clock.now()
    const isInLine = kind === 'rate-limit' || kind === 'crowded'
    this.inLine(isInLine ? servedAt : -Infinity)
    // A 500 is this request's own fault only if others are answered meanwhile.
    if (kind !== 'server-error' || servedAt > this.#failedAt) this.#counts.set(kind, this.count(kind) + 1)
    this.#failedAt = now
    this.cause = cause

    if (this.count(kind) === MAX_TRIES[kind]) return `${cause}. Gave up after ${this.count(kind)} attempts. ${fix}.`
    const { settings } = this.context
    const setting = `limits.maxOutageSeconds (${settings.limits.maxOutageSeconds}) in ${settingsPlace(this.context)}`
    if (waitMs > 0 && now + waitMs > this.deadline)
      return `${cause}. It asked for a wait of ${Math.ceil(waitMs / 1000)} s, which ${setting} does not allow. ${fix}.`
    if (now >= this.deadline || this.#maxMs === 0) return `${cause}. Gave up at ${setting}. ${fix}.`
    const backOff = isInLine || kind === 'stalled' ? 0 : this.#backOff()
    this.retryAt = Math.min(now + Math.max(waitMs, backOff), this.deadline)
    return undefined
  }

  /** With jitter, so that siblings that failed together do not all retry together. */
  #backOff(): number {
    return Math.min(FIRST_WAIT_MS * 2 ** this.#backOffs++, LONGEST_WAIT_MS) * (1 - Math.random() / 4)
  }
}
