// Estimates the tokens of a text, and shortens texts to fit a budget.

import { largest } from './text.ts'

export const BYTES_PER_TOKEN = 4

export const bytesOf = (text: string): number => Buffer.byteLength(text)

/** An estimate from bytes rather than characters: writing systems that need more bytes also need more tokens. */
export const tokensOf = (text: string): number => Math.ceil(bytesOf(text) / BYTES_PER_TOKEN)

const marker = (bytes: number): string => `[… ${bytes} bytes cut to fit …]`

/**
 * Cuts the middle out of `text` to leave at most `bytes` of UTF-8, or only the marker if even that does not fit. Both
 * ends stay, since requests and conclusions are usually there.
 */
export function clip(text: string, bytes: number): string {
  if (bytesOf(text) <= bytes) return text
  const whole = Buffer.from(text)
  const each = Math.max(0, Math.floor((bytes - bytesOf(marker(whole.length))) / 2))
  const start = whole.toString('utf8', 0, each).replace(/\ufffd$/, '')
  const end = whole.toString('utf8', whole.length - each).replace(/^\ufffd{1,3}/, '')
  return start + marker(whole.length - bytesOf(start) - bytesOf(end)) + end
}

/** The size to which the longest of `sizes` must be cut for all of them to fit in `room`. */
export function fairShare(sizes: readonly number[], room: number): number {
  return largest(0, Math.floor(room), (share) => sizes.reduce((sum, size) => sum + Math.min(size, share), 0) <= room)
}
