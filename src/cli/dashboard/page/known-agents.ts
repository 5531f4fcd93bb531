// Keeps the steps of workflows between surveys, so that thousands of finished ones are sent once.

import type { Replies } from '../../../runtime/contract/api.ts'
import { IS_LIVE } from '../../agent-status.ts'

type Survey = Replies['survey']

/** A step's last event comes a little before it stops being live. */
const OVERLAP_MS = 3000

/** For the survey after `known`. Where there is none, it asks for every step. */
export function stepsSince(known: Survey | undefined): number {
  return known?.at === undefined ? 0 : known.at - OVERLAP_MS
}

/** All the agents, parents first. Nothing where an agent has gone or ended unseen, so that all must be read again. */
export function withKnownSteps(
  known: Survey | undefined,
  { agents, left_out = 0 }: Survey,
): Survey['agents'] | undefined {
  if (left_out === 0) return agents
  const fresh = new Map(agents.map((row) => [row.agent_id, row]))
  const kept = known?.agents.filter((row) => !fresh.has(row.agent_id)) ?? []
  if (kept.length !== left_out || kept.some((row) => 'status' in row && IS_LIVE[row.status])) return undefined
  return [...new Map([...(known?.agents ?? []), ...agents].map((row) => [row.agent_id, row])).values()]
}
