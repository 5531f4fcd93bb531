// MCP messages as lines of JSON on stdin and stdout.
import type { Readable, Writable } from 'node:stream'
import {
  type JSONRPCMessage,
  ProtocolErrorCode,
  parseJSONRPCMessage,
  type RequestId,
  type Transport,
} from '@modelcontextprotocol/server'
import * as z from 'zod'
import { jsonLine, parseJson } from '../../runtime/util/lines.ts'
import { Intake } from './intake.ts'

const NEWLINE = 10

/** A malformed request with these fields gets its error under its id, or its sender would wait for ever. */
const answerable = z.object({ id: z.union([z.string(), z.int()]), method: z.string() })

function messageIn(json: unknown): JSONRPCMessage | undefined {
  try {
    return parseJSONRPCMessage(json)
  } catch {
    return undefined
  }
}

/** Calls back once for each line: with its text, or as soon as it is known to be too large and whose it is. */
function onMessages(
  input: Readable,
  line: (text: string) => void,
  tooLarge: (why: string, id?: RequestId) => void,
): void {
  let intake = new Intake()
  let isRefused = false
  const read = (piece: Buffer, isLast: boolean): void => {
    if (!isRefused) intake.push(piece)
    if (!isRefused && intake.refusal !== undefined && (isLast || !intake.mayStillNameId)) {
      isRefused = true
      tooLarge(intake.refusal, intake.requestId)
    }
    if (!isLast) return
    const text = intake.take()
    intake = new Intake()
    isRefused = false
    if (text.trim() !== '') line(text)
  }
  input.on('data', (chunk: Buffer) => {
    let from = 0
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
      read(chunk.subarray(from, end), true)
      from = end + 1
    }
    read(chunk.subarray(from), false)
  })
}

/** The SDK's own transport hangs up on a message over 10 MB, and cannot say when a reply has been written. */
export function stdioTransport(input: Readable = process.stdin, output: Writable = process.stdout): Transport {
  const refuse = (code: ProtocolErrorCode, message: string, id?: RequestId): void =>
    void transport.send({ jsonrpc: '2.0', id, error: { code, message } }).catch(() => {})
  const receive = (text: string): void => {
    const json = parseJson(text)
    const message = messageIn(json)
    if (message) return transport.onmessage?.(message)
    refuse(
      json === undefined ? ProtocolErrorCode.ParseError : ProtocolErrorCode.InvalidRequest,
      'That line is not a JSON-RPC message of MCP. Send one message per line.',
      answerable.safeParse(json).data?.id,
    )
  }
  const transport: Transport = {
    async start() {
      onMessages(input, receive, (why, id) => refuse(ProtocolErrorCode.InvalidRequest, why, id))
    },
    send: (message) =>
      new Promise((resolve, reject) => {
        output.write(jsonLine(message), (error) => (error ? reject(error) : resolve()))
      }),
    async close() {
      transport.onclose?.()
    },
  }
  return transport
}
