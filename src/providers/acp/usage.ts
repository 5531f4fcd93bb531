// Records what a prompt spends. ACP states that only when the prompt ends, which is too late for a limit on tokens or
// cost, so an agent's own record of its responses is read along the way where we know it.

import type { UsageUpdate } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { usageOf } from '../../runtime/contract/notice.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import type { ModelResponse, ResponseReader, Spent } from './dialect.ts'

const tokens = z
  .int()
  .nonnegative()
  .nullish()
  .transform((count) => count ?? 0)

/** The `usage` of the reply to a prompt. */
export const reportedUsage = z
  .object({
    inputTokens: tokens,
    outputTokens: tokens,
    totalTokens: tokens,
    thoughtTokens: tokens,
    cachedReadTokens: tokens,
    cachedWriteTokens: tokens,
  })
  .transform((counts): Spent => {
    // Gemini includes cached tokens in the input count, and opencode does not. Only the total shows which was done.
    const inputWithCache = counts.inputTokens + counts.cachedReadTokens + counts.cachedWriteTokens
    const input = counts.totalTokens >= inputWithCache + counts.outputTokens ? inputWithCache : counts.inputTokens
    return {
      usage: usageOf(input, counts.outputTokens + counts.thoughtTokens, counts.cachedReadTokens),
      cacheWriteTokens: counts.cachedWriteTokens || undefined,
    }
  })

export interface UsageSource {
  sessionId: string
  readResponses?: ResponseReader
  /** In dollars: the session's total when its last prompt ended. */
  sessionCost?: number
}

export class PromptUsage {
  /** The last response ended at the output limit. */
  cutOff = false
  sessionCost?: number
  private readonly since = Date.now()
  private readonly recorded = new Set<string>()
  private reading?: Promise<void>

  constructor(
    private readonly turn: Turn,
    private readonly source: UsageSource,
  ) {}

  onUpdate({ cost }: UsageUpdate): void {
    if (cost?.currency === 'USD') this.sessionCost = cost.amount
  }

  /** Starts to record the responses so far. What this misses, or fails to read, is left to `end`. */
  catchUp(): void {
    this.reading ??= this.read(false)
      .catch(() => {})
      .finally(() => (this.reading = undefined))
  }

  /** `stated` is what the agent said over ACP. It is used only if its own record gave nothing. */
  async end(stated: Spent, canRead: boolean): Promise<void> {
    await this.reading
    try {
      if (canRead) await this.read(true)
    } catch (error) {
      const text = `Its usage may be too low, and its answer cut off: the agent could not be asked (${messageOf(error)}).`
      this.turn.record({ type: 'note', text })
    }
    if (this.recorded.size > 0) return
    const cost = this.costOfPrompt()
    if (cost === undefined && stated.usage.input_tokens + stated.usage.output_tokens === 0) return
    this.turn.record({ type: 'usage', ...stated, usage: { ...stated.usage, cost_usd: cost } })
  }

  private async read(isFinal: boolean): Promise<void> {
    const { readResponses, sessionId } = this.source
    const responses = (await readResponses?.(sessionId, { since: this.since, isFinal })) ?? []
    for (const response of responses) this.record(response)
    this.cutOff = responses.at(-1)?.cutOff ?? false
  }

  private record({ id, model, spent }: ModelResponse): void {
    if (this.recorded.has(id) || spent.usage.input_tokens + spent.usage.output_tokens === 0) return
    this.turn.record({ type: 'usage', ...spent, model })
    this.recorded.add(id)
    if (model !== undefined) this.turn.runsOn(model)
  }

  /** Agents state 0 for a price that they do not know, and some count from 0 again in a new process. */
  private costOfPrompt(): number | undefined {
    const { sessionCost: before = 0 } = this.source
    const now = this.sessionCost ?? before
    return (now < before ? now : now - before) || undefined
  }
}
