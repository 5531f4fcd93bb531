// The text replacement behind edit_file, which preserves a file's encoding and line ends.

import { isAscii, isUtf8 } from 'node:buffer'
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js'

export const MAX_EDIT_BYTES = 10 * 1024 * 1024
const MAX_MATCHES = 100_000

interface Edit {
  from: string
  to: string
  all: boolean
}

/** A file as a string of its code units. This converts back to the same bytes, even if they are not valid text. */
interface CodeUnits {
  text: string
  /** Converts the model's text to the file's code units. */
  encode(text: string): string
  toBytes(units: string): Buffer
}

/** Changes no byte outside the matches. LF and CRLF match each other. */
export function replaceText(bytes: Buffer, edit: Edit): { bytes: Buffer; count: number } {
  const units = unitsOf(bytes)
  const { text } = units
  if (text.includes('\0')) throw new Error('That is a binary file. Only text can be edited.')
  const from = withLf(units.encode(edit.from))
  const to = withLf(units.encode(edit.to))
  if (from === to) throw new Error('old_text and new_text are the same. Put the changed text in new_text.')

  const normalized = withLf(text)
  const starts = matchesIn(normalized, from, edit.all)
  if (starts.length === 0) {
    throw new Error('old_text is not in the file. Read it again and copy the text exactly, without line numbers.')
  }
  if (starts.length > 1 && !edit.all) {
    throw new Error(`old_text matches in ${starts.length} places. Add the lines around it, or set replace_all.`)
  }
  if (normalized.length + starts.length * (to.length - from.length) > MAX_EDIT_BYTES) {
    throw new Error('The edit would take the file over 10 MB. Make a smaller one.')
  }

  const positionOf = positionsIn(text)
  const toCrlf = to.replaceAll('\n', '\r\n')
  const lastBreak = text.lastIndexOf('\n')
  let lineBreak = -1
  let copiedUpTo = 0
  let edited = ''
  for (const normalizedStart of starts) {
    const start = positionOf(normalizedStart)
    // Inserted lines get the same line end as the line that they go into.
    if (lineBreak < start) lineBreak = start > lastBreak ? lastBreak : text.indexOf('\n', start)
    edited += text.slice(copiedUpTo, start) + (text[lineBreak - 1] === '\r' ? toCrlf : to)
    copiedUpTo = positionOf(normalizedStart + from.length)
  }
  return { bytes: units.toBytes(edited + text.slice(copiedUpTo)), count: starts.length }
}

function unitsOf(bytes: Buffer): CodeUnits {
  const encoding = getBOMEncoding(bytes)
  if (encoding === 'utf-16le' || encoding === 'utf-16be') {
    if (bytes.length % 2 !== 0) throw new Error('That file is damaged UTF-16. Replace it with write_file.')
    const ordered = (buffer: Buffer): Buffer => (encoding === 'utf-16be' ? Buffer.from(buffer).swap16() : buffer)
    return {
      text: ordered(bytes).toString('utf16le'),
      encode: (text) => text,
      toBytes: (units) => ordered(Buffer.from(units, 'utf16le')),
    }
  }
  return {
    text: bytes.toString('latin1'),
    encode(text) {
      const encoded = Buffer.from(text)
      if (isAscii(encoded) || isUtf8(bytes)) return encoded.toString('latin1')
      throw new Error('The file is not UTF-8 and its encoding is unknown. Use only ASCII in old_text and new_text.')
    },
    toBytes: (units) => Buffer.from(units, 'latin1'),
  }
}

function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n')
}

/**
 * The positions of `part`. Unless `all` is set, overlapping matches count too, since they also make an edit ambiguous.
 */
function matchesIn(text: string, part: string, all: boolean): number[] {
  const starts: number[] = []
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + (all ? part.length : 1))) {
    if (starts.push(at) > MAX_MATCHES) throw new Error('old_text matches in over 100,000 places. Make it longer.')
  }
  return starts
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
