// How much a model, a driver or another program may send. What never ends must cost only its own turn.

import { getHeapStatistics } from 'node:v8'
import { MAX_TEXT_BYTES } from './input-limits.ts'

export const MB = 1024 * 1024

/** The text, reasoning and tool calls of one response: about a million tokens. */
export const MAX_RESPONSE_BYTES = MAX_TEXT_BYTES
/** One entry of the log, which may hold a response's reasoning twice. */
export const MAX_RECORD_CHARS = 2 * MAX_RESPONSE_BYTES
/** What each block or call counts for besides its text, so that empty ones add up too. */
export const PART_BYTES = 256
/** What is kept of a response that went over. More would fill the context of the next turn. */
export const KEPT_CHARS = 16_000

export const OVERRUN_FIX = 'Its work so far is kept: send a message to go on, or use another model.'

export const inMb = (bytes: number): string => `${Math.floor(bytes / MB)} MB`

/** The limit on one message of another program. Reading one takes several times its size, so a small heap lowers it. */
export function messageLimit(usualMb: number): number {
  return Math.min(usualMb, Math.floor(getHeapStatistics().heap_size_limit / 16 / MB)) * MB
}
