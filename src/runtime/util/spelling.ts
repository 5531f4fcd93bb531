/** Lower case, without spaces, `_` or `-`. */
export function normalizeWord(word: string): string {
  return word.toLowerCase().replace(/[\s_-]/g, '')
}

/** The one of `words` that `typed` is, or else the only one that differs from it just in case and separators. */
export function wordLike(typed: string, words: readonly string[]): string | undefined {
  if (words.includes(typed)) return typed
  const normalized = normalizeWord(typed)
  const alike = words.filter((word) => normalizeWord(word) === normalized)
  return alike.length === 1 ? alike[0] : undefined
}
