// Decides what a fork's prompt must carry of the conversation that it inherits.

import * as z from 'zod'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { quote } from '../../runtime/util/text.ts'
import type { Held } from '../subprocess/go-on.ts'
import { type SeedPrompt, seedPrompt } from '../subprocess/seed-prompt.ts'
import type { SavedSession } from './session.ts'

/** The text of the response that made the call, where a native fork can only end before that response. */
const cutResponse = z.object({ lastWords: z.string().regex(/\S/) })

/** Undefined once the session has it, and for a child that is no fork. */
export function seedToSend(
  { seed }: Launch,
  turn: Turn,
  saved: SavedSession | undefined,
  held: Held,
): SeedPrompt | undefined {
  const hasLostIt = saved?.seededIn === turn.id
  if (!seed || held.opening || (saved?.seededIn !== undefined && !hasLostIt)) return undefined
  const { entries, native } = seed()
  if (!saved?.isNativeFork) return seedPrompt(entries)
  const lastWords = cutResponse.safeParse(native).data?.lastWords
  const text = lastWords && `The assistant's last words in the conversation above:\n${quote(lastWords)}`
  return { text: text ?? '', files: [] }
}
