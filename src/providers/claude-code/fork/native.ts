// What a Claude Code child needs to fork a conversation natively.

import * as z from 'zod'
import { tokens } from '../messages.ts'
import { type Cut, cut } from './branch.ts'
import type { Row } from './rows.ts'

export const native = cut.extend({
  /** Those of its last request. */
  model: z.string().optional(),
  inputTokens: z.number(),
})
export type Native = z.infer<typeof native>

/** `rows` are those up to the cut. */
export function nativeAt(at: Cut, rows: Row[]): Native {
  const last = rows.findLast(({ type }) => type === 'assistant')
  const used = tokens.safeParse(last?.message?.usage).data
  const counts = [used?.input_tokens, used?.cache_read_input_tokens, used?.cache_creation_input_tokens]
  const inputTokens = counts.reduce<number>((sum, count) => sum + (count ?? 0), 0)
  return { ...at, model: last?.requestedModel ?? last?.message?.model, inputTokens }
}
