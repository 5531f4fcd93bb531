import { type EventOf, textOf } from '../../../runtime/contract/events.ts'
import type { Outcome, Turn } from '../../../runtime/contract/provider.ts'
import { tokensOf } from '../clip.ts'
import type { Conversation } from '../conversation.ts'
import type { Model } from '../models/apis.ts'
import type { Ask } from '../models/ask.ts'
import { HOW_TO_CONTINUE } from '../models/failure.ts'
import { needsSummary, replacementFor, summaryRequest } from './texts.ts'
import type { ContextWindow } from './window.ts'

/** The fewest tokens that a conversation needs in order to go on. */
const MIN_ROOM = 400

interface FullContext {
  model: Model
  conversation: Conversation
  window: ContextWindow
  /** The tokens of the system prompt and the tools. */
  fixedTokens: number
  children: () => string[]
  ask: Ask
}

/** The entry that replaces the conversation, or why the turn must end without one. */
export async function compact(turn: Turn, full: FullContext): Promise<EventOf<'compacted'> | Outcome> {
  const { model, conversation, window, fixedTokens } = full
  const replacement = (summary: string): EventOf<'compacted'> => {
    const room = window.limit - fixedTokens
    const { entry, cut } = replacementFor(conversation, { summary, children: full.children(), room })
    if (cut) {
      const cause = `A message was too long for the context of ${model.name}, so it went on without the middle of it.`
      turn.record({
        type: 'note',
        text: `${cause} Put long material in a file, or raise ${model.endpoint.contextSetting}.`,
      })
    }
    return entry
  }
  window.reset()

  while (window.limit - fixedTokens >= MIN_ROOM) {
    if (!needsSummary(conversation)) return replacement('')
    const request = summaryRequest(conversation, { limit: window.limit, room: window.limit - fixedTokens })
    const { parts, stopped, rejection } = await full.ask(request)
    if (rejection === 'too-long') {
      window.shrinkAfterOverflow(tokensOf(JSON.stringify(request)))
      continue
    }
    if (stopped?.stopReason === 'aborted') return stopped
    const summary = textOf(parts).trim()
    // A summary that ran into the output limit is as good as one that we cut.
    if (summary !== '' && (!stopped || stopped.stopReason === 'max-tokens')) return replacement(summary)
    const cause = stopped?.diagnostic ?? `${model.name} answered with no text. To try again, ${HOW_TO_CONTINUE}.`
    return {
      stopReason: 'error',
      diagnostic: `The context is full and could not be summarised; the history is kept. ${cause}`,
    }
  }
  return { stopReason: 'limit', diagnostic: noRoom(full) }
}

function noRoom({ model: { name, endpoint }, window, fixedTokens }: FullContext): string {
  const cause = `The system prompt and the tools take about ${fixedTokens} of the ${Math.floor(window.limit)} tokens that a request to ${name} can hold, which leaves too few for the conversation.`
  const fix = `Check ${endpoint.contextSetting} (${endpoint.contextTokens}) and the context size of the model's server, then send a message to go on`
  return `${cause} ${fix}; or start a new agent with fewer tools or a shorter persona.`
}
