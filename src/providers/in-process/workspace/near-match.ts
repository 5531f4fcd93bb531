// Finds where old_text is in a file but for blanks and look-alike characters.

import { BLANK, fold } from './look-alikes.ts'

export interface Span {
  start: number
  end: number
}

/** A run of blanks, or one character with its accents: the smallest part of a line that has a fold of its own. */
const PIECE = new RegExp(`${BLANK}+|\\P{M}\\p{M}*|\\p{M}+`, 'gu')
const IS_BLANK = new RegExp(`^${BLANK}$`)

export function piecesOf(line: string): string[] {
  return line.match(PIECE) ?? []
}

export interface LineParts {
  indent: string
  body: string
  /** The blanks at its end. Of a blank line they count as `indent`. */
  tail: string
}

export function partsOf(line: string): LineParts {
  let [start, end] = [0, line.length]
  while (start < end && IS_BLANK.test(line.charAt(start))) start++
  while (end > start && IS_BLANK.test(line.charAt(end - 1))) end--
  return { indent: line.slice(0, start), body: line.slice(start, end), tail: line.slice(end) }
}

/** Where the first `length` characters of `fold(body)` end in `body`. Nothing if that is inside a piece. */
export function offsetIn(body: string, length: number): number | undefined {
  let folded = 0
  for (const { 0: piece, index } of body.matchAll(PIECE)) {
    if (folded >= length) return folded === length ? index : undefined
    folded += fold(piece).length
  }
  return folded === length ? body.length : undefined
}

/** A text with LF line ends, folded once for many searches. */
export class FoldedText {
  readonly #lines: string[]
  readonly #folded: string

  constructor(text: string) {
    this.#lines = text.split('\n')
    this.#folded = foldLines(this.#lines)
  }

  /** The first `most` places that look like `part`. Overlapping ones count too. */
  find(part: string, most: number): Span[] {
    const typed = part.split('\n')
    const wanted = foldLines(typed)
    if (wanted.trim() === '') return []
    const [starts, ends] = [this.#cursor(), this.#cursor()]
    const spans: Span[] = []
    let at = this.#folded.indexOf(wanted)
    for (; at >= 0 && spans.length < most; at = this.#folded.indexOf(wanted, at + 1)) {
      const start = startIn(starts(at), partsOf(typed[0] ?? ''))
      const end = endIn(ends(at + wanted.length), partsOf(typed.at(-1) ?? ''))
      if (start !== undefined && end !== undefined) spans.push({ start, end })
    }
    return spans
  }

  /** Maps rising positions in the folded text to their lines. */
  #cursor(): (position: number) => Place {
    let [index, lineStart, foldedStart] = [0, 0, 0]
    return (position) => {
      let next = this.#folded.indexOf('\n', foldedStart)
      for (; next >= 0 && next < position; next = this.#folded.indexOf('\n', foldedStart)) {
        lineStart += (this.#lines[index++] ?? '').length + 1
        foldedStart = next + 1
      }
      const line = this.#lines[index] ?? ''
      const { indent, body } = partsOf(line)
      const offset = offsetIn(body, position - foldedStart)
      return { line, lineStart, column: offset === undefined ? undefined : indent.length + offset }
    }
  }
}

interface Place {
  line: string
  lineStart: number
  column: number | undefined
}

function foldLines(lines: string[]): string {
  return lines.map((line) => fold(partsOf(line).body)).join('\n')
}

/** Blanks that old_text starts with take in the file's, and need some there unless the line starts. */
function startIn({ line, lineStart, column }: Place, typed: LineParts): number | undefined {
  if (column === undefined) return undefined
  if (typed.body === '' && typed.indent === '') return lineStart + line.length
  if (typed.body === '' || typed.indent === '') return lineStart + column
  let start = column
  while (start > 0 && IS_BLANK.test(line.charAt(start - 1))) start--
  return start < column || start === 0 ? lineStart + start : undefined
}

/** Likewise for the blanks that it ends with. */
function endIn({ line, lineStart, column }: Place, typed: LineParts): number | undefined {
  if (column === undefined) return undefined
  if (typed.body === '') return typed.indent === '' ? lineStart : lineStart + column
  if (typed.tail === '') return lineStart + column
  let end = column
  while (end < line.length && IS_BLANK.test(line.charAt(end))) end++
  return end > column || end === line.length ? lineStart + end : undefined
}
