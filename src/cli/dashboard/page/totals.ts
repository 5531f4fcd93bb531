// What agents have done and spent, added up.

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
