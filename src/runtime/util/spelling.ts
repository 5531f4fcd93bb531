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

/** `*` stands for any characters. A regular expression would take exponential time on many of them. */
export function matchesWildcards(pattern: string, text: string): boolean {
  const [first = '', ...middle] = pattern.split('*')
  const last = middle.pop()
  if (last === undefined) return pattern === text
  let end = first.length
  for (const part of middle) {
    const start = text.indexOf(part, end)
    if (start === -1) return false
    end = start + part.length
  }
  return text.startsWith(first) && text.endsWith(last) && end <= text.length - last.length
}
