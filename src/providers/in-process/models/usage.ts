// Reads token usage from a finished response, or from the raw chunks of one that broke off.

import type { LanguageModelV3Usage } from '@ai-sdk/provider'
import * as z from 'zod'
import { type Usage, usageOf } from '../../../runtime/contract/notice.ts'

function usage(input: number, output: number, cached: number): Usage | undefined {
  return input + output === 0 ? undefined : usageOf(input, output, cached)
}

export function finalUsage({ inputTokens, outputTokens }: LanguageModelV3Usage): Usage | undefined {
  return usage(inputTokens.total ?? 0, outputTokens.total ?? 0, inputTokens.cacheRead ?? 0)
}

const count = z.number().catch(0)

const anthropic = z
  .object({
    input_tokens: count,
    output_tokens: count,
    cache_read_input_tokens: count,
    cache_creation_input_tokens: count,
  })
  .transform(({ cache_read_input_tokens: cached, ...used }) =>
    usage(used.input_tokens + used.cache_creation_input_tokens + cached, used.output_tokens, cached),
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
export function runningUsage(raw: unknown): Usage | undefined {
  return chunk.safeParse(raw).data
}
