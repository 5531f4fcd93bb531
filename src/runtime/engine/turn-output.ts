// Bounds what a driver streams and records in one turn, so that one which never stops fills neither memory nor the log.

import type { Fact, Part } from '../contract/events.ts'
import {
  inMb,
  KEPT_CHARS,
  MAX_RECORD_CHARS,
  MAX_RESPONSE_BYTES,
  MB,
  OVERRUN_FIX,
  PART_BYTES,
} from '../contract/response-limits.ts'
import { head } from '../util/text.ts'

const MAX_TURN_CHARS = 32 * MB
/** After a limit, a driver still records how its open calls ended. */
const CLOSING_CHARS = MB
const MOST_CUT_PARTS = 20

const TOO_LONG = `a response of over ${inMb(MAX_RESPONSE_BYTES)}`

function cut(text: string, chars: number): string {
  return text.length > chars ? `${head(text, chars)}\n[… ${text.length - chars} more characters were not kept]` : text
}

/** Files have a limit of their own. */
function sizeOf(fact: Fact): number {
  if (fact.type === 'assistant') return fact.parts.reduce((sum, part) => sum + sizeOfPart(part), PART_BYTES)
  if (fact.type === 'compacted') return PART_BYTES + fact.summary.length
  return PART_BYTES + ('text' in fact ? fact.text.length : JSON.stringify(fact).length)
}

function sizeOfPart(part: Part): number {
  const chars = part.type === 'tool-call' ? part.name.length + part.input.length : part.text.length
  return PART_BYTES + chars + (part.metadata ? JSON.stringify(part.metadata).length : 0)
}

function cutPart(part: Part): Part {
  if (part.type !== 'tool-call') return { type: part.type, text: cut(part.text, KEPT_CHARS) }
  return { type: part.type, id: part.id, name: part.name, input: part.input.length > KEPT_CHARS ? '{}' : part.input }
}

export class TurnOutput {
  /** The text since the last steer, for a driver that records none. */
  streamed = ''
  /** Of the response that is under way. */
  private streamedChars = 0
  private recordedChars = 0
  private isOver = false

  constructor(private readonly stop: (diagnostic: string) => void) {}

  stream(text: string): void {
    if (this.isOver) return
    this.streamedChars += text.length
    if (this.streamed.length < MAX_RESPONSE_BYTES) this.streamed += text
    if (this.streamedChars > MAX_RESPONSE_BYTES) this.exceed(TOO_LONG)
  }

  /** A driver whose requests we schedule may record as much in each step as another program in a turn. */
  stepped(isExternal: boolean): void {
    this.streamedChars = 0
    if (!isExternal && !this.isOver) this.recordedChars = 0
  }

  /** What to log of `fact`, if anything. */
  admit(fact: Fact): Fact | undefined {
    if (fact.type === 'assistant') this.streamedChars = 0
    // A long result is not the model's doing, and the program has dealt with it in its own way.
    const kept = fact.type === 'tool-result' ? { ...fact, text: cut(fact.text, MAX_RESPONSE_BYTES) } : fact
    const size = sizeOf(kept)
    if (size > MAX_RECORD_CHARS) this.exceed(TOO_LONG)
    if (this.recordedChars + size > MAX_TURN_CHARS) this.exceed(`over ${inMb(MAX_TURN_CHARS)} to log`)
    if (!this.isOver) {
      this.recordedChars += size
      return kept
    }
    const short = this.shortened(kept)
    const shortSize = sizeOf(short)
    if (this.recordedChars + shortSize > CLOSING_CHARS) return undefined
    this.recordedChars += shortSize
    return short
  }

  /** The turn's output, as far as it is kept. */
  ending(output: string): string {
    return cut(output, this.isOver ? KEPT_CHARS : MAX_RESPONSE_BYTES)
  }

  private shortened(fact: Fact): Fact {
    if (fact.type === 'assistant') return { ...fact, parts: fact.parts.slice(0, MOST_CUT_PARTS).map(cutPart) }
    return 'text' in fact ? { ...fact, text: cut(fact.text, KEPT_CHARS) } : fact
  }

  private exceed(what: string): void {
    if (this.isOver) return
    this.isOver = true
    this.recordedChars = 0
    this.stop(`Its provider sent ${what}, which is the limit. ${OVERRUN_FIX}`)
  }
}
