// The text replacement behind edit_file, which preserves a file's encoding and line ends.

import { linesOf, whyNoMatch, whyUnclear } from './mismatch.ts'
import { Mistake } from './mistake.ts'
import { FoldedText, type Span } from './near-match.ts'
import { respell } from './respell.ts'
import { BINARY, isBinary, MAX_EDIT_BYTES, textFileOf, withLf, withLineEnds } from './text-file.ts'

const MAX_MATCHES = 100_000
const MAX_NEAR_MATCHES = 100

interface Edit {
  from: string
  to: string
  all: boolean
}

interface Change extends Span {
  to: string
}

export interface Replaced {
  bytes: Buffer
  count: number
  isExact: boolean
}

/** Changes no byte outside the matches. LF and CRLF match each other. */
export function replaceText(bytes: Buffer, edit: Edit): Replaced {
  const file = textFileOf(bytes)
  if (isBinary(bytes)) throw new Mistake(`That is a binary file${BINARY}. It cannot be edited.`)
  if (file.encoding === 'unknown' && file.text.includes('\0'))
    throw new Mistake('That file is damaged UTF-16. Replace it with write_file.')
  if (file.encoding === 'unknown' && /\P{ASCII}/u.test(edit.from + edit.to)) {
    throw new Mistake(
      'The file is not UTF-8 and its encoding is unknown. Use only ASCII in old_text and new_text, or convert it with iconv.',
    )
  }
  const wanted = { ...edit, from: withLf(edit.from), to: withLf(edit.to) }
  if (wanted.from === wanted.to)
    throw new Mistake('old_text and new_text are the same but for any line ends. Put the changed text in new_text.')

  const text = withLf(file.text)
  const exact = exactChanges(text, wanted)
  const changes = exact.length > 0 ? exact : nearChanges(text, wanted)
  if (changes.reduce((sum, { start, end, to }) => sum + to.length - (end - start), text.length) > MAX_EDIT_BYTES)
    throw new Mistake('The edit would take the file over 10 MB. Make a smaller one.')
  return { bytes: file.toBytes(apply(file.text, changes)), count: changes.length, isExact: exact.length > 0 }
}

/** Unless `all` is set, overlapping matches count too, since they also make an edit ambiguous. */
function exactChanges(text: string, { from, to, all }: Edit): Change[] {
  const changes: Change[] = []
  for (let at = text.indexOf(from); at >= 0; at = text.indexOf(from, at + (all ? from.length : 1))) {
    if (changes.push({ start: at, end: at + from.length, to }) > MAX_MATCHES)
      throw new Mistake('old_text matches in over 100,000 places. Make it longer.')
  }
  if (changes.length <= 1 || all) return changes
  throw new Mistake(
    `old_text matches in ${changes.length} places (line ${linesOf(text, changes)}). Add the lines around it, or set replace_all.`,
  )
}

function nearChanges(text: string, edit: Edit): Change[] {
  const folded = new FoldedText(text)
  const spans = folded.find(edit.from, MAX_NEAR_MATCHES + 1)
  if (spans.length === 0) throw new Mistake(whyNoMatch(text, folded, edit))
  const overlap = spans.some(({ start }, index) => start < (spans[index - 1]?.end ?? 0))
  if (spans.length > (edit.all ? MAX_NEAR_MATCHES : 1) || overlap) {
    throw new Mistake(
      `old_text matches only but for blanks or look-alike characters, and in several places (line ${linesOf(text, spans)}). Add the lines around it.`,
    )
  }
  return spans.map((span) => {
    const actual = text.slice(span.start, span.end)
    const to = respell(actual, edit.from, edit.to)
    if (to === undefined || to === actual) throw new Mistake(whyUnclear(text, span))
    return { ...span, to }
  })
}

/** The changes have their positions in `withLf(text)`. */
function apply(text: string, changes: Change[]): string {
  const positionOf = positionsIn(text)
  const lastBreak = text.lastIndexOf('\n')
  let lineBreak = -1
  let copiedUpTo = 0
  let edited = ''
  for (const change of changes) {
    const start = positionOf(change.start)
    const end = positionOf(change.end)
    // Inserted lines get the same line end as the line that they go into.
    if (lineBreak < start) lineBreak = start > lastBreak ? lastBreak : text.indexOf('\n', start)
    const lineEnd = text[lineBreak - 1] === '\r' ? '\r\n' : '\n'
    edited += text.slice(copiedUpTo, start) + withLineEnds(change.to, text.slice(start, end), lineEnd)
    copiedUpTo = end
  }
  return edited + text.slice(copiedUpTo)
}

/** Maps positions in `withLf(text)` to positions in `text`. They must be asked for in rising order. */
function positionsIn(text: string): (normalized: number) => number {
  let skippedCrs = 0
  let next = text.indexOf('\r\n')
  return (normalized) => {
    for (; next >= 0 && next < normalized + skippedCrs; next = text.indexOf('\r\n', next + 2)) skippedCrs++
    return normalized + skippedCrs
  }
}
