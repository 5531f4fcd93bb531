// Bounds the body of an HTTP response as it arrives, after decompression and before any parser collects it.

import { setImmediate } from 'node:timers/promises'
import { inMb } from '../../runtime/contract/response-limits.ts'

/** Its message names the limit, and completes "It sent". */
export class TooLarge extends Error {
  /** Libraries wrap what a body's stream throws. */
  static in(error: unknown): TooLarge | undefined {
    if (error instanceof TooLarge) return error
    return error instanceof Error ? TooLarge.in(error.cause) : undefined
  }
}

/** Is given each chunk of one body. Returns a shorter one to end the body with, or throws `TooLarge`. */
export type BodyLimit = (chunk: Uint8Array) => Uint8Array

/** What ends an event in each kind of stream. */
export const EVENT_ENDS = { sse: /\n\r?\n|\r\r/, lines: /\n/ }

/** One read from a socket can hold thousands of tiny events, which take up to a second to parse. */
const LINES_AT_ONCE = 200
const [LF, CR] = [10, 13]

/** For a body whose beginning says enough. */
export function cutAt(bytes: number): BodyLimit {
  let left = bytes
  return (chunk) => {
    const kept = chunk.subarray(0, left)
    left -= kept.length
    return kept
  }
}

export function failOver(total: number, event?: { bytes: number; end: RegExp; count?: number }): BodyLimit {
  let received = 0
  let inEvent = 0
  let events = 0
  let tail = ''
  return (chunk) => {
    received += chunk.length
    if (received > total) throw new TooLarge(`a response of over ${inMb(total)}`)
    if (!event) return chunk
    const text = tail + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString('latin1')
    const pieces = text.split(event.end)
    const open = pieces.pop() ?? ''
    tail = open.slice(-2)
    events += pieces.length
    inEvent = pieces.length > 0 ? open.length : inEvent + chunk.length
    if (events > (event.count ?? Infinity)) throw new TooLarge(`a response of over ${event.count} events`)
    if (inEvent > event.bytes) throw new TooLarge(`one event of over ${inMb(event.bytes)}`)
    return chunk
  }
}

/** Reads a body in pieces of a few lines, and lets the process's other work run between them. Undefined at its end. */
function inPieces(reader: ReadableStreamDefaultReader<Uint8Array>): () => Promise<Uint8Array | undefined> {
  let rest: Uint8Array | undefined
  let lines = 0
  return async () => {
    if (lines === LINES_AT_ONCE) {
      lines = 0
      await setImmediate()
    }
    const chunk = rest?.length ? rest : (await reader.read()).value
    if (!chunk) return undefined
    let end = 0
    for (; end < chunk.length && lines < LINES_AT_ONCE; end++) if (chunk[end] === LF || chunk[end] === CR) lines++
    rest = chunk.subarray(end)
    return chunk.subarray(0, end)
  }
}

/** Reaching the limit closes the connection. `onEnd` is told when the body ends or fails, unless its reader left first. */
export function limited(
  body: ReadableStream<Uint8Array>,
  limit: BodyLimit,
  onEnd?: (error?: unknown) => void,
): ReadableStream<Uint8Array> {
  const reader = body.getReader()
  const read = inPieces(reader)
  let isCancelled = false
  return new ReadableStream(
    {
      async pull(controller) {
        let failure: unknown
        try {
          const value = await read()
          if (value) {
            const kept = limit(value)
            controller.enqueue(kept)
            if (kept.length === value.length) return
          }
          controller.close()
        } catch (error) {
          controller.error((failure = error))
        }
        reader.cancel().catch(() => {})
        if (!isCancelled) onEnd?.(failure)
      },
      cancel(reason) {
        isCancelled = true
        return reader.cancel(reason)
      },
    },
    { highWaterMark: 0 },
  )
}

export function withLimit(response: Response, limit: BodyLimit, onEnd?: (error?: unknown) => void): Response {
  const { body, status, headers } = response
  // A server can send a status that the constructor refuses.
  return body ? new Response(limited(body, limit, onEnd), { status: Math.min(status, 599), headers }) : response
}
