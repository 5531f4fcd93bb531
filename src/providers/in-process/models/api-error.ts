import { APICallError } from '@ai-sdk/provider'
import * as z from 'zod'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { networkCause } from '../network-error.ts'

/** What an API said was wrong, whether as an HTTP error or as an event within a stream. */
export interface ApiError {
  /** Absent where the stream broke, or its error names none. */
  status?: number
  message: string
  /** All of it, with its codes and details. */
  whole: string
  /** How long it asked us to wait. */
  waitMs?: number
}

const httpStatus = z.int().min(400).max(599).optional().catch(undefined)

/** The SDK puts OpenAI's status in `statusCode`. OpenRouter, vLLM and llama.cpp put theirs in `code`. */
const streamed = z.object({ message: z.string(), statusCode: httpStatus, code: httpStatus })

/** OpenRouter's own message is only "Provider returned error". */
const relayed = z.object({ error: z.object({ metadata: z.object({ raw: z.string() }) }) })

/** Google sends no `Retry-After`, and no API can once its stream has begun. */
const WRITTEN_WAIT = /(?:(?:try again|retry) in |"retryDelay": ?")((?:\d+(?:\.\d+)?(?:ms|s|m|h))+)\b/
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 }

export function complaintOf(error: unknown): ApiError {
  if (APICallError.isInstance(error)) {
    const { statusCode: status = 0, responseBody: whole = '', responseHeaders = {}, data } = error
    if (status < 300) return { message: networkCause(error.cause ?? error), whole }
    const said = (data === undefined && whole) || error.message
    const raw = relayed.safeParse(parseJson(whole)).data?.error.metadata.raw
    return { status, message: raw ? `${said}: ${raw}` : said, whole, waitMs: askedWait(responseHeaders, whole) }
  }
  const event = error instanceof Error ? undefined : streamed.safeParse(error).data
  const whole = event ? JSON.stringify(error) : messageOf(error)
  const status = event?.statusCode ?? event?.code
  return { status, message: event?.message ?? whole, whole, waitMs: askedWait({}, whole) }
}

function askedWait(headers: Record<string, string>, text: string): number | undefined {
  const after = headers['retry-after'] ?? ''
  const readings = [
    Number(headers['retry-after-ms'] || NaN),
    Number(after || NaN) * 1000,
    Date.parse(after) - Date.now(),
    writtenWait(text),
  ]
  const wait = readings.find(Number.isFinite)
  return wait === undefined ? undefined : Math.max(0, wait)
}

/** Such as `250ms`, `36.4s` or `1m30s`. */
function writtenWait(text: string): number | undefined {
  const span = WRITTEN_WAIT.exec(text)?.[1]
  if (span === undefined) return undefined
  const terms = [...span.matchAll(/([\d.]+)([a-z]+)/g)]
  return terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0)
}
