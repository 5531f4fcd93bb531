// MCP messages as lines of JSON on stdin and stdout.
import {
  type JSONRPCMessage,
  ProtocolErrorCode,
  parseJSONRPCMessage,
  type RequestId,
  type Transport,
} from '@modelcontextprotocol/server'
import * as z from 'zod'
import { jsonLine, onLines, parseJson } from '../../runtime/util/lines.ts'

/** Far above every input limit, so that the tool can say which limit a call broke. */
const MAX_LINE_CHARS = 256 * 1024 * 1024

/** A malformed request with these fields gets its error under its id, or its sender would wait for ever. */
const answerable = z.object({ id: z.union([z.string(), z.int()]), method: z.string() })

function messageIn(json: unknown): JSONRPCMessage | undefined {
  try {
    return parseJSONRPCMessage(json)
  } catch {
    return undefined
  }
}

/** The SDK's own transport hangs up on a message over 10 MB, and cannot say when a reply has been written. */
export function stdioTransport(): Transport {
  const refuse = (code: ProtocolErrorCode, message: string, id?: RequestId): void =>
    void transport.send({ jsonrpc: '2.0', id, error: { code, message } }).catch(() => {})
  const transport: Transport = {
    async start() {
      onLines(process.stdin, {
        maxChars: () => MAX_LINE_CHARS,
        line(text) {
          const json = parseJson(text)
          const message = messageIn(json)
          if (message) return transport.onmessage?.(message)
          refuse(
            json === undefined ? ProtocolErrorCode.ParseError : ProtocolErrorCode.InvalidRequest,
            'That line is not a JSON-RPC message of MCP. Send one message per line.',
            answerable.safeParse(json).data?.id,
          )
        },
        tooLong: () =>
          refuse(
            ProtocolErrorCode.InvalidRequest,
            'LIMIT_EXCEEDED: The message is over 256 MB. Put the bulk in a file.',
          ),
      })
    },
    send: (message) =>
      new Promise((resolve, reject) => {
        process.stdout.write(jsonLine(message), (error) => (error ? reject(error) : resolve()))
      }),
    async close() {
      transport.onclose?.()
    },
  }
  return transport
}
