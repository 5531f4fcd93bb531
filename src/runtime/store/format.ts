import { basename } from 'node:path'
import * as z from 'zod'
import type { Damage } from '../contract/api.ts'
import { DESCRIPTOR_VERSION, type Event, event, FORMAT, type Logged } from '../contract/events.ts'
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

/** `length` is where the events end: what follows is a torn last line, which nobody acknowledged. */
export function decode(bytes: Buffer, path: string): { events: Logged[]; length: number } {
  const events: Logged[] = []
  const corrupt = (): DamagedLog => new DamagedLog('corrupt', `${path} is damaged at line ${events.length + 1}`, events)
  let length = 0
  while (length < bytes.length) {
    const lineBreak = bytes.indexOf('\n', length)
    const end = lineBreak === -1 ? bytes.length : lineBreak + 1
    const value = parseJson(bytes.toString('utf8', length, end))
    if (value === undefined && lineBreak === -1) break
    const parsed = event.safeParse(value)
    const stamped = stamp.safeParse(value).data
    const isInSequence = stamped?.seq === events.length
    if (
      parsed.error &&
      (newerVersion.safeParse(value).success || (isInSequence && hasUnknownWord(value, parsed.error)))
    ) {
      throw new DamagedLog('unsupported', `${path} was written by a newer release of subagent-mcp`, events)
    }
    if (!parsed.success || !isInSequence) throw corrupt()
    if (events.length < OPENING.length && parsed.data.type !== OPENING[events.length]) throw corrupt()
    if (parsed.data.type === 'header' && basename(path) !== `${parsed.data.id}.jsonl`) {
      throw new DamagedLog('corrupt', `${path} holds the session of another agent`)
    }
    events.push(Object.assign(parsed.data, stamped))
    length = end
  }
  if (events.length <= OPENING.length) throw corrupt()
  return { events, length }
}
