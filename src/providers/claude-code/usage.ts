// Records what one Claude Code process uses, request by request.

import { usageOf } from '../../runtime/contract/notice.ts'
import type { Turn } from '../../runtime/contract/provider.ts'
import type { Tokens, Totals } from './messages.ts'

interface Counts {
  /** Neither read from the cache nor written to it. */
  input: number
  output: number
  cacheRead: number
  cacheWrite: number
}

const NOTHING: Counts = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 }

/** With any other basis, its cost is a guess at the price of another model. */
const KNOWN_PRICES = ['list', 'managed']

/**
 * Claude Code's running totals have its prices, and the requests that it does not show, such as for compaction. So each
 * fact is the growth of those. The counts in the stream stand in where it gives no totals, and leave the price open.
 */
export class UsageRecorder {
  /** The totals that are on record. They start above zero in a resumed conversation. */
  private recorded?: Totals
  /** The requests since then. */
  private streamed: { model?: string; tokens: Tokens }[] = []
  private countedFromStream = NOTHING

  constructor(private readonly turn: Turn) {}

  beginProcess(totals: Totals | undefined): void {
    this.recorded = totals
  }

  beginRequest(model: string | undefined, tokens: Tokens): void {
    if (!this.recorded) this.flush()
    this.streamed.push({ model, tokens })
  }

  updateRequest(tokens: Tokens): void {
    const given = Object.entries(tokens).filter(([, count]) => count)
    Object.assign(this.streamed.at(-1)?.tokens ?? {}, Object.fromEntries(given))
  }

  /** Without `totals` this time, the next ones cover the request too. */
  endRequest(totals: Totals | undefined): void {
    const { recorded } = this
    if (!recorded) return this.flush()
    for (const [model, now] of Object.entries(totals ?? {})) {
      const before = recorded[model]
      const grown = subtract(countsOfTotal(now), before ? countsOfTotal(before) : NOTHING)
      if (isEmpty(grown)) continue
      const cost = now.costUSD - (before?.costUSD ?? 0)
      this.record(model, grown, KNOWN_PRICES.includes(now.costBasis ?? '') && cost > 0 ? cost : undefined)
      recorded[model] = now
    }
    if (Object.keys(totals ?? {}).length > 0) this.streamed = []
  }

  /** `tokens` are those of the turn. A request that Claude Code retries without streaming shows only there. */
  endTurn(totals: Totals | undefined, tokens: Tokens): void {
    this.endRequest(totals)
    if (!this.recorded) this.record(undefined, subtract(countsOf(tokens), this.countedFromStream))
    this.countedFromStream = NOTHING
  }

  /** Records the requests that no totals have covered, such as one that was cut off. */
  flush(): void {
    for (const { model, tokens } of this.streamed.splice(0)) {
      const counts = countsOf(tokens)
      this.countedFromStream = combine(this.countedFromStream, counts, (a, b) => a + b)
      this.record(model, counts)
    }
  }

  private record(model: string | undefined, counts: Counts, cost?: number): void {
    if (isEmpty(counts)) return
    const { input, output, cacheRead, cacheWrite } = counts
    this.turn.record({
      type: 'usage',
      usage: { ...usageOf(input + cacheRead + cacheWrite, output, cacheRead), ...(cost && { cost_usd: cost }) },
      ...(cacheWrite > 0 && { cacheWriteTokens: cacheWrite }),
      ...(model !== undefined && { model: modelIdOf(model) }),
    })
  }
}

/** Without the suffix by which Claude Code asks for a larger context. */
export function modelIdOf(model: string): string {
  return model.replace(/\[\d+m\]$/i, '')
}

function countsOf(tokens: Tokens): Counts {
  return {
    input: tokens.input_tokens ?? 0,
    output: tokens.output_tokens ?? 0,
    cacheRead: tokens.cache_read_input_tokens ?? 0,
    cacheWrite: tokens.cache_creation_input_tokens ?? 0,
  }
}

function countsOfTotal(total: Totals[string]): Counts {
  return {
    input: total.inputTokens,
    output: total.outputTokens,
    cacheRead: total.cacheReadInputTokens,
    cacheWrite: total.cacheCreationInputTokens,
  }
}

function combine(a: Counts, b: Counts, how: (a: number, b: number) => number): Counts {
  return {
    input: how(a.input, b.input),
    output: how(a.output, b.output),
    cacheRead: how(a.cacheRead, b.cacheRead),
    cacheWrite: how(a.cacheWrite, b.cacheWrite),
  }
}

function subtract(a: Counts, b: Counts): Counts {
  return combine(a, b, (total, part) => Math.max(0, total - part))
}

function isEmpty(counts: Counts): boolean {
  return Object.values(counts).every((count) => count === 0)
}
