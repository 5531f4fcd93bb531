import type { Readable } from 'node:stream'
import { spellOut } from './text.ts'

/**
 * Calls back with each line of JSON-lines input. `readline` will not do: it has no limit, and from Node 24
 * it also splits at U+2028, which JSON leaves bare. A line over `maxChars()` is skipped and reported once.
 */
export function onLines(
  stream: Readable,
  { maxChars, line, tooLong }: { maxChars: () => number; line: (text: string) => void; tooLong: () => void },
): void {
  let partial: string | undefined = ''
  stream.setEncoding('utf8').on('data', (chunk: string) => {
    for (const [index, piece] of chunk.split('\n').entries()) {
      if (index > 0) {
        if (partial?.trim()) line(partial)
        partial = ''
      }
      if (partial === undefined) continue
      partial += piece
      if (partial.length <= maxChars()) continue
      partial = undefined
      tooLong()
    }
  })
}

/** For another program, whose reader may split at any of Unicode's line breaks. */
export function jsonLine(message: object): string {
  return `${spellOut(JSON.stringify(message), /[\x85\u2028\u2029]/g)}\n`
}

/** Undefined for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
