// Reads token usage from a finished response, or from the raw chunks of one that broke off.

import type { LanguageModelV3Usage } from '@ai-sdk/provider'
import * as z from 'zod'
import { type Usage, usageOf } from '../../../../runtime/contract/notice.ts'

export interface Counted {
  usage?: Usage
  /** The part of `input_tokens` that was written to the cache, which can cost extra. */
  cacheWriteTokens?: number
}

function usage(input: number, output: number, cached: number, written = 0): Counted | undefined {
  if (input + output === 0) return undefined
  return { usage: usageOf(input, output, cached), ...(written > 0 && { cacheWriteTokens: written }) }
}

const count = z.number().catch(0)

/** What OpenRouter adds to the chat format's usage. With the user's own vendor key, `cost` is only its fee. */
const routed = z
  .object({
    cost: z.number().nonnegative().optional().catch(undefined),
    is_byok: z.boolean().catch(false),
    cost_details: z.object({ upstream_inference_cost: z.number() }).optional().catch(undefined),
    prompt_tokens_details: z.object({ cache_write_tokens: count }).optional().catch(undefined),
  })
  .transform(({ cost, is_byok, cost_details, prompt_tokens_details }) => {
    const upstream = is_byok ? cost_details?.upstream_inference_cost : 0
    const dollars = cost === undefined || upstream === undefined ? undefined : cost + upstream
    return { dollars, written: prompt_tokens_details?.cache_write_tokens }
  })

export function finalUsage({ inputTokens, outputTokens, raw }: LanguageModelV3Usage): Counted | undefined {
  const { dollars, written } = routed.safeParse(raw).data ?? {}
  const { total = 0, cacheRead = 0, cacheWrite = written } = inputTokens
  const counted = usage(total, outputTokens.total ?? 0, cacheRead, cacheWrite)
  if (counted?.usage && dollars !== undefined) counted.usage.cost_usd = dollars
  return counted
}

const anthropic = z
  .object({
    input_tokens: count,
    output_tokens: count,
    cache_read_input_tokens: count,
    cache_creation_input_tokens: count,
  })
  .transform(({ cache_read_input_tokens: cached, cache_creation_input_tokens: written, ...used }) =>
    usage(used.input_tokens + written + cached, used.output_tokens, cached, written),
  )

const google = z
  .object({
    promptTokenCount: count,
    candidatesTokenCount: count,
    thoughtsTokenCount: count,
    cachedContentTokenCount: count,
  })
  .transform((used) =>
    usage(used.promptTokenCount, used.candidatesTokenCount + used.thoughtsTokenCount, used.cachedContentTokenCount),
  )

const chat = z
  .object({ prompt_tokens: count, completion_tokens: count })
  .transform((used) => usage(used.prompt_tokens, used.completion_tokens, 0))

const chunk = z.union([
  z.object({ message: z.object({ usage: anthropic }) }).transform(({ message }) => message.usage),
  z.object({ usageMetadata: google }).transform(({ usageMetadata }) => usageMetadata),
  z.object({ usage: chat }).transform((each) => each.usage),
])

/** The usage so far, according to a raw chunk. The SDK reports usage only when a stream ends normally. */
export function runningUsage(raw: unknown): Counted | undefined {
  return chunk.safeParse(raw).data
}
