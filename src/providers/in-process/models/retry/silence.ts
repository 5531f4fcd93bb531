// Tells a response that has stalled from one that is only slow.

import type { Endpoint } from '../endpoint/endpoints.ts'

/**
 * The shares of `maxSilentSeconds` after which a silent request is given up. A local model may take minutes to load or
 * to read a prompt, and some servers send nothing while the model writes a call.
 */
const SHARES = { remote: { before: 0.5, within: 0.2 }, local: { before: 1, within: 0.5 } }
/** The turn would end a moment later, so nothing is lost by asking again. */
const LAST_MOMENT = 0.95

const LOCAL_HOST =
  /^(127|10|192\.168|172\.(1[6-9]|2\d|3[01]))(\.\d+)+$|^\[(::1\]|f[cd])|^[^.[]+$|\.(local|localhost|lan|internal)$/

/** How long a request may be silent before its answer's text has begun, and after. */
export interface SilenceLimits {
  before: number
  within: number
}

/** A wrong guess costs one request: each stall doubles the limits, and so does what the model is known to need. */
export function silenceLimits(
  { baseUrl }: Pick<Endpoint, 'baseUrl'>,
  known: { maxSilentMs: number; stalls: number; longestSilenceMs: number },
): SilenceLimits {
  const { maxSilentMs, stalls, longestSilenceMs } = known
  const { before, within } = SHARES[LOCAL_HOST.test(new URL(baseUrl).hostname) ? 'local' : 'remote']
  const limit = (share: number): number =>
    Math.min(Math.max(maxSilentMs * share * 2 ** stalls, longestSilenceMs * 2), maxSilentMs * LAST_MOMENT)
  return { before: limit(before), within: limit(within) }
}

/** Times the silences of one request. */
export class SilenceWatch {
  longestMs = 0
  #heardAt = performance.now()
  #hasText = false
  #timer: NodeJS.Timeout

  constructor(
    private readonly limits: SilenceLimits,
    private readonly onStall: (silentMs: number) => void,
  ) {
    this.#timer = this.#arm()
  }

  heard(text?: string): void {
    const now = performance.now()
    this.longestMs = Math.max(this.longestMs, now - this.#heardAt)
    this.#heardAt = now
    if (text === undefined || this.#hasText) return void this.#timer.refresh()
    this.#hasText = true
    this.stop()
    this.#timer = this.#arm()
  }

  stop(): void {
    clearTimeout(this.#timer)
  }

  #arm(): NodeJS.Timeout {
    const ms = this.#hasText ? this.limits.within : this.limits.before
    return setTimeout(() => this.onStall(ms), ms)
  }
}
