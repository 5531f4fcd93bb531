// Some models refuse a history in which a tool call came without their own kind of reasoning, as another model's does.

import type { LanguageModelV3Message } from '@ai-sdk/provider'

export type StandIn = 'signature' | 'reasoning'

/** What Google documents for a call that Gemini did not make. */
const SIGNATURE = { google: { thoughtSignature: 'skip_thought_signature_validator' } }
/** An empty one counts as missing. */
const REASONING = { type: 'reasoning', text: '(Not recorded.)' } as const

export function withStandIn(message: LanguageModelV3Message, standIn: StandIn): LanguageModelV3Message {
  if (message.role !== 'assistant') return message
  const { content } = message
  if (standIn === 'reasoning')
    return content.some(({ type }) => type === 'reasoning') ? message : { ...message, content: [REASONING, ...content] }
  // Gemini signs only the first of its parallel calls.
  const first = content.find(({ type }) => type === 'tool-call')
  if (!first || Object.values(first.providerOptions ?? {}).some((each) => each.thoughtSignature)) return message
  return { ...message, content: content.with(content.indexOf(first), { ...first, providerOptions: SIGNATURE }) }
}
