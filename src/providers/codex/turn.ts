import * as z from 'zod'
import { deferred } from '../../runtime/util/deferred.ts'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { Launch, Outcome, Turn } from '../../runtime/contract/provider.ts'
import { factsOfEnd, factsOfStart, item } from './items.ts'
import { endedTurn, outcomeOf } from './outcome.ts'

const tokens = z.object({ inputTokens: z.number(), cachedInputTokens: z.number(), outputTokens: z.number() })
const usageUpdate = z.object({ tokenUsage: z.object({ total: tokens, last: tokens }) })
const aboutTurn = z.object({ turnId: z.string().nullish(), turn: z.object({ id: z.string() }).optional() })
const withItem = z.object({ item: z.looseObject({ type: z.string() }) })

/** Follows the notifications of one Codex turn into our log. */
export class TurnFollower {
  /** Gives Codex's id of the turn. An interrupt before this is rejected. */
  readonly started = deferred<string>()
  readonly ended = deferred<Outcome>()
  /** Set when the log refuses, or Codex says what we cannot read. It is this child's trouble alone. */
  readonly failed = deferred<unknown>()
  /** The last message of the model, after those that it marked as parts of its answer. */
  answer = ''
  private parts = ''
  private id?: string
  private readonly announced = new Set<string>()
  private betweenSteps = false

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
    /** The thread's usage when it was last counted, in this turn or an earlier one. */
    public total: string | undefined,
    private readonly onAccepted: () => void,
  ) {}

  hear(method: string, params: unknown): void {
    try {
      const about = aboutTurn.parse(params)
      const id = about.turnId ?? about.turn?.id
      if (method === 'turn/started' && id !== undefined) this.started.resolve((this.id ??= id))
      if (id !== undefined && id === this.id) this.follow(method, params)
    } catch (error) {
      this.failed.resolve(error)
    }
  }

  private follow(method: string, params: unknown): void {
    const { turn } = this
    turn.progress(method === 'item/agentMessage/delta' ? z.object({ delta: z.string() }).parse(params).delta : '')
    if (method === 'thread/tokenUsage/updated') this.count(usageUpdate.parse(params).tokenUsage)
    else if (method === 'item/started' || method === 'item/completed') this.log(method, withItem.parse(params).item)
    else if (method === 'turn/completed')
      this.ended.resolve({
        ...outcomeOf(z.object({ turn: endedTurn }).parse(params).turn, this.launch),
        output: this.answer,
      })
  }

  private log(method: string, given: { type: string }): void {
    if (given.type === 'userMessage') return method === 'item/completed' ? this.onAccepted() : undefined
    if (method === 'item/started') this.step()
    const known = item.safeParse(given).data
    if (!known) return
    const facts = this.announced.has(known.id) ? [] : factsOfStart(known)
    this.announced.add(known.id)
    if (method === 'item/completed') {
      facts.push(...factsOfEnd(known, this.launch.sandbox !== 'full-access'))
      if (known.type === 'agentMessage' && known.text.trim() !== '') {
        this.answer = this.parts + known.text
        if (known.phase === 'partial_answer') this.parts = `${this.answer}\n\n`
      }
    }
    for (const fact of facts) this.turn.record(fact)
  }

  private count({ total, last }: z.infer<typeof usageUpdate>['tokenUsage']): void {
    // The figures come again when only the rate limits have changed.
    if (JSON.stringify(total) === this.total) return
    this.total = JSON.stringify(total)
    this.step()
    this.betweenSteps = true
    this.turn.record({ type: 'usage', usage: usageOf(last.inputTokens, last.outputTokens, last.cachedInputTokens) })
  }

  /** Codex does not announce a model request. The first sign of one is whatever follows the usage of the last. */
  private step(): void {
    if (this.betweenSteps) this.turn.step()
    this.betweenSteps = false
  }
}
