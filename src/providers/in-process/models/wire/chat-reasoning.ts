// Sends a model's reasoning back in the field that it arrived in. The chat format has no standard for this. The SDK
// always uses `reasoning_content`, but servers that send `reasoning` may reject that field, and OpenRouter needs its
// signed `reasoning_details`.

import type { MetadataExtractor } from '@ai-sdk/openai-compatible'
import type { JSONObject, LanguageModelV3Message } from '@ai-sdk/provider'
import * as z from 'zod'
import { bytesOf } from '../../../../runtime/util/clip.ts'

/** The SDK copies what it finds under this key into the message as it is. */
export const MESSAGE_FIELDS = 'openaiCompatible'

const detail = z
  .object({
    type: z.string(),
    index: z.number().nullish(),
    text: z.string().nullish(),
    summary: z.string().nullish(),
  })
  .catchall(z.json())
type Detail = z.infer<typeof detail>

const delta = z.object({
  reasoning: z.string().nullish(),
  reasoning_content: z.string().nullish(),
  reasoning_details: z.array(detail).nullish(),
})
const chunk = z.object({ choices: z.array(z.object({ delta: delta.nullish() })) })

export const reasoningExtractor: MetadataExtractor = {
  extractMetadata: async () => undefined,
  createStreamExtractor() {
    const details: Detail[] = []
    let reasoning = ''
    return {
      processChunk(raw) {
        const next = chunk.safeParse(raw).data?.choices[0]?.delta
        if (!next?.reasoning_content) reasoning += next?.reasoning ?? ''
        for (const fragment of next?.reasoning_details ?? []) append(details, fragment)
      },
      buildMetadata() {
        const fields: JSONObject = details.length > 0 ? { reasoning_details: details } : { reasoning }
        return details.length > 0 || reasoning ? { [MESSAGE_FIELDS]: fields } : undefined
      },
    }
  },
}

/** The size of a raw chunk's `reasoning_details`, which no event of the SDK shows. */
export function detailBytes(raw: unknown): number {
  // Parsing every chunk of every API would be slow.
  if (!(raw as Partial<z.infer<typeof chunk>> | null)?.choices?.[0]?.delta?.reasoning_details) return 0
  const details = chunk.safeParse(raw).data?.choices[0]?.delta?.reasoning_details ?? []
  const sizeOf = ({ text, summary, ...rest }: Detail): number =>
    bytesOf((text ?? '') + (summary ?? '')) || bytesOf(JSON.stringify(rest))
  return details.reduce((sum, each) => sum + sizeOf(each), 0)
}

/** Joins streamed fragments into blocks, because a signature covers a whole block. */
function append(details: Detail[], fragment: Detail): void {
  const last = details.at(-1)
  const continues = last?.type === fragment.type && last.index === fragment.index && !last.signature
  if (!continues || fragment.type === 'reasoning.encrypted') {
    details.push(fragment)
    return
  }
  for (const [field, value] of Object.entries(fragment)) {
    if (field === 'text' || field === 'summary') last[field] = (last[field] ?? '') + (fragment[field] ?? '')
    else if (value) last[field] = value
  }
}

/** Replaces a message's reasoning parts with the fields that `reasoningExtractor` saved. */
export function withReasoningFields(message: LanguageModelV3Message): LanguageModelV3Message {
  if (message.role !== 'assistant') return message
  const providerOptions = message.content.find((part) => part.providerOptions?.[MESSAGE_FIELDS])?.providerOptions
  if (!providerOptions) return message
  return { ...message, content: message.content.filter((part) => part.type !== 'reasoning'), providerOptions }
}
