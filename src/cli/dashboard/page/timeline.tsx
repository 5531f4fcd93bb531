import type { VNode } from 'preact'
import { type Agent, type State, toneOf } from './agent-tree.ts'
import { DAY, formatCount, formatDuration, formatTime, HOUR, MINUTE, tickLabel } from './format.ts'

export const RANGES = { latest: 'Latest work', hour: 'Last hour', day: 'Last day', all: 'All time' }
export type Range = keyof typeof RANGES

/** The "Latest work" range starts after the last pause of this length. */
const WORK_GAP = 10 * MINUTE
const TICK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1000, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90].map((count) => count * DAY),
].sort((a, b) => a - b)
const MAX_TICKS = 4

export interface Scale {
  from: number
  to: number
  now: number
}

interface Span {
  from: number
  to: number
  /** Absent for the span that stands for all the turns before the latest ones. */
  state?: State
}

export function spansOf({ activity, live }: Agent, now: number): Span[] {
  const { earlier, turns = [], updated_at = now } = activity ?? {}
  const latest = turns.map(
    (turn): Span => ({
      from: turn.started_at,
      to: turn.ended_at ?? (live ? now : updated_at),
      state: turn.stop_reason ?? (live ? 'running' : 'aborted'),
    }),
  )
  return earlier ? [{ from: earlier.started_at, to: earlier.ended_at }, ...latest] : latest
}

export function scaleOf(agents: Agent[], range: Range, now: number): Scale {
  if (range === 'hour' || range === 'day') return { from: now - (range === 'hour' ? HOUR : DAY), to: now, now }
  const spans = agents.flatMap((agent) => spansOf(agent, now)).sort((a, b) => b.to - a.to)
  const to = spans[0]?.to ?? now
  let from = to - 1000
  for (const span of spans) {
    if (range === 'latest' && span.to < from - WORK_GAP) break
    // It may hide pauses of any length.
    if (range === 'latest' && !span.state && span.to - span.from > WORK_GAP) continue
    from = Math.min(from, span.from)
  }
  return { from, to, now }
}

function fractionOf(at: number, { from, to }: Scale): number {
  return Math.min(1, Math.max(0, (at - from) / (to - from)))
}

const percent = (part: number): string => `${(part * 100).toFixed(2)}%`

export function Axis({ scale }: { scale: Scale }): VNode {
  const step = TICK_STEPS.find((each) => (scale.to - scale.from) / each <= MAX_TICKS) ?? 365 * DAY
  // Ticks fall on round times of the local clock.
  const zone = new Date(scale.from).getTimezoneOffset() * MINUTE
  const ticks: number[] = []
  for (let at = Math.ceil((scale.from - zone) / step) * step + zone; fractionOf(at, scale) < 0.82; at += step)
    ticks.push(at)
  return (
    <span class="axis">
      {ticks.map((at) => (
        <span key={at} style={{ left: percent(fractionOf(at, scale)) }}>
          {tickLabel(at, step)}
        </span>
      ))}
    </span>
  )
}

export function Turns({ agent, scale }: { agent: Agent; scale: Scale }): VNode {
  const spans = spansOf(agent, scale.now)
  const [first, last] = [spans[0], spans.at(-1)]
  const until = agent.live ? scale.now : (last?.to ?? 0)
  const barStyle = (from: number, to: number): Record<string, string> => ({
    left: percent(fractionOf(from, scale)),
    width: percent(fractionOf(to, scale) - fractionOf(from, scale)),
  })
  return (
    <span class="turns" aria-hidden="true">
      {first && until >= scale.from && <span class="thread" style={barStyle(first.from, until)} />}
      {last && until < scale.from && <span class="earlier">‹ {formatTime(until)}</span>}
      {spans
        .filter(({ to }) => to >= scale.from)
        .map(({ from, to, state }) => (
          <span
            class={`turn ${state ? toneOf(state) : 'many'}`}
            style={barStyle(from, to)}
            title={`${formatTime(from)}, ${formatDuration(to - from)}, ${state ?? formatCount(agent.activity?.earlier?.turns ?? 0, 'earlier turn')}`}
          />
        ))}
    </span>
  )
}
