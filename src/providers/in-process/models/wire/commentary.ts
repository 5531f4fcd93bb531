// OpenAI's models mark the remarks that they make on the way to an answer.

import * as z from 'zod'
import type { Part } from '../../../../runtime/contract/events.ts'

const marked = z.object({ phase: z.literal('commentary') })

export function isCommentary({ metadata }: Part): boolean {
  return metadata?.openai !== undefined && marked.safeParse(metadata.openai).success
}

/** Takes parts that have been through `setCommentaryApart`. */
export function isOnlyCommentary(parts: readonly Part[]): boolean {
  return parts.some((part) => part.type === 'text' && isCommentary(part))
}

/**
 * A message's text is the child's output, so commentary beside an answer is logged as reasoning. The model still gets
 * it back as it wrote it.
 */
export function setCommentaryApart(parts: Part[]): Part[] {
  const hasAnswer = parts.some((part) => part.type === 'text' && part.text.trim() !== '' && !isCommentary(part))
  if (!hasAnswer) return parts
  return parts.map((part) => (part.type === 'text' && isCommentary(part) ? { ...part, type: 'reasoning' } : part))
}
