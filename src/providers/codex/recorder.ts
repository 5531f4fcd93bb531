import * as z from 'zod'
import type { MessageId } from '../../runtime/contract/ids.ts'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { Launch, Outcome, ToolResult, Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { factsOfEnd, factsOfStart, filesOf, type Item, item, type ToolItem, toolCallOf } from './items.ts'
import { endedTurn, outcomeOf } from './outcome.ts'
import { idsIn } from './prompt.ts'
import type { Question } from './questions.ts'

const tokens = z.object({ inputTokens: z.number(), cachedInputTokens: z.number(), outputTokens: z.number() })
const lastTokens = tokens.extend({ cacheWriteInputTokens: z.number().optional() })
const usageUpdate = z.object({ tokenUsage: z.object({ total: tokens, last: lastTokens }) })
const withTurnId = z.object({ turnId: z.string().nullish(), turn: z.object({ id: z.string() }).optional() })
const outputDelta = z.object({ itemId: z.string(), delta: z.string() })
const retry = z.object({
  willRetry: z.literal(true),
  error: z.object({ message: z.string(), additionalDetails: z.string().nullish() }),
})
const withItem = z.object({ item: z.looseObject({ type: z.string(), clientId: z.string().nullish() }) })

/** What in a turn needs more than a record. */
export interface TurnEvents {
  /** Codex has put an input in its history, with these messages of ours in it. */
  received(ids: MessageId[]): void
  /** The thread's total usage has grown, and the growth is about to be logged. */
  counted(total: string): void
  /** Its model asked the user, and goes on without an answer. */
  asked(questions: Question[]): void
  /** Its model sent the user a message. */
  told(text: string): void
}

/** Records the notifications of one Codex turn in our log. */
export class TurnRecorder {
  /** Resolves with Codex's id for the turn. Codex rejects an interrupt that comes before this. */
  readonly started = deferred<string>()
  readonly ended = deferred<Outcome>()
  /**
   * Resolves if the log cannot be written or a notification cannot be parsed. That fails only this child, not the
   * shared process.
   */
  readonly failed = deferred<unknown>()
  /** The model's last message, preceded by any that it marked as earlier parts of its answer. */
  answer = ''
  /** Codex took a steer, and has not asked its model since. */
  owesResponse = false
  private earlierParts = ''
  private id?: string
  private readonly startedItems = new Set<string>()
  private readonly openCalls = new Map<string, ToolItem>()
  /** The calls for which we logged a result of our own. */
  private readonly endedCalls = new Set<string>()
  private betweenSteps = false

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
    /** The thread's total usage, as JSON, when it was last counted in this turn or an earlier one. */
    private total: string | undefined,
    private readonly events: TurnEvents,
  ) {}

  handle(method: string, params: unknown): void {
    try {
      const ids = withTurnId.parse(params)
      const id = ids.turnId ?? ids.turn?.id
      if (method === 'turn/started' && id !== undefined) this.started.resolve((this.id ??= id))
      if (id !== undefined && id === this.id) this.handleOwnTurn(method, params)
    } catch (error) {
      this.failed.resolve(error)
    }
  }

  /** The files of a patch that Codex is about to apply. */
  filesOf(itemId: string): string[] {
    const call = this.openCalls.get(itemId)
    return call?.type === 'fileChange' ? filesOf(call) : []
  }

  /** Logs this result for the open calls, or for those of one tool. Codex gives none to a call that it aborts. */
  endCalls({ text, isError }: ToolResult, tool?: string): void {
    for (const [id, call] of this.openCalls) {
      const { name } = toolCallOf(call)
      if (tool !== undefined && name !== tool) continue
      this.openCalls.delete(id)
      this.endedCalls.add(id)
      this.turn.record({ type: 'tool-result', id, name, text, ...(isError && { isError }) })
    }
  }

  private handleOwnTurn(method: string, params: unknown): void {
    const { turn } = this
    turn.progress(method === 'item/agentMessage/delta' ? z.object({ delta: z.string() }).parse(params).delta : '')
    if (method === 'thread/tokenUsage/updated') this.recordUsage(usageUpdate.parse(params).tokenUsage)
    else if (method === 'item/commandExecution/outputDelta') this.showOutput(params)
    else if (method === 'error') this.showRetry(params)
    else if (method === 'model/rerouted') turn.runsOn(z.object({ toModel: z.string() }).parse(params).toModel)
    else if (method === 'item/started' || method === 'item/completed')
      this.recordItem(method, withItem.parse(params).item)
    else if (method === 'turn/completed')
      this.ended.resolve({
        ...outcomeOf(z.object({ turn: endedTurn }).parse(params).turn, this.launch),
        output: this.answer,
      })
  }

  private showOutput(params: unknown): void {
    const { data } = outputDelta.safeParse(params)
    if (data) this.turn.live.output(data.itemId, data.delta)
  }

  private showRetry(params: unknown): void {
    const error = retry.safeParse(params).data?.error
    if (error) this.turn.live.retrying([error.message, error.additionalDetails].filter(Boolean).join(': '))
  }

  private recordItem(method: string, raw: z.infer<typeof withItem>['item']): void {
    if (raw.type === 'userMessage') return method === 'item/completed' ? this.receive(idsIn(raw.clientId)) : undefined
    this.owesResponse = false
    if (method === 'item/started') this.countStep()
    const parsed = item.safeParse(raw).data
    if (!parsed || this.endedCalls.has(parsed.id)) return
    if (!this.startedItems.has(parsed.id)) this.recordStart(parsed)
    if (method === 'item/completed') this.recordEnd(parsed)
  }

  private receive(named: MessageId[]): void {
    const ids = named.filter((id) => id !== this.turn.id)
    if (ids.some((id) => id !== this.turn.messageId)) {
      // What the model wrote before it knew of a steer is not its answer.
      this.answer = ''
      this.earlierParts = ''
      this.owesResponse = true
    }
    this.events.received(ids)
  }

  private recordStart(started: Item): void {
    this.startedItems.add(started.id)
    if (started.type !== 'agentMessage' && started.type !== 'reasoning') this.openCalls.set(started.id, started)
    for (const fact of factsOfStart(started)) this.turn.record(fact)
  }

  private recordEnd(ended: Item): void {
    this.openCalls.delete(ended.id)
    for (const fact of factsOfEnd(ended, this.launch.sandbox !== 'full-access')) this.turn.record(fact)
    if (ended.type !== 'agentMessage' || ended.text.trim() === '') return
    this.answer = this.earlierParts + ended.text
    if (ended.phase === 'partial_answer') this.earlierParts = `${this.answer}\n\n`
    if (ended.questions?.length) this.events.asked(ended.questions)
    else if (ended.delivery === 'async') this.events.told(ended.text)
  }

  private recordUsage({ total, last }: z.infer<typeof usageUpdate>['tokenUsage']): void {
    // Codex sends the same figures again when only the rate limits have changed.
    if (JSON.stringify(total) === this.total) return
    this.total = JSON.stringify(total)
    this.events.counted(this.total)
    this.countStep()
    this.betweenSteps = true
    this.owesResponse = false
    const usage = usageOf(last.inputTokens, last.outputTokens, last.cachedInputTokens)
    this.turn.record({ type: 'usage', usage, cacheWriteTokens: last.cacheWriteInputTokens || undefined })
  }

  /**
   * Counts a model request. Codex does not announce one, so the first event after the previous request's usage stands
   * for it.
   */
  private countStep(): void {
    if (this.betweenSteps) this.turn.step()
    this.betweenSteps = false
  }
}
