// Classifies a failed model request: its cause, its fix, and whether a retry can help. Most APIs give the kind of an
// error only in words, so those are matched here.

import { APICallError, InvalidResponseDataError, UnsupportedFunctionalityError } from '@ai-sdk/provider'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import { type ApiError, IncompleteResponse, toApiError } from './api-error.ts'
import type { ModelChoice } from './choice.ts'

/** Why an API rejected the conversation, where the loop can repair it and ask again. */
export type Rejection = 'too-long' | 'stale-reasoning'

export interface Failure {
  cause: string
  fix: string
  /** The same request may well succeed later. */
  transient?: boolean
  /** How long the API asked us to wait. */
  waitMs?: number
  rejection?: Rejection
  /** A content filter blocked the request. */
  declined?: boolean
}

export const HOW_TO_CONTINUE = 'send the agent a message to go on, or start a new one'

const SIMPLIFY_SCHEMA = 'Start a new agent with a simpler output_schema, or with that tool in deny_tools'

const TOO_LONG = [
  /(prompt|input) is too long|exceed context limit|context_window_exceeded/i, // Anthropic, Bedrock
  /context[_ ]length[_ ]exceeded|exceeds the context window|string_above_max_length/i, // OpenAI
  /input token count.{0,40} exceeds the maximum/i, // Google
  /maximum (context|prompt|model) length/i, // DeepSeek, OpenRouter, vLLM, Mistral, xAI
  /exceeds the available context size|(greater than|exceeds) the context length/i, // llama.cpp, LM Studio, Ollama
  /reduce the length of the messages|exceeded model token limit|context window exceeds limit/i, // Groq, Kimi, MiniMax
]

/** OpenAI's error for a single request that exceeds the account's tokens per minute. Waiting does not help. */
const EXCEEDS_TOKENS_PER_MINUTE = /request too large for/i

/** The API no longer accepts the signed or encrypted reasoning that we sent back. */
const STALE_REASONING = [
  /bound to a different conversation|invalid `?signature`? in `?thinking/i, // Anthropic binds it to the messages before it
  /invalid_encrypted_content/i, // OpenAI binds it to an account
  /corrupted thought signature|thought signature is not valid/i, // Google
]

const DECLINED = [
  /blocked by content filtering policy/i, // Anthropic
  /violating our usage policy|content management policy/i, // OpenAI, Azure
  /content exists risk|your input was flagged/i, // DeepSeek, OpenRouter
]

/** These come with 400, 403 or 429, and not with 402. */
const NO_CREDIT = [
  /credit balance is too low|reached your .{0,20}API usage limits/i, // Anthropic
  /insufficient_quota|(budget|key) limit exceeded/i, // OpenAI, OpenRouter
]

export function describeFailure(error: unknown, choice: ModelChoice): Failure {
  const { name, endpoint } = choice
  const apiError = toApiError(error)
  const { status, raw, waitMs } = apiError
  const message = ellipsize(oneLine(apiError.message), 1000).replace(/\.$/, '')
  const isCallError = APICallError.isInstance(error)
  if (isCallError && error.responseHeaders === undefined) {
    return {
      cause: `Could not reach ${endpoint.baseUrl} for ${name}: ${message}`,
      fix: `Check that the server is up and that ${endpoint.urlSetting} is right, then ${HOW_TO_CONTINUE}`,
      transient: true,
    }
  }
  if (UnsupportedFunctionalityError.isInstance(error)) {
    return { cause: `A tool's schema cannot be sent to ${name}: ${message}`, fix: SIMPLIFY_SCHEMA }
  }
  if (matchesAny(raw, DECLINED)) {
    return { cause: `The content filter of ${name} declined: ${message}`, fix: 'Reword the task', declined: true }
  }

  const details = { rejection: rejectionOf(apiError), waitMs }
  if (status !== undefined) {
    return {
      ...details,
      cause: `${name} answered HTTP ${status}: ${message}`,
      ...fixForStatus(status, apiError, choice),
    }
  }
  return {
    ...details,
    cause: `The response of ${name} broke off: ${message}`,
    fix: `If that repeats, check that ${endpoint.baseUrl} streams the ${endpoint.api} format; otherwise ${HOW_TO_CONTINUE}`,
    // Any other Error means that the SDK rejected the request or the response, and it would do so again.
    transient:
      !(error instanceof Error) ||
      isCallError ||
      error instanceof IncompleteResponse ||
      InvalidResponseDataError.isInstance(error),
  }
}

function rejectionOf({ status, raw }: ApiError): Rejection | undefined {
  // The text of an ordinary rate limit may also suggest shorter messages, so TOO_LONG does not apply.
  if (status === 429) return EXCEEDS_TOKENS_PER_MINUTE.test(raw) ? 'too-long' : undefined
  if (status === 413 || matchesAny(raw, TOO_LONG)) return 'too-long'
  return matchesAny(raw, STALE_REASONING) ? 'stale-reasoning' : undefined
}

function fixForStatus(
  status: number,
  { raw, waitMs }: ApiError,
  { id, endpoint }: ModelChoice,
): Pick<Failure, 'fix' | 'transient'> {
  // OpenRouter sends a 402 with a wait when the requests in flight could together cost more than the credit left.
  const isRateLimit = status === 429 || (status === 402 && waitMs !== undefined)
  if ((status === 402 && !isRateLimit) || matchesAny(raw, NO_CREDIT)) {
    return { fix: `Add credit to the account or raise its spending limit, then ${HOW_TO_CONTINUE}` }
  }
  // Google suggests a wait of seconds even when the daily quota is spent.
  if (/"quotaId": ?"\w*PerDay/.test(raw))
    return { fix: `Wait for the daily quota or raise it, then ${HOW_TO_CONTINUE}` }
  if (isRateLimit) {
    return { fix: `Wait for the rate limit or lower "limits.maxConcurrent", then ${HOW_TO_CONTINUE}`, transient: true }
  }
  if (status === 408 || status === 409 || status >= 500) {
    return { fix: `Wait for it to recover, then ${HOW_TO_CONTINUE}`, transient: true }
  }
  // Google answers a bad key with 400.
  if (status === 401 || status === 403 || raw.includes('API_KEY_INVALID')) {
    return { fix: `Check ${endpoint.keySetting}, and that the key may use this model` }
  }
  const address = `${endpoint.urlSetting} (now ${endpoint.baseUrl})`
  if (status < 400) return { fix: `No redirect is followed, so set ${address} to where it leads` }
  if (status === 404) return { fix: `Check the model id "${id}", and ${address}` }
  if (/schema for function|input_schema|function_declarations/i.test(raw)) return { fix: SIMPLIFY_SCHEMA }
  if (/max_?(output_?|completion_)?tokens/i.test(raw))
    return { fix: `Check ${endpoint.outputSetting}, then ${HOW_TO_CONTINUE}` }
  return {
    fix: `Check that the model takes tools, and that ${endpoint.contextSetting} is not too high; or start a new agent`,
  }
}

function matchesAny(text: string, patterns: RegExp[]): boolean {
  return patterns.some((pattern) => pattern.test(text))
}
