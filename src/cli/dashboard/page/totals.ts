// What agents have done and spent, added up.

import type { Activity } from '../../../runtime/contract/api.ts'
import type { Agent } from './agent-tree.ts'
import { describeDollars } from './format.ts'
import { spansOf } from './timeline.tsx'

/** All of its turns, and the time that they took. */
export function workOf(agent: Agent, now: number): { turns: number; ms: number } {
  const { turns = 0, worked_ms = 0 } = agent.activity?.earlier ?? {}
  const latest = spansOf(agent, now).filter(({ state }) => state)
  return { turns: turns + latest.length, ms: latest.reduce((sum, { from, to }) => sum + to - from, worked_ms) }
}

/** As in "$0.25", "$0.25 + unknown" or "unknown". Nothing until one of them has used a model. */
export function describeCost(agents: Agent[]): string | undefined {
  return describeDollars(agents.flatMap(({ activity }) => activity?.usage ?? []))
}

export function usageOf(agents: Agent[]): Activity['usage'] {
  const usages = agents.flatMap(({ activity }) => activity?.usage ?? [])
  const sum = (key: keyof Activity['usage']): number => usages.reduce((all, usage) => all + (usage[key] ?? 0), 0)
  return {
    input_tokens: sum('input_tokens'),
    output_tokens: sum('output_tokens'),
    cached_input_tokens: sum('cached_input_tokens'),
    unpriced_requests: sum('unpriced_requests'),
    cost_usd: usages.some(({ cost_usd }) => cost_usd !== undefined) ? sum('cost_usd') : undefined,
  }
}
