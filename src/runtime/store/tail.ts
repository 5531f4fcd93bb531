import { closeSync, fstatSync, openSync, readSync } from 'node:fs'
import * as z from 'zod'
import { messageOf, Refusal } from '../contract/errors.ts'
import { event, type Logged } from '../contract/events.ts'
import { parseJson } from '../util/lines.ts'
import { DamagedLog } from './format.ts'

const stamp = z.object({ seq: z.int(), at: z.number() })

/** Whole lines: about `bytes` of them, and more where the first is longer. */
function linesAt(fd: number, offset: number, bytes: number): { lines: Buffer; more: boolean } {
  const left = fstatSync(fd).size - offset
  if (left < 0) throw new Refusal('INVALID_ARGUMENT', 'That offset is past the end of the log. Read again from 0.')
  const buffer = Buffer.allocUnsafe(Math.min(left, bytes))
  const read = buffer.subarray(0, readSync(fd, buffer, { position: offset }))
  const lines = read.subarray(0, read.lastIndexOf('\n') + 1)
  const more = bytes < left
  return more && lines.length === 0 ? linesAt(fd, offset, bytes * 2) : { lines, more }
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
  let fd: number | undefined
  try {
    fd = openSync(path, 'r')
    const { lines, more } = linesAt(fd, offset, bytes)
    const events = lines.toString().split('\n').filter(Boolean).flatMap(eventsIn)
    return { events, offset: offset + lines.length, more }
  } catch (error) {
    if (error instanceof Refusal) throw error
    throw new DamagedLog('unavailable', `${path} could not be read (${messageOf(error)})`)
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}
