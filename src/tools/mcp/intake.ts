// Takes in one JSON message piece by piece, and knows that it is too large before any of it is on the heap.
import { isAscii, isUtf8, transcode } from 'node:buffer'
import * as z from 'zod'
import { parseJson } from '../../runtime/util/lines.ts'

const MB = 1024 * 1024
/** Room for a 4 MB prompt and a 4 MB persona with every character escaped. */
export const MAX_MESSAGE_BYTES = 64 * MB
/** With each escape counted as one byte. Above every input limit, so that the tool can say which one a call broke. */
const MAX_CONTENT_BYTES = 16 * MB
/** A value of two bytes takes fifty on the heap. */
const MAX_VALUES = 250_000
const MAX_FIELD_BYTES = 1024

const FIX = 'A text may have 4 MB: put the bulk in a file, and name that file instead.'
export const TOO_MANY_BYTES = `LIMIT_EXCEEDED: The message is over 64 MB. ${FIX}`

const [QUOTE, BACKSLASH, COMMA, COLON, LETTER_U, SPACE] = Buffer.from('"\\,:u ')
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('{}[]')

const requestId = z.union([z.string(), z.int()])

function endOfPlainText(chunk: Buffer, from: number): number {
  let at = from
  while (at < chunk.length && chunk[at] !== QUOTE && chunk[at] !== BACKSLASH) at++
  return at
}

export class Intake {
  /** Why it is refused. From then on nothing is kept, and it is read only for its id. */
  refusal?: string
  private chunks: Buffer[] = []
  private bytes = 0
  private escapeBytes = 0
  private values = 0
  private depth = 0
  private inString = false
  private isEscaped = false
  /** False once the message is seen to be no object, or that object has ended. */
  private isOpen = true
  /** The outermost object's current key or value, as far as it is short. */
  private field: number[] = []
  private key: unknown
  private id?: string | number
  private hasMethod = false

  /** Undefined for a response or a notification, which get no answer. */
  get requestId(): string | number | undefined {
    return this.hasMethod ? this.id : undefined
  }

  /** The SDK's clients send the id last. */
  get mayStillNameId(): boolean {
    return this.isOpen && this.depth > 0 && this.requestId === undefined
  }

  push(chunk: Buffer): void {
    if (this.refusal !== undefined && !this.mayStillNameId) return
    this.scan(chunk)
    this.bytes += chunk.length
    this.refusal ??= this.excess()
    if (this.refusal === undefined) this.chunks.push(chunk)
    else this.chunks = []
  }

  /** Gives up what it has kept. */
  take(): string {
    const bytes = Buffer.concat(this.chunks.splice(0))
    // Node keeps a long string outside the heap only if it is given in one of these two encodings.
    if (isAscii(bytes)) return bytes.toString('latin1')
    return isUtf8(bytes) ? transcode(bytes, 'utf8', 'utf16le').toString('utf16le') : bytes.toString()
  }

  private excess(): string | undefined {
    if (this.bytes - this.escapeBytes > MAX_CONTENT_BYTES) return `LIMIT_EXCEEDED: The message holds over 16 MB. ${FIX}`
    if (this.values > MAX_VALUES) return `LIMIT_EXCEEDED: The message holds over 250,000 values. ${FIX}`
    return this.bytes > MAX_MESSAGE_BYTES ? TOO_MANY_BYTES : undefined
  }

  private scan(chunk: Buffer): void {
    for (let at = 0; at < chunk.length && this.isOpen; at++) {
      const isKept = this.depth === 1 && this.field.length < MAX_FIELD_BYTES
      if (this.inString && !this.isEscaped && !isKept) at = endOfPlainText(chunk, at)
      const byte = chunk[at]
      if (byte === undefined) return
      if (isKept) this.field.push(byte)
      if (this.isEscaped) {
        this.isEscaped = false
        this.escapeBytes += byte === LETTER_U ? 5 : 1
      } else if (!this.inString) this.readStructure(byte)
      else if (byte === BACKSLASH) this.isEscaped = true
      else if (byte === QUOTE) this.inString = false
    }
  }

  private readStructure(byte: number): void {
    if (byte <= (SPACE as number)) return
    // An array is a batch of the older revisions, whose requests have no one id.
    if (this.depth === 0 && byte !== OPEN_OBJECT && byte !== OPEN_ARRAY) this.isOpen = false
    if (this.depth === 1 && (byte === COLON || byte === COMMA || byte === CLOSE_OBJECT)) this.endField(byte)
    if (byte === QUOTE) this.inString = true
    else if (byte === COMMA) this.values++
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      this.values++
      this.depth++
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.isOpen = --this.depth > 0
  }

  private endField(byte: number): void {
    const text = Buffer.from(this.field.slice(0, -1)).toString()
    this.field = []
    // A failed parse is slow, and a refused message may have millions of fields.
    if (byte === COLON) this.key = text.trim()
    else if (this.key === '"id"') this.id ??= requestId.safeParse(parseJson(text)).data
    else if (this.key === '"method"') this.hasMethod = true
    if (byte !== COLON) this.key = undefined
  }
}
