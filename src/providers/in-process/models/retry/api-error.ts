// Reads the many shapes in which model APIs and their SDKs report an error into one.

import { APICallError, JSONParseError, type LanguageModelV3FinishReason, TypeValidationError } from '@ai-sdk/provider'
import * as z from 'zod'
import { messageOf } from '../../../../runtime/contract/errors.ts'
import { parseJson } from '../../../../runtime/util/lines.ts'
import { ellipsize } from '../../../../runtime/util/text.ts'
import { networkCause } from '../../network-error.ts'
import { retryAfterMs } from './asked-wait.ts'

/** An error from a model API, whether it came as an HTTP status or as an event in the stream. */
export interface ApiError {
  /** The HTTP status. Absent if the stream broke, or if its error event has none. */
  status?: number
  message: string
  /** The error as the API sent it, with its codes and details. Match this, and never `message`, to classify it. */
  raw: string
  /** How long the API asked us to wait before a retry. */
  waitMs?: number
  /** The API said that the request must not be sent again. */
  forbidsRetry?: boolean
  /** The stream held something that is not in the API's format. */
  isUnreadable?: boolean
}

/** A stream that ended without an error, but with no finish reason or with one that does not mean success. */
export class IncompleteResponse extends Error {
  readonly finishReason: string | undefined

  constructor(finish: LanguageModelV3FinishReason | undefined) {
    const lost = finish?.unified === 'tool-calls' ? ', and held no call' : ''
    super(finish?.raw ? `it stopped with the finish reason ${finish.raw}${lost}` : 'it ended without a finish reason')
    this.finishReason = finish?.raw
  }
}

const httpStatus = z.int().min(400).max(599).optional().catch(undefined)

/** The SDK puts OpenAI's status in `statusCode`. OpenRouter, vLLM and llama.cpp put theirs in `code`. */
const streamedError = z.object({
  message: z.string(),
  statusCode: httpStatus,
  code: httpStatus,
  type: z.string().catch(''),
})

/** Anthropic's error events have no status, and its SDK makes up a 500 for most of them. */
const STATUS_OF_TYPE = new Map([
  ['authentication_error', 401],
  ['billing_error', 402],
  ['permission_error', 403],
  ['not_found_error', 404],
  ['rate_limit_error', 429],
  ['overloaded_error', 529],
])

/** An error event in a form that the SDK does not expect, such as Ollama's, whose error is a string. */
const strayError = z.object({ error: z.union([z.string().transform((message) => ({ message })), z.looseObject({})]) })

/** Anthropic's SDK reports a first event that it cannot read as an HTTP 500, with its own error as the body. */
const disguisedError = z.union([
  z
    .object({ name: z.literal('AI_JSONParseError'), text: z.string() })
    .transform(({ text }) => new JSONParseError({ text, cause: undefined })),
  z
    .object({ name: z.literal('AI_TypeValidationError'), value: z.unknown() })
    .transform(({ value }) => new TypeValidationError({ value, cause: undefined })),
])

/** OpenRouter's own message is only "Provider returned error". */
const relayedError = z.object({ error: z.object({ metadata: z.object({ raw: z.string() }) }) })

export function toApiError(error: unknown): ApiError {
  if (error instanceof IncompleteResponse) return { message: error.message, raw: error.finishReason ?? '' }
  if (JSONParseError.isInstance(error)) return unreadable('an event is not JSON', error.text)
  if (TypeValidationError.isInstance(error)) {
    const stray = strayError.safeParse(error.value).data
    return stray ? toApiError(stray.error) : unreadable('an event has an unknown form', JSON.stringify(error.value))
  }
  if (APICallError.isInstance(error)) return fromCallError(error)
  const event = error instanceof Error ? undefined : streamedError.safeParse(error).data
  const raw = typeof error === 'object' && !(error instanceof Error) ? JSON.stringify(error) : messageOf(error)
  const status = event?.statusCode ?? event?.code ?? STATUS_OF_TYPE.get(event?.type ?? '')
  return { status, message: event?.message ?? raw, raw, waitMs: retryAfterMs({}, raw) }
}

function fromCallError(error: APICallError): ApiError {
  const { statusCode = 0, responseBody: raw = '', responseHeaders = {}, data, cause } = error
  if (JSONParseError.isInstance(cause) || TypeValidationError.isInstance(cause)) return toApiError(cause)
  if (statusCode < 300) return { message: networkCause(cause ?? error), raw }
  const body = parseJson(raw)
  const disguised = disguisedError.safeParse(body).data
  if (disguised) return toApiError(disguised)
  const message = (data === undefined && raw) || error.message
  const upstream = relayedError.safeParse(body).data?.error.metadata.raw
  return {
    status: (statusCode === 500 && STATUS_OF_TYPE.get(streamedError.safeParse(body).data?.type ?? '')) || statusCode,
    message: upstream ? `${message}: ${upstream}` : message,
    raw,
    waitMs: retryAfterMs(responseHeaders, raw),
    forbidsRetry: responseHeaders['x-should-retry'] === 'false',
  }
}

/** `raw` stays empty: the event may hold the model's own words, which must not be taken for an error's. */
function unreadable(problem: string, event = ''): ApiError {
  return { message: `${problem}: ${ellipsize(event, 200)}`, raw: '', isUnreadable: true }
}
