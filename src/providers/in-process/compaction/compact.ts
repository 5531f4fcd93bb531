import { type EventOf, textOf } from '../../../runtime/contract/events.ts'
import type { Outcome, Turn } from '../../../runtime/contract/provider.ts'
import { tokensOf } from '../../../runtime/util/clip.ts'
import type { Conversation } from '../conversation.ts'
import { forgetLocalServer } from '../models/local/local-server.ts'
import type { Ask } from '../models/retry/ask.ts'
import { HOW_TO_CONTINUE, howToCheckContext } from '../models/retry/failure.ts'
import type { Model } from '../models/wire/apis.ts'
import { type KeptFiles, keptFiles } from './kept-files.ts'
import { needsSummary, replacementFor, shareOut, summaryRequest } from './texts.ts'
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
  window.reset()
  let summaryLimit = Infinity

  while (Math.min(window.limit - fixedTokens, summaryLimit) >= MIN_ROOM) {
    const files = keptFiles(conversation, window.limit - fixedTokens)
    const room = window.limit - fixedTokens - files.tokens
    const { cut } = shareOut(conversation, room)
    // A local server's context can be raised, and may leave so little of a task that the child would do another.
    if (window.learned && cut.includes('message')) break
    const replacement = (summary: string): EventOf<'compacted'> => {
      for (const text of notesOn(full, cut.length > 0, files)) turn.record({ type: 'note', text })
      return replacementFor(conversation, { summary, children: full.children(), files, room })
    }
    if (!needsSummary(conversation)) return replacement('')
    const request = summaryRequest(conversation, { limit: Math.min(window.limit, summaryLimit), room })
    const estimate = tokensOf(JSON.stringify(request))
    const { parts, stopped, rejection } = await full.ask(request, estimate)
    if (rejection === 'too-long') {
      window.refusal = stopped?.diagnostic
      // Where the size is known, this shows only that the transcript takes more tokens than its bytes suggest.
      if (window.learned) summaryLimit = Math.min(summaryLimit, estimate) * 0.6
      else window.shrinkAfterOverflow(estimate)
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
  // The user may now restart its server with a larger context.
  forgetLocalServer(model)
  return { stopReason: 'limit', diagnostic: noRoom(full) }
}

function notesOn({ model, window }: FullContext, isCut: boolean, { droppedFromMessages: paths }: KeptFiles): string[] {
  const enlarge = window.learned?.howToEnlarge ?? `raise ${model.endpoint.contextSetting}`
  const cut = `A message was too long for the context of ${model.name}, so it went on without the middle of it. Put long material in a file, or ${enlarge}.`
  const dropped = `The context of ${model.name} was full, so it went on without ${paths.map((path) => JSON.stringify(path)).join(', ')}. Attach again what it still needs, or ${enlarge}.`
  return [...(isCut ? [cut] : []), ...(paths.length > 0 ? [dropped] : [])]
}

function noRoom({ model, window, fixedTokens }: FullContext): string {
  const { name } = model
  const { learned, refusal = `${howToCheckContext(model)}.` } = window
  if (learned) {
    const cause = `${name} has a context of ${learned.tokens} tokens. The system prompt and the tools take about ${fixedTokens}, which leaves too few for the task.`
    return `${cause} To go on, ${learned.howToEnlarge}, then send a message; or start a new agent with a shorter task or fewer tools.`
  }
  const cause = `The system prompt and the tools take about ${fixedTokens} of the ${Math.floor(window.limit)} tokens that a request to ${name} can hold, which leaves too few for the conversation.`
  return `${cause} ${refusal} Or start a new agent with fewer tools or a shorter persona.`
}
