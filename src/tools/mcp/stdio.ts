import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { ErrorCode, JSONRPCMessageSchema, type RequestId, RequestIdSchema } from '@modelcontextprotocol/sdk/types.js'
import * as z from 'zod'
import { jsonLine, onLines, parseJson } from '../../runtime/util/lines.ts'

/** Far past every input limit, so that an oversized call is still read, and refused by name. */
const MAX_LINE_CHARS = 256 * 1024 * 1024

/** A malformed request that has this much is answered by its id, or its sender would wait for ever. */
const answerable = z.object({ id: RequestIdSchema, method: z.string() })

/** The SDK's own transport hangs up on a message over 10 MB, and cannot say when a reply has been written. */
export function stdioTransport(): Transport {
  const refuse = (code: ErrorCode, message: string, id?: RequestId): void =>
    void transport.send({ jsonrpc: '2.0', id, error: { code, message } }).catch(() => {})
  const transport: Transport = {
    async start() {
      onLines(process.stdin, {
        maxChars: () => MAX_LINE_CHARS,
        line(text) {
          const json = parseJson(text)
          const message = JSONRPCMessageSchema.safeParse(json).data
          if (message) return transport.onmessage?.(message)
          refuse(
            json === undefined ? ErrorCode.ParseError : ErrorCode.InvalidRequest,
            'That line is not a JSON-RPC message of MCP. Send one message per line.',
            answerable.safeParse(json).data?.id,
          )
        },
        tooLong: () =>
          refuse(ErrorCode.InvalidRequest, 'LIMIT_EXCEEDED: The message is over 256 MB. Put the bulk in a file.'),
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
