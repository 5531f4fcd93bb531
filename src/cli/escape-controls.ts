// The dashboard's page uses this too, so it imports nothing of Node's.

import { spellOut } from '../runtime/util/text.ts'

/** Control characters, and the marks that reorder or hide text. */
const UNSAFE = /(?![\n\t])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu

/** Shows escape codes instead of letting a terminal obey them. Valid inside a JSON string too. */
export function escapeControls(text: string): string {
  return spellOut(text.replaceAll('\r\n', '\n'), UNSAFE)
}
