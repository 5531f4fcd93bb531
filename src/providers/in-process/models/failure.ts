import { APICallError, InvalidResponseDataError, UnsupportedFunctionalityError } from '@ai-sdk/provider'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import type { Choice } from './choice.ts'
import { type ApiError, complaintOf } from './api-error.ts'

/** A fault of the conversation that the loop can mend. */
export type Objection = 'too-long' | 'stale-reasoning'

export interface Failure {
  cause: string
  fix: string
  /** The same request may well succeed later. */
  transient?: boolean
  /** How long the API asked us to wait. */
  waitMs?: number
  objection?: Objection
  /** A content filter turned it down. */
  declined?: boolean
}

export const GO_ON = 'send the agent a message to go on, or start a new one'

const MEND_SCHEMA = 'Start a new agent with a simpler output_schema, or with that tool in deny_tools'

const TOO_LONG = [
  /(prompt|input) is too long|exceed context limit|context_window_exceeded/i, // Anthropic, Bedrock
  /context[_ ]length[_ ]exceeded|exceeds the context window|string_above_max_length/i, // OpenAI
  /input token count.{0,40} exceeds the maximum/i, // Google
  /maximum (context|prompt|model) length/i, // DeepSeek, OpenRouter, vLLM, Mistral, xAI
  /exceeds the available context size|(greater than|exceeds) the context length/i, // llama.cpp, LM Studio, Ollama
  /reduce the length of the messages|exceeded model token limit|context window exceeds limit/i, // Groq, Kimi, MiniMax
]

/** OpenAI's words for one request that is over the account's tokens per minute, which no wait mends. */
const OVER_THE_RATE = /request too large for/i

const STALE_REASONING = [
  /bound to a different conversation|invalid `?signature`? in `?thinking/i, // Anthropic binds it to all before it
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

export function describeFailure(error: unknown, choice: Choice): Failure {
  const { name, endpoint } = choice
  const complaint = complaintOf(error)
  const { status, whole, waitMs } = complaint
  const said = ellipsize(oneLine(complaint.message), 1000).replace(/\.$/, '')
  const isCall = APICallError.isInstance(error)
  if (isCall && error.responseHeaders === undefined) {
    return {
      cause: `Could not reach ${endpoint.baseUrl} for ${name}: ${said}`,
      fix: `Check that the server is up and that ${endpoint.urlSetting} is right, then ${GO_ON}`,
      transient: true,
    }
  }
  if (UnsupportedFunctionalityError.isInstance(error)) {
    return { cause: `A tool's schema cannot be sent to ${name}: ${said}`, fix: MEND_SCHEMA }
  }
  if (says(whole, DECLINED)) {
    return { cause: `The content filter of ${name} declined: ${said}`, fix: 'Reword the task', declined: true }
  }

  const found = { objection: objectionIn(complaint), waitMs }
  if (status !== undefined) {
    return { ...found, cause: `${name} answered HTTP ${status}: ${said}`, ...remedy(status, complaint, choice) }
  }
  return {
    ...found,
    cause: `The response of ${name} broke off: ${said}`,
    fix: `If that repeats, check that ${endpoint.baseUrl} streams the ${endpoint.api} format; otherwise ${GO_ON}`,
    // Any other Error is the SDK turning down the request or the response, as it would again.
    transient: !(error instanceof Error) || isCall || InvalidResponseDataError.isInstance(error),
  }
}

function objectionIn({ status, whole }: ApiError): Objection | undefined {
  // An ordinary rate limit may also ask for shorter messages.
  if (status === 429) return OVER_THE_RATE.test(whole) ? 'too-long' : undefined
  if (status === 413 || says(whole, TOO_LONG)) return 'too-long'
  return says(whole, STALE_REASONING) ? 'stale-reasoning' : undefined
}

function remedy(
  status: number,
  { whole, waitMs }: ApiError,
  { id, endpoint }: Choice,
): Pick<Failure, 'fix' | 'transient'> {
  // OpenRouter names a wait with a 402 when the requests in flight, taken together, could cost too much.
  const isRateLimit = status === 429 || (status === 402 && waitMs !== undefined)
  if ((status === 402 && !isRateLimit) || says(whole, NO_CREDIT)) {
    return { fix: `Add credit to the account or raise its spending limit, then ${GO_ON}` }
  }
  // Google names a wait of seconds for this too.
  if (/"quotaId": ?"\w*PerDay/.test(whole)) return { fix: `Wait for the daily quota or raise it, then ${GO_ON}` }
  if (isRateLimit) {
    return { fix: `Wait for the rate limit or lower "limits.maxConcurrent", then ${GO_ON}`, transient: true }
  }
  if (status === 408 || status === 409 || status >= 500) {
    return { fix: `Wait for it to recover, then ${GO_ON}`, transient: true }
  }
  // Google answers a bad key with 400.
  if (status === 401 || status === 403 || whole.includes('API_KEY_INVALID')) {
    return { fix: `Check ${endpoint.keySetting}, and that the key may use this model` }
  }
  const address = `${endpoint.urlSetting} (now ${endpoint.baseUrl})`
  if (status < 400) return { fix: `No redirect is followed, so set ${address} to where it leads` }
  if (status === 404) return { fix: `Check the model id "${id}", and ${address}` }
  if (/schema for function|input_schema|function_declarations/i.test(whole)) return { fix: MEND_SCHEMA }
  if (/max_?(output_?|completion_)?tokens/i.test(whole))
    return { fix: `Check ${endpoint.outputSetting}, then ${GO_ON}` }
  return {
    fix: `Check that the model takes tools, and that ${endpoint.contextSetting} is not too high; or start a new agent`,
  }
}

function says(text: string, wordings: RegExp[]): boolean {
  return wordings.some((wording) => wording.test(text))
}
