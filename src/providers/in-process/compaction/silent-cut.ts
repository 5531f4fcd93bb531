// Notices from a server's own count that it shortened a prompt, as Ollama and LM Studio do without a word.

import { type Conversation, FRAMING_TOKENS, textsOf } from '../conversation.ts'
import { tokensOfFile } from '../models/files/file-size.ts'

/** One request, in tokens. */
export interface Measure {
  /** By the server. */
  counted: number
  /** Our estimate of the system prompt and the tools, which a server keeps when it cuts. */
  fixed: number
  /** Our estimate of all the text that any server counts. */
  firm: number
  /** Our estimate of the rest. */
  loose: number
}

/** No server's context is smaller. */
const SMALLEST = 2048
/** How many real tokens one estimated token can stand for: digits take one each, and runs of spaces very few. */
const [FEWEST, MOST] = [0.25, 4]

/** Contexts nearly always hold a power of two. */
const contextFor = (tokens: number): number => Math.max(SMALLEST, 2 ** Math.ceil(Math.log2(tokens)))

/**
 * The context that the server seems to have, if it cut this request. `before` is the last request of the same
 * conversation. Some gateways give counts that mean little, so only one that a cut explains is taken for one.
 */
export function cutTo(now: Measure, before: Measure | undefined): number | undefined {
  const { counted, fixed, firm } = now
  const own = contextFor(counted)
  if (counted > own - 8 && firm > own * 1.15) return own
  if (counted < Math.max(SMALLEST / 2, fixed * 0.6)) return undefined
  if (!before) return counted < firm * 0.4 ? own : undefined

  const added = firm - before.firm
  const context = contextFor(before.counted)
  const wasCredible = before.counted > before.firm * 0.5 && before.counted < (before.firm + before.loose) * MOST
  const couldOverflow = before.counted + (added + now.loose - before.loose) * MOST > context
  // A template may have left out reasoning that it counted before.
  const least = before.counted + added * FEWEST - before.loose * 2
  const isShort = counted < least && counted <= context && counted !== before.counted
  return added > 0 && wasCredible && couldOverflow && isShort ? context : undefined
}

/** Tokenizers seldom make more tokens of a text than it has of these. */
const PIECE = /[A-Z]?[a-z]{1,4}|\s{2,}|[^ ]/gu

/**
 * Whether a server of this context may have dropped the first messages, which need not show in its count. It does so only
 * if they all overflow, and stops once the rest fits.
 */
export function mayHaveDropped(conversation: Conversation, { counted, fixed }: Measure, context: number): boolean {
  const sizes = conversation.entries.map(
    (entry) =>
      FRAMING_TOKENS +
      (textsOf(entry).join('\n').match(PIECE)?.length ?? 0) +
      conversation.shownIn(entry).reduce((sum, file) => sum + tokensOfFile(file), 0),
  )
  const most = sizes.reduce((sum, size) => sum + size, fixed * 1.2)
  return most > context && sizes.slice(0, -1).some((size) => counted + size > context)
}
