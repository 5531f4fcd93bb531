// How a text file is stored: its encoding, its byte-order mark and its line ends.

import { isUtf8 } from 'node:buffer'
import type { FileHandle } from 'node:fs/promises'
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js'
import { decode } from '../../../runtime/util/decode.ts'

export const MAX_EDIT_BYTES = 10 * 1024 * 1024

/** Follows the words "a binary file". */
export const BINARY = ', or text in UTF-32 or in UTF-16 with no byte-order mark'

export interface TextFile {
  /** Without its byte-order mark. Where the encoding is unknown, each byte outside ASCII is a lone surrogate. */
  text: string
  encoding: 'UTF-8' | 'UTF-8 with a byte-order mark' | 'UTF-16' | 'unknown'
  /** Gives back the same bytes for the same text, even if they are not valid. */
  toBytes(text: string): Buffer
}

export async function startOf(file: FileHandle, length = 64 * 1024): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, 0)
  return buffer.subarray(0, bytesRead)
}

export function isBinary(bytes: Buffer): boolean {
  return decode(bytes).includes('\0')
}

export function textFileOf(bytes: Buffer): TextFile {
  const marked = getBOMEncoding(bytes)
  if ((marked === 'utf-16le' || marked === 'utf-16be') && bytes.length % 2 === 0) {
    const ordered = (buffer: Buffer): Buffer => (marked === 'utf-16be' ? Buffer.from(buffer).swap16() : buffer)
    return {
      text: ordered(bytes).toString('utf16le', 2),
      encoding: 'UTF-16',
      toBytes: (text) => ordered(Buffer.from(`\ufeff${text}`, 'utf16le')),
    }
  }
  if (!isUtf8(bytes)) {
    return {
      text: bytes.toString('latin1').replace(/\P{ASCII}/gu, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0))),
      encoding: 'unknown',
      // This keeps the low byte of each unit.
      toBytes: (text) => Buffer.from(text, 'latin1'),
    }
  }
  const mark = marked ? '\ufeff' : ''
  return {
    text: bytes.toString().slice(mark.length),
    encoding: marked ? 'UTF-8 with a byte-order mark' : 'UTF-8',
    toBytes: (text) => Buffer.from(mark + text),
  }
}

export function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n')
}

/**
 * Gives `text`, which has LF, the line ends of the `old` text that it replaces. Where those are mixed, a line that was
 * there before keeps its own. A new line gets `lineEnd`.
 */
export function withLineEnds(text: string, old: string, lineEnd: string): string {
  const other = lineEnd === '\n' ? /\r\n/ : /(?<!\r)\n/
  if (!other.test(old)) return text.replaceAll('\n', lineEnd)
  const oldEnds = old.match(/\r?\n/g) ?? []
  const endsByLine = new Map<string, string[]>()
  for (const [index, line] of [...old.split(/\r?\n/).slice(0, -1).entries()].toReversed()) {
    const ends = endsByLine.get(line) ?? []
    ends.push(oldEnds[index] ?? lineEnd)
    endsByLine.set(line, ends)
  }
  const lines = text.split('\n')
  const last = lines.pop() ?? ''
  // With as many lines as before, each is taken for the one that stood in its place.
  const ends = lines.length === oldEnds.length ? oldEnds : lines.map((line) => endsByLine.get(line)?.pop())
  return lines.map((line, index) => line + (ends[index] ?? lineEnd)).join('') + last
}
