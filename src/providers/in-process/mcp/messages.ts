import { ErrorCode, type JSONRPCMessage, type RequestId } from '@modelcontextprotocol/sdk/types.js'
import { messageLimit } from '../../../runtime/contract/response-limits.ts'

/** Room for a result's 20 MB of files. */
export const MAX_MESSAGE_BYTES = messageLimit(32)

/** Stands in for an answer that cannot be read. */
export function failureOf(id: RequestId, why: string): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: ErrorCode.InternalError, message: why } }
}
