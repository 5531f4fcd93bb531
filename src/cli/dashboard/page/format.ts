import type { Usage } from '../../../runtime/contract/notice.ts'
import { formatDollars } from '../../../runtime/util/dollars.ts'

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const whole = new Intl.NumberFormat('en')
const seconds = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' })
const minutes = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' })
const days = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' })

export const MINUTE = 60_000
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

export const formatCompact = (count: number): string => compact.format(count)
export const formatExact = (count: number): string => whole.format(count)
export const formatCount = (count: number, noun: string): string =>
  `${formatExact(count)} ${noun}${count === 1 ? '' : 's'}`

export function describeUsage({
  input_tokens: input,
  output_tokens: output,
  cached_input_tokens: cached,
  cost_usd: cost,
}: Usage): string {
  const tokens = `${formatExact(input)} in${cached ? ` (${formatExact(cached)} cached)` : ''}, ${formatExact(output)} out`
  return cost === undefined ? tokens : `${tokens}, ${formatDollars(cost)}`
}

/** With the date unless it is today. */
export function formatTime(at: number): string {
  const isToday = new Date(at).toDateString() === new Date().toDateString()
  return isToday ? seconds.format(at) : `${days.format(at)} ${minutes.format(at)}`
}

/** A label with no more precision than the step between two ticks. */
export function tickLabel(at: number, step: number): string {
  return (step >= DAY ? days : step >= MINUTE ? minutes : seconds).format(at)
}

export function formatDuration(ms: number): string {
  if (ms < 10_000) return `${(Math.max(0, ms) / 1000).toFixed(1)}s`
  if (ms < MINUTE) return `${Math.floor(ms / 1000)}s`
  if (ms < HOUR) return `${Math.floor(ms / MINUTE)}m ${Math.floor((ms % MINUTE) / 1000)}s`
  return `${Math.floor(ms / HOUR)}h ${Math.floor((ms % HOUR) / MINUTE)}m`
}
