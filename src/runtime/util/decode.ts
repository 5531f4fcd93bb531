import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'

/** A file that a person saved: UTF-8, or what its byte-order mark says. */
export function decode(bytes: Uint8Array): string {
  return legacyHookDecode(bytes)
}

/** The first line, counted from 1, that `decode` could not read as text. */
export function brokenLineOf(bytes: Buffer): number | undefined {
  const hasOwnMark = bytes.includes('\ufffd') || bytes.includes('\ufffd', 0, 'utf16le')
  const isBroken = (line: string): boolean => line.includes('\0') || (!hasOwnMark && line.includes('\ufffd'))
  return (
    decode(bytes)
      .split(/\r\n?|\n/)
      .findIndex(isBroken) + 1 || undefined
  )
}
