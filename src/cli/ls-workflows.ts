// What `ls` shows of workflows, which may have thousands of steps.

import { isFailure } from '../runtime/contract/notice.ts'
import { describeSteps, type StepCounts } from '../runtime/contract/run-progress.ts'
import { IS_LIVE } from './agent-status.ts'
import { type AgentRow, parentOf } from './ls-filters.ts'

const MOST_STEPS = 10

export function progressOf(steps: StepCounts, phase: string | undefined): string {
  return `${phase ? `phase ${phase}; ` : ''}steps: ${describeSteps(steps)}`
}

/** Each agent's own. A workflow has none, and is given those of its tree. The agents are in pre-order. */
export function tokensByAgent(agents: readonly AgentRow[]): Map<string, number> {
  const below = new Map<string | undefined, number>()
  const tokens = new Map<string, number>()
  for (const row of agents.toReversed()) {
    const { input_tokens = 0, output_tokens = 0 } = row.activity?.usage ?? {}
    const own = input_tokens + output_tokens
    const tree = own + (below.get(row.agent_id) ?? 0)
    below.set(parentOf(row), (below.get(parentOf(row)) ?? 0) + tree)
    tokens.set(row.agent_id, 'steps' in row ? tree : own)
  }
  return tokens
}

/** Those that need someone come first, and those that went well are not worth a line of a long run. */
function interestIn(row: AgentRow): number {
  if ('diagnostic' in row || row.waiting_for === 'approval') return 3
  return isFailure(row.stop_reason) ? 2 : Number(IS_LIVE[row.status])
}

export function withFewSteps(agents: readonly AgentRow[]): AgentRow[] {
  const stepsOf = new Map<string | undefined, AgentRow[]>()
  for (const row of agents) {
    if ('steps' in row) stepsOf.set(row.agent_id, [])
    stepsOf.get(parentOf(row))?.push(row)
  }
  const hidden = new Set<string | undefined>()
  for (const steps of stepsOf.values()) {
    if (steps.length <= MOST_STEPS) continue
    const ranked = steps.toSorted((a, b) => interestIn(b) - interestIn(a))
    for (const [rank, row] of ranked.entries())
      if (rank >= MOST_STEPS || interestIn(row) === 0) hidden.add(row.agent_id)
  }
  for (const row of agents) if (hidden.has(parentOf(row))) hidden.add(row.agent_id)
  return agents.filter((row) => !hidden.has(row.agent_id))
}
