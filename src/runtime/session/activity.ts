// The times and usage that a person is shown for an agent.
import type { Activity } from '../contract/api.ts'
import type { Logged } from '../contract/events.ts'
import { noCaseLeft } from '../util/exhaustive.ts'

const MOST_TURNS = 50

export function emptyActivity(): Activity {
  const usage = { input_tokens: 0, output_tokens: 0, cached_input_tokens: 0 }
  return { created_at: 0, updated_at: 0, usage, turns: [] }
}

export function foldActivity(activity: Activity, event: Logged): void {
  if (event.type !== 'delivered' && event.type !== 'adopted') activity.updated_at = event.at
  switch (event.type) {
    case 'header':
      activity.created_at = event.at
      break
    case 'descriptor':
      activity.model = event.model
      break
    case 'usage':
      activity.usage.input_tokens += event.usage.input_tokens
      activity.usage.output_tokens += event.usage.output_tokens
      activity.usage.cached_input_tokens += event.usage.cached_input_tokens ?? 0
      break
    case 'turn-started':
      activity.turns = [...activity.turns.slice(1 - MOST_TURNS), { started_at: event.at }]
      break
    case 'turn-ended':
      Object.assign(activity.turns.at(-1) ?? {}, { ended_at: event.at, stop_reason: event.stopReason })
      break
    case 'settled':
      activity.branch = event.notice.branch
      activity.model = event.notice.model
      break
    case 'rights':
    case 'seed':
    case 'message':
    case 'assistant':
    case 'tool-result':
    case 'compacted':
    case 'nudge':
    case 'changed':
    case 'denied':
    case 'note':
    case 'state':
    case 'structured':
    case 'interrupted':
    case 'cut-off':
    case 'reported':
    case 'received':
    case 'delivered':
    case 'read':
    case 'adopted':
    case 'checked':
    case 'committed':
    case 'landing-asked':
    case 'landing-returned':
    case 'landing-started':
    case 'landing-ended':
      break
    default:
      noCaseLeft(event)
  }
}
