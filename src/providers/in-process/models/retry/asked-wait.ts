// Reads how long an endpoint wants us to wait, from the many places where APIs say so.

type Headers = Record<string, string>

/** A wait given in the error's text. Google sends no `Retry-After` header, and no API can once its stream has begun. */
const WAIT_IN_TEXT = /(?:(?:try again|retry) in |"retryDelay": ?")((?:\d+(?:\.\d+)?(?:ms|s|m|h))+)\b/
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 }

/** A later reset is when a bucket will be full again. It takes a request long before that. */
const LONGEST_RESET_MS = 60_000

export function retryAfterMs(headers: Headers, text: string): number | undefined {
  const after = headers['retry-after'] ?? ''
  const candidates = [
    Number(headers['retry-after-ms'] || NaN),
    Number(after || NaN) * 1000,
    Date.parse(after) - Date.now(),
    durationMs(WAIT_IN_TEXT.exec(text)?.[1] ?? ''),
    resetMs(headers),
  ]
  const wait = candidates.find(Number.isFinite)
  return wait === undefined ? undefined : Math.max(0, wait)
}

/**
 * When a limit that has nothing left begins again. The headers come in pairs, such as `x-ratelimit-remaining-tokens`
 * with `x-ratelimit-reset-tokens`, and `anthropic-ratelimit-requests-remaining` with `…-reset`.
 */
export function resetMs(headers: Headers): number | undefined {
  const waits = Object.entries(headers)
    .filter(([name, value]) => value === '0' && /ratelimit.*remaining/.test(name))
    .map(([name]) => untilMs(headers[name.replace('remaining', 'reset')] ?? ''))
    .filter((wait) => wait > 0 && wait <= LONGEST_RESET_MS)
  return waits.length > 0 ? Math.max(...waits) : undefined
}

/** A duration, a date, a number of seconds, or a Unix time in seconds or milliseconds. */
function untilMs(value: string): number {
  const number = Number(value)
  if (Number.isNaN(number)) return /^[\d.hms]+$/.test(value) ? durationMs(value) : Date.parse(value) - Date.now()
  if (number > 1e12) return number - Date.now()
  return number * 1000 - (number > 1e9 ? Date.now() : 0)
}

/** Such as `250ms`, `36.4s` or `1m30s`. */
function durationMs(duration: string): number {
  const terms = [...duration.matchAll(/([\d.]+)([a-z]+)/g)]
  if (terms.length === 0) return NaN
  return terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0)
}
