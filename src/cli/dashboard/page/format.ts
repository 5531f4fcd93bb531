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

type Counted = Usage & { unpriced_requests?: number }

/** The cost of them all. What has no price is "unknown", never 0. Nothing if nothing was used. */
export function describeDollars(usages: Counted[]): string | undefined {
  const known = usages.flatMap(({ cost_usd }) => cost_usd ?? [])
  const lacksPrice = usages.some(
    (usage) =>
      Boolean(usage.unpriced_requests) ||
      (usage.cost_usd === undefined && usage.input_tokens + usage.output_tokens > 0),
  )
  const parts = [known.length > 0 && formatDollars(known.reduce((sum, each) => sum + each)), lacksPrice && 'unknown']
  return parts.filter(Boolean).join(' + ') || undefined
}

export function describeTokens({ input_tokens, output_tokens, cached_input_tokens: cached }: Usage): string {
  return `${formatExact(input_tokens)} in${cached ? ` (${formatExact(cached)} cached)` : ''}, ${formatExact(output_tokens)} out`
}

export function describeUsage(usage: Counted): string {
  const cost = describeDollars([usage])
  return [describeTokens(usage), usage.cost_usd === undefined ? cost && `cost ${cost}` : cost]
    .filter(Boolean)
    .join(', ')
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
