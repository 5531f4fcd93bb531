import * as z from 'zod'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { factsOfEnd, factsOfStart, item } from './items.ts'
import { endedTurn, outcomeOf } from './outcome.ts'

const tokens = z.object({ inputTokens: z.number(), cachedInputTokens: z.number(), outputTokens: z.number() })
const lastTokens = tokens.extend({ cacheWriteInputTokens: z.number().optional() })
const usageUpdate = z.object({ tokenUsage: z.object({ total: tokens, last: lastTokens }) })
const withTurnId = z.object({ turnId: z.string().nullish(), turn: z.object({ id: z.string() }).optional() })
const outputDelta = z.object({ itemId: z.string(), delta: z.string() })
const retry = z.object({
  willRetry: z.literal(true),
  error: z.object({ message: z.string(), additionalDetails: z.string().nullish() }),
})
const withItem = z.object({ item: z.looseObject({ type: z.string() }) })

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
  private earlierParts = ''
  private id?: string
  private readonly startedItems = new Set<string>()
  private betweenSteps = false

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
    /** The thread's total usage, as JSON, when it was last counted in this turn or an earlier one. */
    public total: string | undefined,
    private readonly onAccepted: () => void,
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

  private recordItem(method: string, raw: { type: string }): void {
    if (raw.type === 'userMessage') return method === 'item/completed' ? this.onAccepted() : undefined
    if (method === 'item/started') this.countStep()
    const parsed = item.safeParse(raw).data
    if (!parsed) return
    const facts = this.startedItems.has(parsed.id) ? [] : factsOfStart(parsed)
    this.startedItems.add(parsed.id)
    if (method === 'item/completed') {
      facts.push(...factsOfEnd(parsed, this.launch.sandbox !== 'full-access'))
      if (parsed.type === 'agentMessage' && parsed.text.trim() !== '') {
        this.answer = this.earlierParts + parsed.text
        if (parsed.phase === 'partial_answer') this.earlierParts = `${this.answer}\n\n`
      }
    }
    for (const fact of facts) this.turn.record(fact)
  }

  private recordUsage({ total, last }: z.infer<typeof usageUpdate>['tokenUsage']): void {
    // Codex sends the same figures again when only the rate limits have changed.
    if (JSON.stringify(total) === this.total) return
    this.total = JSON.stringify(total)
    this.countStep()
    this.betweenSteps = true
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
