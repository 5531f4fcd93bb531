/** The first `length` UTF-16 units, less one where that would split a character. */
export function head(text: string, length: number): string {
  if (text.length <= length) return text
  return text.slice(0, length).replace(/[\ud800-\udbff]$/, '')
}

/** The last `length` UTF-16 units, less one where that would split a character. */
export function ending(text: string, length: number): string {
  if (text.length <= length) return text
  return text.slice(text.length - length).replace(/^[\udc00-\udfff]/, '')
}

export function ellipsize(text: string, length: number): string {
  return text.length <= length ? text : `${head(text, length - 1)}…`
}

/** Cuts the middle, for a text whose end matters as much as its start. */
export function abridge(text: string, length: number): string {
  if (text.length <= length) return text
  const end = ending(text, Math.floor(length / 2))
  return ellipsize(text, length - end.length) + end
}

/** The first few names, for a note. */
export function listed(names: readonly string[], most = 10): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '')
}

export function shellQuote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`
}

/** For a command that a person is told to type. On Windows that may be into PowerShell, cmd or Git Bash. */
export function typedQuote(word: string): string {
  if (process.platform !== 'win32') return shellQuote(word)
  // Only PowerShell's own quotes keep these, and a backslash at the end would escape a double quote.
  return /["$`%\u201c-\u201e]|\\$/.test(word) ? powerShellQuote(word) : `"${word}"`
}

/** PowerShell also takes typographic quotes for quotes. */
export function powerShellQuote(word: string): string {
  return `'${word.replace(/['\u2018-\u201b]/g, '$&$&')}'`
}

export function oneLine(text: string): string {
  return text.replace(/[\s\p{Cc}]+/gu, ' ').trim()
}

/** The start of a text of any size, on one line. */
export function shortLine(text: string, length: number): string {
  return ellipsize(oneLine(head(text, length * 10)), length)
}

/** Writes each of `marks` as its JSON escape. */
export function spellOut(text: string, marks: RegExp): string {
  return text.replaceAll(marks, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/** Marks every line, by any kind of line break, so that nothing in `text` can pass for the runtime's words. */
export function quote(text: string): string {
  // oxlint-disable-next-line no-control-regex -- the separators are line breaks to some readers
  return `> ${text.replace(/\r\n|[\n\v\f\r\x1c-\x1e\x85\u2028\u2029]/g, '$&> ')}`
}

/** The largest whole number in `low..high` that passes, or `low`. `passes` must fail for good once it fails. */
export function largest(low: number, high: number, passes: (size: number) => boolean): number {
  if (passes(high)) return high
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2)
    if (passes(middle)) low = middle
    else high = middle
  }
  return low
}
