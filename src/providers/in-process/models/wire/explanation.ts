// Finds what a model or its API said about a response that was refused or ended early.

import type { LanguageModelV3StreamPart } from '@ai-sdk/provider'
import * as z from 'zod'
import { type Part, textOf } from '../../../../runtime/contract/events.ts'

type Finish = Extract<LanguageModelV3StreamPart, { type: 'finish' }>

const words = z.string().nullish()

const inMetadata = z.union([
  z
    .object({ anthropic: z.object({ stopDetails: z.object({ explanation: words, category: words }) }) })
    .transform(({ anthropic: { stopDetails } }) => stopDetails.explanation ?? stopDetails.category),
  z.object({ google: z.object({ finishMessage: z.string() }) }).transform(({ google }) => google.finishMessage),
])

/** The SDK drops the message of a prompt that Google blocked. */
const blockedPrompt = z
  .object({ promptFeedback: z.object({ blockReason: words, blockReasonMessage: words }) })
  .transform(({ promptFeedback }) => promptFeedback.blockReasonMessage ?? promptFeedback.blockReason)

export function explanationOf(finish: Finish, parts: readonly Part[], lastChunk: unknown): string | undefined {
  const { unified, raw = 'stop' } = finish.finishReason
  if (unified === 'stop' || unified === 'tool-calls') return undefined
  // OpenAI ends a refusal like any answer, and the SDK hands its `refusal` fields over as text.
  if (unified === 'content-filter' && raw === 'stop') return textOf(parts).trim() || undefined
  return inMetadata.safeParse(finish.providerMetadata).data ?? blockedPrompt.safeParse(lastChunk).data ?? undefined
}
