import { type EventOf, type Part, textOf } from '../../runtime/contract/events.ts'
import type { Launch, Outcome, Tool, Turn } from '../../runtime/contract/provider.ts'
import { runCalls, type Toolbox } from './calls.ts'
import { tokensOf } from './clip.ts'
import { compact } from './compaction/compact.ts'
import { ContextWindow } from './compaction/window.ts'
import { Conversation, outcomeUnknown, type Step } from './conversation.ts'
import type { Model } from './models/apis.ts'
import { type Ask, ask } from './models/ask.ts'
import { HOW_TO_CONTINUE } from './models/failure.ts'
import { gaveOutput } from './structured-output.ts'

const TOOL_FRAMING_TOKENS = 15

/** What a turn's requests hold besides the conversation. */
export interface Offer {
  system: string
  toolbox: () => Toolbox
}

/** Returns what runs one child's turns. It keeps the conversation between them. */
export function openSteps(launch: Launch, model: Model): (turn: Turn, offer: Offer) => Promise<Outcome> {
  const window = new ContextWindow(model)
  let conversation: Conversation | undefined
  return (turn, offer) => {
    // On the first turn the history already includes this input, so it is not added again.
    if (!conversation) conversation = new Conversation(model.name, launch.history())
    else if (turn.input !== undefined)
      conversation.add({ type: 'input', text: turn.input, prefaceChars: turn.prefaceChars, files: turn.files })
    return runSteps(turn, { ...offer, model, conversation, window, children: () => launch.children() })
  }
}

interface Loop extends Offer {
  model: Model
  conversation: Conversation
  window: ContextWindow
  children: () => string[]
}

/** Asks the model and runs its calls until it has answered. */
async function runSteps(turn: Turn, loop: Loop): Promise<Outcome> {
  const { model, conversation, window, system, children } = loop
  const log = (entry: EventOf<'assistant' | 'tool-result' | 'compacted'>): void => {
    turn.record(entry)
    conversation.add(entry)
  }

  // Only a turn that resumes after a crash begins with a step.
  const resumed = conversation.step
  if (resumed?.parts.some(isUnfinished)) {
    return {
      stopReason: 'error',
      diagnostic: `The answer was cut short, and then the runtime stopped. To get the rest, ${HOW_TO_CONTINUE}.`,
    }
  }
  for (const call of resumed?.calls ?? []) if (!resumed?.results.has(call.id)) log(outcomeUnknown(call))

  while (!isFinal(conversation.step)) {
    const toolbox = loop.toolbox()
    const { tools } = toolbox
    const fixedTokens = tools.reduce((sum, tool) => sum + tokensOfTool(tool), tokensOf(system))
    await window.refresh(turn.signal)
    if (window.isFull(fixedTokens + conversation.tokens)) {
      const askForSummary: Ask = (request) => ask(model, request, turn)
      const full = { model, conversation, window, fixedTokens, children, ask: askForSummary }
      const compacted = await compact(turn, full)
      if ('stopReason' in compacted) return compacted
      log(compacted)
    }

    const request = { system, messages: conversation.messages(), tools }
    const { parts, stopped, rejection, usage } = await ask(model, request, turn)
    if (rejection === 'too-long') {
      window.shrinkAfterOverflow(fixedTokens + conversation.tokens)
      continue
    }
    if (rejection === 'stale-reasoning' && conversation.dropReasoning()) continue
    if (stopped) {
      if (textOf(parts) !== '') log({ type: 'assistant', parts: [unfinished(parts)], model: model.name })
      return stopped
    }
    log({ type: 'assistant', parts, model: model.name })
    if (usage) window.recordUsage(fixedTokens + conversation.tokens, usage)
    await runCalls(conversation.step?.calls ?? [], { toolbox, turn, log })
  }
  return { stopReason: 'completed' }
}

const schemaTokens = new WeakMap<Tool['inputSchema'], number>()

function tokensOfTool({ name, description, inputSchema }: Tool): number {
  const known = schemaTokens.get(inputSchema) ?? tokensOf(JSON.stringify(inputSchema))
  schemaTokens.set(inputSchema, known)
  return TOOL_FRAMING_TOKENS + tokensOf(name) + tokensOf(description) + known
}

function isFinal(step: Step | undefined): boolean {
  return step !== undefined && (step.calls.length === 0 || gaveOutput(step))
}

/**
 * Only the text of a response that is not whole: its calls may be cut short and its reasoning unsigned.
 * It is logged as unfinished, so that a resumed turn does not treat it as the answer.
 */
function unfinished(parts: readonly Part[]): Part {
  return { type: 'text', text: textOf(parts), metadata: { loop: { unfinished: true } } }
}

function isUnfinished(part: Part): boolean {
  return part.metadata?.loop !== undefined
}
