// Carries an edit over to text that only looks like old_text. What the edit leaves alone keeps the file's characters.

import { fold } from './look-alikes.ts'
import { type LineParts, offsetIn, partsOf, piecesOf } from './near-match.ts'

/** One line of old_text, as the model typed it and as the file has it. */
interface OldLine {
  typed: LineParts
  actual: LineParts
}

const TAB_WIDTHS = [4, 2, 8, 3]

/** What `actual` becomes when `from` is changed to `to`. Nothing if that would take a guess. */
export function respell(actual: string, from: string, to: string): string | undefined {
  const actualLines = actual.split('\n')
  const old = from
    .split('\n')
    .map((line, index) => ({ typed: partsOf(line), actual: partsOf(actualLines[index] ?? '') }))
  const reindent = indentRule(old)
  if (!reindent) return undefined

  const lines = to.split('\n').map(partsOf)
  const unused = new Set(old)
  const take = (line: OldLine | undefined): OldLine | undefined => (line && unused.delete(line) ? line : undefined)
  const kept = lines.map((line) => take([...unused].find(({ typed }) => whole(typed) === whole(line))))
  const lookAlikes = [...unused].flatMap(({ typed, actual: { body } }) =>
    piecesOf(body).filter((piece) => fold(piece) !== '' && !typed.body.includes(piece)),
  )

  const newWords: string[] = []
  const respelled = lines.map((line, index) => {
    const same = kept[index]
    if (same) return whole(same.actual)
    const source = line.body === '' ? undefined : take(closest(unused, line.body))
    const [start, middle, end] = source ? splice(source, line.body) : ['', line.body, '']
    newWords.push(middle)
    const tail = source?.typed.tail === line.tail ? source.actual.tail : line.tail
    return reindent(line.indent) + start + middle + end + tail
  })
  // Where the changed lines have a curly quote, say, a straight one among the new words could mean either.
  const written = newWords.join('\n')
  const isUnclear = lookAlikes.some((piece) => fold(written.replaceAll(piece, '')).includes(fold(piece)))
  return isUnclear ? undefined : respelled.join('\n')
}

function whole({ indent, body, tail }: LineParts): string {
  return indent + body + tail
}

/** The exchange of tabs and spaces that explains the indentation of every line. */
function indentRule(old: OldLine[]): ((indent: string) => string) | undefined {
  const rules = [
    (indent: string) => indent,
    ...TAB_WIDTHS.flatMap((width) => [
      (indent: string) => indent.replaceAll(' '.repeat(width), '\t'),
      (indent: string) => indent.replaceAll('\t', ' '.repeat(width)),
    ]),
  ]
  const filled = old.filter(({ typed }) => typed.body !== '')
  return rules.find((rule) => filled.every(({ typed, actual }) => rule(typed.indent) === actual.indent))
}

/** The line that `body` was most likely made from. */
function closest(lines: Iterable<OldLine>, body: string): OldLine | undefined {
  let best: { line?: OldLine; shared: number } = { shared: 0 }
  for (const line of lines) {
    const shared = sharedEnds(line.typed.body, body).join('').length
    if (shared > best.shared) best = { line, shared }
  }
  return best.line
}

/** The start and the end that two texts have in common. They do not overlap. */
function sharedEnds(before: string, after: string): [start: string, end: string] {
  const [a, b] = [piecesOf(before), piecesOf(after)]
  const most = Math.min(a.length, b.length)
  let [start, end] = [0, 0]
  while (start < most && a[start] === b[start]) start++
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++
  return [a.slice(0, start).join(''), a.slice(a.length - end).join('')]
}

/** The file's own start and end of a line, around the words that changed. */
function splice({ typed, actual }: OldLine, body: string): [start: string, middle: string, end: string] {
  const [start, end] = sharedEnds(typed.body, body)
  const from = offsetIn(actual.body, fold(start).length)
  const to = offsetIn(actual.body, fold(typed.body).length - fold(end).length)
  if (from === undefined || to === undefined) return ['', body, '']
  return [actual.body.slice(0, from), body.slice(start.length, body.length - end.length), actual.body.slice(to)]
}
