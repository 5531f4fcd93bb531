// Reads the JSON body of an HTTP request, within the limits of a message.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { parseJson } from '../../runtime/util/lines.ts'
import { Intake, MAX_MESSAGE_BYTES, TOO_MANY_BYTES } from './intake.ts'
import { refuse } from './listener.ts'

/**
 * Undefined if it has answered that the body is too large, or the client has gone. The rest of such a body is read
 * and dropped: a client whose upload is cut off reports that, and not the answer.
 */
export function readBody(request: IncomingMessage, response: ServerResponse): Promise<{ json: unknown } | undefined> {
  if (Number(request.headers['content-length']) > MAX_MESSAGE_BYTES) {
    refuse(response, 413, TOO_MANY_BYTES)
    return Promise.resolve(undefined)
  }
  const intake = new Intake()
  return new Promise((resolve) => {
    request.on('data', (chunk: Buffer) => {
      if (response.headersSent) return
      intake.push(chunk)
      if (intake.refusal === undefined) return
      refuse(response, 413, intake.refusal, intake.requestId)
      resolve(undefined)
    })
    request.on('end', () => resolve({ json: parseJson(intake.take()) }))
    request.on('close', () => resolve(undefined))
  })
}
