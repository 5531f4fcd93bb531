// How much of an endpoint's response is read, in bytes as they arrive. `wire/response.ts` counts what the model wrote.

import { MAX_RESPONSE_BYTES, MB } from '../../../../runtime/contract/response-limits.ts'
import { type BodyLimit, cutAt, EVENT_ENDS, failOver } from '../../limited-body.ts'
import type { Endpoint } from './endpoints.ts'

/** One event may hold a whole response, escaped. */
const EVENT_BYTES = 2 * MAX_RESPONSE_BYTES
const STREAM_BYTES = 64 * MB
/** Most APIs send each token in an event of its own. */
const BYTES_PER_STREAMED_TOKEN = 400
/** Millions of tiny ones would keep the runtime busy for minutes. */
const EVENTS = 300_000

export type BodyKind = keyof typeof EVENT_ENDS | 'document'

export function bodyLimit({ maxOutputTokens = 0 }: Endpoint, { ok }: Response, kind: BodyKind): BodyLimit {
  if (!ok) return cutAt(MB)
  if (kind === 'document') return cutAt(EVENT_BYTES)
  const total = Math.max(STREAM_BYTES, maxOutputTokens * BYTES_PER_STREAMED_TOKEN)
  return failOver(total, { bytes: EVENT_BYTES, end: EVENT_ENDS[kind], count: Math.max(EVENTS, 2 * maxOutputTokens) })
}
