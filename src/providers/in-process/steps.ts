import { type Entry, type EventOf, type Part, textOf } from '../../runtime/contract/events.ts'
import type { Launch, Outcome, Tool, Turn } from '../../runtime/contract/provider.ts'
import { patiently } from '../../runtime/util/shortage.ts'
import { type CallPart, runCalls, safeToRun, type Toolbox, withKeys } from './calls.ts'
import { tokensOf } from '../../runtime/util/clip.ts'
import { compact } from './compaction/compact.ts'
import { ContextWindow } from './compaction/window.ts'
import { Conversation, outcomeUnknown, type Step } from './conversation.ts'
import { withShownFiles } from './models/files/attachments.ts'
import { type Ask, type AskResult, ask } from './models/retry/ask.ts'
import { Steered } from './models/retry/attempt.ts'
import { HOW_TO_CONTINUE } from './models/retry/failure.ts'
import { Lineup, ModelChanged } from './models/retry/lineup.ts'
import type { Model } from './models/wire/apis.ts'
import { Ruts } from './ruts.ts'
import { gaveOutput } from './structured-output.ts'

const TOOL_FRAMING_TOKENS = 15
/** Servers stop a few tokens short of their context's end. */
const FULL_CONTEXT = 0.98

/** What a turn's requests hold besides the conversation. */
export interface Offer {
  system: string
  /** How much of `system` its siblings have too. */
  sharedChars?: number
  /** The conversation's `entries` are what the model can still see, also after a compaction. */
  toolbox: (conversation: Pick<Conversation, 'entries'>) => Toolbox
}

/** The history as one model is sent it. */
interface View {
  model: Model
  conversation: Conversation
  window: ContextWindow
}

interface Loop extends Offer, View {
  ask: Ask
  ruts: Ruts
  children: () => string[]
}

/** Returns what runs one child's turns. It keeps the conversation between them. */
export function openSteps(launch: Launch, own: Model): (turn: Turn, offer: Offer) => Promise<Outcome> {
  let view: View | undefined
  return async (turn, offer) => {
    const lineup = new Lineup(launch, turn, own)
    const readHistory = (): Promise<Entry[]> => patiently(() => launch.history(), { signal: turn.signal })
    let history: Entry[] | undefined
    if (view?.model !== own) {
      // The history already includes this turn's input.
      history = await readHistory()
      view = viewOf(own, history)
    } else if (turn.input !== undefined) {
      const { input: text, prefaceChars, files, amends } = turn
      view.conversation.add({ type: 'input', text, prefaceChars, files, amends })
    }
    const asking: Ask = (request, tokens) => ask(lineup, request, tokens, turn)
    const shared = { ...offer, ask: asking, ruts: new Ruts(history), children: () => launch.children() }
    for (;;) {
      try {
        return await runSteps(turn, { ...shared, ...view })
      } catch (error) {
        if (error instanceof Steered) continue
        if (!(error instanceof ModelChanged)) throw error
        view = viewOf(lineup.current.model, await readHistory())
      }
    }
  }
}

function viewOf(model: Model, history: readonly Entry[]): View {
  return { model, conversation: new Conversation(model.name, history), window: new ContextWindow(model) }
}

/** Asks the model and runs its calls until it has answered. */
async function runSteps(turn: Turn, loop: Loop): Promise<Outcome> {
  const { model, conversation, window, system, sharedChars, ruts } = loop
  const log = (entry: EventOf<'assistant' | 'tool-result' | 'compacted' | 'nudge'>): void => {
    turn.record(entry)
    conversation.add(entry)
    ruts.add(entry)
  }

  // Only a turn that resumes after a crash can begin with an open step.
  const resumed = conversation.step
  if (resumed?.parts.some(isUnfinished)) {
    return {
      stopReason: 'error',
      diagnostic: `The answer was cut short, and then the runtime stopped. To get the rest, ${HOW_TO_CONTINUE}.`,
    }
  }
  const run = (calls: readonly CallPart[], toolbox: Toolbox): Promise<void> =>
    runCalls(calls, { toolbox, turn, log: (each) => log(withShownFiles(each, model, window)) })
  const cutOff = resumed?.calls.filter(({ id }) => !resumed.results.has(id)) ?? []
  if (cutOff.length > 0) {
    const toolbox = loop.toolbox(conversation)
    const repeated = safeToRun(cutOff, toolbox)
    for (const call of cutOff) if (!repeated.includes(call)) log(outcomeUnknown(call))
    await run(repeated, toolbox)
  }

  let ranOutOfContext = false
  let fileRefusal: string | undefined
  for (;;) {
    takeSteers(turn, loop)
    if (conversation.step && gaveOutput(conversation.step)) return { stopReason: 'completed' }
    const toolbox = loop.toolbox(conversation)
    const { tools } = toolbox
    const rut = ruts.check(model.name, tools)
    if (rut && 'stopReason' in rut) return rut
    if (rut) log(rut)
    if (isAnswer(conversation.step)) return { stopReason: 'completed' }

    const fixedTokens = tools.reduce((sum, tool) => sum + tokensOfTool(tool), tokensOf(system))
    await window.refresh(turn.signal)
    if (window.isFull(fixedTokens + conversation.tokens)) {
      const compacted = await compact(turn, { ...loop, fixedTokens })
      if ('stopReason' in compacted) return compacted
      log(compacted)
    }

    const request = { system, sharedChars, messages: conversation.messages(), tools }
    const result = await loop.ask(request, fixedTokens + conversation.tokens)
    const { parts, stopped, rejection, usage } = result
    if (usage && window.wasCut(fixedTokens, conversation, usage)) continue
    // Not twice in a row: a model that runs on without end fills any context.
    ranOutOfContext = !ranOutOfContext && filledContext(result, window)
    if (rejection === 'too-long' || ranOutOfContext) {
      if (rejection) window.refusal = stopped?.diagnostic
      window.shrinkAfterOverflow(fixedTokens + conversation.tokens)
      continue
    }
    if (rejection === 'stale-reasoning' && conversation.dropReasoning()) continue
    if (rejection === 'files' && conversation.dropFiles()) {
      fileRefusal ??= result.cause
      continue
    }
    if (fileRefusal !== undefined && stopped?.stopReason !== 'error')
      turn.record({ type: 'note', text: `It went on without ${conversation.leftOut}. ${fileRefusal}.` })
    fileRefusal = undefined
    if (stopped) {
      if (textOf(parts) !== '') log(conversation.responseOf([unfinished(parts)]))
      return stopped
    }
    log(conversation.responseOf(withKeys(parts, toolbox)))
    if (usage) window.recordUsage(fixedTokens + conversation.tokens, usage)
    await run(conversation.step?.calls ?? [], toolbox)
  }
}

function takeSteers({ steers }: Turn, { conversation, ruts }: Loop): void {
  for (const { id, text, files } of steers.waiting()) {
    steers.delivered(id)
    const input: Entry = { type: 'input', text, files, amends: true, isMidTurn: true }
    conversation.add(input)
    ruts.add(input)
  }
}

/** Local servers report a context that fills in mid-answer as the output limit. A summary helps if the prompt took most. */
function filledContext({ stopped, usage }: AskResult, { contextTokens }: ContextWindow): boolean {
  if (stopped?.stopReason !== 'max-tokens' || !usage) return false
  const { input_tokens: input, output_tokens: output } = usage
  return input + output >= contextTokens * FULL_CONTEXT && input > output
}

const schemaTokens = new WeakMap<Tool['inputSchema'], number>()

function tokensOfTool({ name, description, inputSchema }: Tool): number {
  const known = schemaTokens.get(inputSchema) ?? tokensOf(JSON.stringify(inputSchema))
  schemaTokens.set(inputSchema, known)
  return TOOL_FRAMING_TOKENS + tokensOf(name) + tokensOf(description) + known
}

function isAnswer(step: Step | undefined): boolean {
  return step?.calls.length === 0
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
