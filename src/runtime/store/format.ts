import { basename } from 'node:path'
import * as z from 'zod'
import type { Damage } from '../contract/api.ts'
import { messageOf, Refusal } from '../contract/errors.ts'
import { DESCRIPTOR_VERSION, type Event, event, FORMAT, type Logged } from '../contract/events.ts'
import { fixFor } from '../contract/system-errors.ts'
import { isShortage } from '../util/errno.ts'
import { parseJson } from '../util/lines.ts'

/** A log that cannot be used. `readable` holds its events up to the damage. */
export class DamagedLog extends Error {
  constructor(
    readonly damage: Damage,
    message: string,
    readonly readable: readonly Logged[] = [],
  ) {
    super(message)
  }
}

/** A shortage passes, and so is no damage. */
export function unreadable(path: string, error: unknown): Error {
  const what = `${path} could not be read (${messageOf(error)})`
  if (!isShortage(error)) return new DamagedLog('unavailable', what)
  return Object.assign(new Refusal('UNAVAILABLE', `${what}. ${fixFor(error)}`), { cause: error })
}

const stamp = z.object({ seq: z.int(), at: z.number() })
const newerVersion = z.union([
  z.object({ type: z.literal('header'), format: z.number().gt(FORMAT) }),
  z.object({ type: z.literal('descriptor'), version: z.number().gt(DESCRIPTOR_VERSION) }),
])
/** A garbled byte seldom leaves one of these. */
const WORD = /^[a-z][\w./:-]*$/i
const OPENING: readonly Event['type'][] = ['header', 'descriptor', 'rights']

/** Whether it fails for a word that this release does not know: a type of event or of part, a stop reason, a mode. */
function hasUnknownWord(value: unknown, { issues }: z.ZodError): boolean {
  return issues.some(({ code, path }) => {
    const given = path.reduce((inner: unknown, key) => Object(inner)[key], value)
    return (code === 'invalid_union' || code === 'invalid_value') && typeof given === 'string' && WORD.test(given)
  })
}

export function stampEvents(events: readonly Event[], firstSeq: number, at: number): Logged[] {
  return events.map((each, index) => ({ ...each, seq: firstSeq + index, at }))
}

export function encode(events: readonly Logged[]): Buffer {
  return Buffer.from(events.map((each) => `${JSON.stringify(each)}\n`).join(''))
}

function damagedAt(seq: number, path: string, readable?: Logged[]): DamagedLog {
  return new DamagedLog('corrupt', `${path} is damaged at line ${seq + 1}`, readable)
}

/** Whether a log of so many events has those that a session opens with. */
export function isOpened(count: number): boolean {
  return count >= OPENING.length
}

/** A log is created with its opening and a message, so one that has no more was cut short. */
export function checkWhole(count: number, path: string, readable?: Logged[]): void {
  if (count <= OPENING.length) throw damagedAt(count, path, readable)
}

/** `length` is where the events end: what follows is a torn last line, which nobody acknowledged. */
export function decode(bytes: Buffer, path: string): { events: Logged[]; length: number } {
  const decoded = decodePart(bytes, path, 0)
  checkWhole(decoded.events.length, path, decoded.events)
  return decoded
}

/** The same for the lines from the event `firstSeq` on. */
export function decodePart(bytes: Buffer, path: string, firstSeq: number): { events: Logged[]; length: number } {
  const events: Logged[] = []
  let length = 0
  while (length < bytes.length) {
    const lineBreak = bytes.indexOf('\n', length)
    const end = lineBreak === -1 ? bytes.length : lineBreak + 1
    const value = parseJson(bytes.toString('utf8', length, end))
    if (value === undefined && lineBreak === -1) break
    const parsed = event.safeParse(value)
    const stamped = stamp.safeParse(value).data
    const seq = firstSeq + events.length
    const isInSequence = stamped?.seq === seq
    if (
      parsed.error &&
      (newerVersion.safeParse(value).success || (isInSequence && hasUnknownWord(value, parsed.error)))
    ) {
      throw new DamagedLog('unsupported', `${path} was written by a newer release of subagent-mcp`, events)
    }
    if (!parsed.success || !isInSequence) throw damagedAt(seq, path, events)
    if (!isOpened(seq) && parsed.data.type !== OPENING[seq]) throw damagedAt(seq, path, events)
    if (parsed.data.type === 'header' && basename(path) !== `${parsed.data.id}.jsonl`) {
      throw new DamagedLog('corrupt', `${path} holds the session of another agent`)
    }
    events.push(Object.assign(parsed.data, stamped))
    length = end
  }
  return { events, length }
}
