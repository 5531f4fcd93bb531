// Reads the many shapes in which model APIs and their SDKs report an error into one.

import { APICallError } from '@ai-sdk/provider'
import * as z from 'zod'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { networkCause } from '../network-error.ts'

/** An error from a model API, whether it came as an HTTP status or as an event in the stream. */
export interface ApiError {
  /** The HTTP status. Absent if the stream broke, or if its error event has none. */
  status?: number
  message: string
  /** The error as the API sent it, with its codes and details. Match this, and never `message`, to classify it. */
  raw: string
  /** How long the API asked us to wait before a retry. */
  waitMs?: number
}

/** A stream that ended without an error, but with no finish reason or with one that does not mean success. */
export class IncompleteResponse extends Error {
  constructor(readonly finishReason: string | undefined) {
    super(finishReason ? `it stopped with the finish reason ${finishReason}` : 'it ended without a finish reason')
  }
}

const httpStatus = z.int().min(400).max(599).optional().catch(undefined)

/** The SDK puts OpenAI's status in `statusCode`. OpenRouter, vLLM and llama.cpp put theirs in `code`. */
const streamedError = z.object({ message: z.string(), statusCode: httpStatus, code: httpStatus })

/** OpenRouter's own message is only "Provider returned error". */
const relayedError = z.object({ error: z.object({ metadata: z.object({ raw: z.string() }) }) })

/** A wait given in the error's text. Google sends no `Retry-After` header, and no API can once its stream has begun. */
const WAIT_IN_TEXT = /(?:(?:try again|retry) in |"retryDelay": ?")((?:\d+(?:\.\d+)?(?:ms|s|m|h))+)\b/
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 }

export function toApiError(error: unknown): ApiError {
  if (error instanceof IncompleteResponse) return { message: error.message, raw: error.finishReason ?? '' }
  if (APICallError.isInstance(error)) {
    const { statusCode: status = 0, responseBody: raw = '', responseHeaders = {}, data } = error
    if (status < 300) return { message: networkCause(error.cause ?? error), raw }
    const message = (data === undefined && raw) || error.message
    const upstream = relayedError.safeParse(parseJson(raw)).data?.error.metadata.raw
    return {
      status,
      message: upstream ? `${message}: ${upstream}` : message,
      raw,
      waitMs: retryAfterMs(responseHeaders, raw),
    }
  }
  const event = error instanceof Error ? undefined : streamedError.safeParse(error).data
  const raw = event ? JSON.stringify(error) : messageOf(error)
  const status = event?.statusCode ?? event?.code
  return { status, message: event?.message ?? raw, raw, waitMs: retryAfterMs({}, raw) }
}

function retryAfterMs(headers: Record<string, string>, text: string): number | undefined {
  const after = headers['retry-after'] ?? ''
  const candidates = [
    Number(headers['retry-after-ms'] || NaN),
    Number(after || NaN) * 1000,
    Date.parse(after) - Date.now(),
    waitInText(text),
  ]
  const wait = candidates.find(Number.isFinite)
  return wait === undefined ? undefined : Math.max(0, wait)
}

/** Such as `250ms`, `36.4s` or `1m30s`. */
function waitInText(text: string): number | undefined {
  const duration = WAIT_IN_TEXT.exec(text)?.[1]
  if (duration === undefined) return undefined
  const terms = [...duration.matchAll(/([\d.]+)([a-z]+)/g)]
  return terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0)
}
