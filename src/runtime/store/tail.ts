import { closeSync, fstatSync, openSync, readSync, type Stats, statSync } from 'node:fs'
import * as z from 'zod'
import { Refusal } from '../contract/errors.ts'
import { event, type Logged } from '../contract/events.ts'
import { parseJson } from '../util/lines.ts'
import { withSpare } from '../util/shortage.ts'
import { unreadable } from './format.ts'

const FIRST_LOOK_BYTES = 64 * 1024
const LAST_LOOK_BYTES = 4 * 1024 * 1024

const stamp = z.object({ seq: z.int(), at: z.number() })

/** `lines` is `read` up to its last line break. */
interface Lines {
  read: Buffer
  lines: Buffer
  more: boolean
}

export function statOf(path: string): Stats {
  try {
    return statSync(path)
  } catch (error) {
    throw unreadable(path, error)
  }
}

function linesAt(fd: number, offset: number, bytes: number): Lines {
  const left = fstatSync(fd).size - offset
  if (left < 0) throw new Refusal('INVALID_ARGUMENT', 'That offset is past the end of the log. Read again from 0.')
  const buffer = Buffer.allocUnsafe(Math.min(left, bytes))
  const read = buffer.subarray(0, readSync(fd, buffer, { position: offset }))
  const lines = read.subarray(0, read.lastIndexOf('\n') + 1)
  const more = bytes < left
  return more && lines.length === 0 ? linesAt(fd, offset, bytes * 2) : { read, lines, more }
}

/** About `bytes` from `offset`, and more where the first line is longer. */
export function readLines(path: string, offset: number, bytes: number): Lines {
  let fd: number | undefined
  try {
    fd = withSpare(() => openSync(path, 'r'))
    return linesAt(fd, offset, bytes)
  } catch (error) {
    throw error instanceof Refusal ? error : unreadable(path, error)
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

function eventsIn(line: string): Logged[] {
  const value = parseJson(line)
  const [parsed, stamped] = [event.safeParse(value).data, stamp.safeParse(value).data]
  return parsed && stamped ? [{ ...parsed, ...stamped }] : []
}

/**
 * The next events of a log from a byte offset, for those who only watch: it skips a line that it cannot read.
 * A log only grows, so the returned offset is where to go on.
 */
export function tail(path: string, offset: number, bytes: number): { events: Logged[]; offset: number; more: boolean } {
  const { lines, more } = readLines(path, offset, bytes)
  const events = lines.toString().split('\n').filter(Boolean).flatMap(eventsIn)
  return { events, offset: offset + lines.length, more }
}

/** The end of a log, read further back until it is enough, but no more than a few megabytes. */
export function lastEvents(path: string, isEnough: (events: Logged[]) => boolean): Logged[] {
  const { size } = statOf(path)
  for (let bytes = FIRST_LOOK_BYTES; ; bytes *= 4) {
    const { events } = tail(path, Math.max(0, size - bytes), bytes)
    if (bytes >= Math.min(size, LAST_LOOK_BYTES) || isEnough(events)) return events
  }
}
