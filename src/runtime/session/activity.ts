// The times, usage and failures that a person is shown for an agent.
import type { Activity, TurnSpan } from '../contract/api.ts'
import type { Logged } from '../contract/events.ts'
import { isFailure, type Settlement } from '../contract/notice.ts'
import { noCaseLeft } from '../util/exhaustive.ts'
import { foldRun, type Run, runOf } from './run.ts'
import { NOTHING, plus } from './spent.ts'

/** A survey carries every agent's, once a second. */
const MOST_TURNS = 100

export interface ActivityFold {
  activity: Activity
  /** The message that the latest turn worked on. */
  task?: string
  /** The last turn on each message since the last settlement, which may yet fail it. */
  unsettled: Map<string | undefined, TurnSpan>
  run?: Run
}

export function emptyActivityFold(): ActivityFold {
  const usage = { ...NOTHING, cached_input_tokens: 0 }
  return { activity: { created_at: 0, updated_at: 0, usage, turns: [], failures: 0 }, unsettled: new Map() }
}

function addTurn(activity: Activity, turn: TurnSpan): void {
  activity.turns.push(turn)
  const oldest = activity.turns.length > MOST_TURNS ? activity.turns.shift() : undefined
  if (!oldest) return
  const { started_at, ended_at = started_at } = oldest
  const { turns = 0, worked_ms = 0 } = activity.earlier ?? {}
  activity.earlier = {
    turns: turns + 1,
    worked_ms: worked_ms + ended_at - started_at,
    started_at: activity.earlier?.started_at ?? started_at,
    ended_at,
  }
}

/** A turn that completed fails afterwards if it gave no value for its schema, or its check did not pass. */
function failTurns({ activity, task, unsettled }: ActivityFold, settlement: Settlement): void {
  const outcomes = [...(settlement.earlier_turns ?? []), { message_id: task, stop_reason: settlement.stop_reason }]
  // An interrupt takes the last turn's place in a settlement, and says nothing of how that turn went.
  const verdicts = outcomes.filter(({ stop_reason }) => stop_reason !== 'aborted')
  for (const [id, reason] of new Map(verdicts.map(({ message_id, stop_reason }) => [message_id, stop_reason]))) {
    const turn = unsettled.get(id)
    if (turn?.stop_reason !== 'completed' || !isFailure(reason)) continue
    turn.stop_reason = reason
    activity.failures = (activity.failures ?? 0) + 1
  }
  unsettled.clear()
}

export function foldActivity(fold: ActivityFold, event: Logged): void {
  const { activity } = fold
  if (event.type !== 'delivered' && event.type !== 'adopted') activity.updated_at = event.at
  if (fold.run) foldRun(fold.run, event)
  switch (event.type) {
    case 'header':
      // A second one only raises the log's format.
      activity.created_at ||= event.at
      break
    case 'descriptor':
      activity.model = event.model
      activity.mode = event.mode
      break
    case 'usage':
      Object.assign(activity.usage, plus({ ...NOTHING, ...activity.usage }, event.usage))
      break
    case 'message':
      if (event.workflow) fold.run = runOf(event)
      activity.stopped = undefined
      break
    case 'interrupted':
      activity.stopped = true
      break
    case 'turn-started': {
      const turn = { started_at: event.at }
      fold.task = event.messageId ?? event.offered ?? fold.task
      fold.unsettled.set(fold.task, turn)
      addTurn(activity, turn)
      break
    }
    case 'turn-ended':
      Object.assign(activity.turns.at(-1) ?? {}, { ended_at: event.at, stop_reason: event.stopReason })
      if (isFailure(event.stopReason)) activity.failures = (activity.failures ?? 0) + 1
      break
    case 'settled':
      activity.branch = event.notice.branch
      activity.model = event.notice.model
      activity.stopped = undefined
      failTurns(fold, event.notice)
      break
    case 'rights':
    case 'seed':
    case 'assistant':
    case 'tool-result':
    case 'compacted':
    case 'nudge':
    case 'changed':
    case 'denied':
    case 'note':
    case 'state':
    case 'structured':
    case 'cut-off':
    case 'reported':
    case 'received':
    case 'delivered':
    case 'read':
    case 'adopted':
    case 'moved':
    case 'checked':
    case 'committed':
    case 'steered':
    case 'withdrawn':
    case 'unanswered':
    case 'access-asked':
    case 'access-answered':
    case 'landing-asked':
    case 'landing-returned':
    case 'landing-started':
    case 'landing-ended':
    case 'call':
    case 'call-ended':
    case 'call-reused':
    case 'script-line':
      break
    default:
      noCaseLeft(event)
  }
}
