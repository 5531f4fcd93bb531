import { ErrorCode, type JSONRPCMessage, McpError, type RequestId } from '@modelcontextprotocol/sdk/types.js'
import { messageLimit } from '../../../runtime/contract/response-limits.ts'

/** Room for a result's 20 MB of files. */
export const MAX_MESSAGE_BYTES = messageLimit(32)

const STAND_IN = Symbol('stand-in')

/** Stands in for an answer that cannot be read. */
export function failureOf(id: RequestId, why: string): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: ErrorCode.InternalError, message: why, data: STAND_IN } }
}

export function isServersError(error: unknown): boolean {
  return error instanceof McpError && error.data !== STAND_IN
}
