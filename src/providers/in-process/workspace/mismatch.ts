// Tells a model why its old_text does not match, and what the file has instead.

import { ellipsize, largest, listed } from '../../../runtime/util/text.ts'
import { spelled } from './look-alikes.ts'
import { FoldedText, type Span } from './near-match.ts'

/** As read_file, grep and other programs' tools print one. */
const LINE_NUMBER = /^ *\d+(?:[\t:→|]|$)/gm

export function whyNoMatch(text: string, folded: FoldedText, { from, to }: { from: string; to: string }): string {
  const unnumbered = from.replace(LINE_NUMBER, '')
  if (unnumbered !== from && folded.find(unnumbered, 1).length > 0)
    return 'old_text has line numbers, which are not part of the file. Leave them out of old_text and new_text.'

  if (from.includes('\n') && text.includes('\r') && !text.includes('\n'))
    return "The file's lines end in a lone CR. Write \\r for each line end in old_text and new_text."

  // Lower case can change a text's length, so the place is known by its line.
  const lower = text.toLowerCase()
  const [otherCase] = new FoldedText(lower).find(from.toLowerCase(), 1)
  if (otherCase) {
    const found = linesAt(text, lineOf(lower, otherCase.start), from.split('\n').length)
    return `old_text differs from the file in letter case. ${found}`
  }

  const lines = from.split('\n')
  const firstLines = (count: number): Span[] => folded.find(lines.slice(0, count).join('\n'), 2)
  const count = largest(0, lines.length - 1, (each) => firstLines(each).length > 0)
  const [start, another] = firstLines(count)
  const there = to.trim().length > 20 && text.includes(to) ? ' It has new_text already.' : ''
  if (!start || another) return `old_text is not in the file.${there} Read it again and copy the text exactly.`
  const found = linesAt(text, lineOf(text, start.end) + 1, lines.length - count)
  return `old_text is not in the file: it differs from its own line ${count + 1} on.${there} ${found}`
}

export function whyUnclear(text: string, { start, end }: Span): string {
  const differs = 'old_text differs from the file in indentation, blanks or look-alike characters'
  return `${differs}, so nothing was changed. At line ${lineOf(text, start)} the file has, in JSON: ${shown(text.slice(start, end))}`
}

export function linesOf(text: string, spans: Span[]): string {
  const numbers = spans.slice(0, 5).map(({ start }) => String(lineOf(text, start)))
  return listed([...new Set(numbers)]) + (spans.length > numbers.length ? ' and on' : '')
}

function lineOf(text: string, position: number): number {
  return text.slice(0, position).split('\n').length
}

function linesAt(text: string, line: number, count: number): string {
  const lines = text.split('\n').slice(line - 1, line - 1 + count)
  if (lines.length === 0) return 'The file ends there.'
  return `From line ${line} the file has, in JSON: ${shown(lines.join('\n'))}`
}

/** The way through bytes turns those that are not UTF-8 into U+FFFD. */
function shown(text: string): string {
  return spelled(Buffer.from(ellipsize(text, 1500)).toString())
}
