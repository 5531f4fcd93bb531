// Classifies a failed model request: its cause, its fix, and whether a retry can help.

import { APICallError, InvalidResponseDataError, UnsupportedFunctionalityError } from '@ai-sdk/provider'
import { RouteError } from '../../network.ts'
import { networkCodes } from '../../network-error.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { quoteFrom } from '../endpoint/quote.ts'
import { type ApiError, IncompleteResponse, toApiError } from './api-error.ts'
import * as words from './error-words.ts'

/** Why an API rejected the conversation, where the loop can repair it and ask again. */
export type Rejection = 'too-long' | 'stale-reasoning' | 'files'

export type FailureKind =
  /** A setting or the request is wrong, and will stay so. */
  | 'lasting'
  /** The account's credit or quota is used up. */
  | 'spent'
  /** A server that has worked before is not running, and nobody is restarting it. */
  | 'stopped'
  /** A content filter blocked the request. */
  | 'declined'
  | 'rate-limit'
  /** The server's one context is full, perhaps of other requests. */
  | 'crowded'
  | 'outage'
  /** HTTP 500 or an empty stream: an outage, or a fault that this request sets off every time. */
  | 'server-error'
  /** An address that has never answered closed the connection: by chance, or as a TLS port does on plain HTTP. */
  | 'hung-up'
  /** The response began and did not end. */
  | 'broken'
  /** The response made no sense, which is more likely to repeat. */
  | 'garbled'
  | 'stalled'

export interface Failure {
  kind: FailureKind
  cause: string
  fix: string
  /** How long the API asked us to wait. */
  waitMs?: number
  rejection?: Rejection
}

/** What else is known of the request that failed. */
export interface Circumstances {
  /** How long ago its address last answered, or Infinity. */
  answeredAgoMs?: number
  /** It held an image or a PDF. */
  hasFiles?: boolean
  /** The server answered with success, but sent no event. The value is the type of what it sent. */
  emptyStream?: string
}

export const HOW_TO_CONTINUE = 'send the agent a message to go on, or start a new one'

const SIMPLIFY_SCHEMA = 'Start a new agent with a simpler output_schema, or with that tool in deny_tools'

/** A server that has refused connections for longer was not started, and nobody is restarting it. */
const RESTART_MS = 3_600_000

const BAD_CERTIFICATE = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/
const WRONG_PROTOCOL = /^(EPROTO$|ERR_SSL_WRONG_VERSION_NUMBER$|HPE_)/
/** A name's look-up that finds no descriptor may fail with EBUSY. */
const SHORTAGE = /^(EMFILE|ENFILE|EAGAIN|ENOBUFS|ENOMEM|EBUSY)$/
const HUNG_UP = /^(ECONNRESET|EPIPE)$/

export function describeFailure(error: unknown, choice: ModelChoice, known: Circumstances = {}): Failure {
  const { name, endpoint } = choice
  const apiError = toApiError(error)
  const { status, raw, waitMs } = apiError
  const message = quoteFrom(endpoint, apiError.message, 1000).replace(/\.$/, '')
  if (APICallError.isInstance(error) && error.responseHeaders === undefined) {
    const cause = `Could not reach ${endpoint.baseUrl} for ${name}: ${message}`
    return { cause, ...judgeConnection(error.cause, choice, known) }
  }
  if (UnsupportedFunctionalityError.isInstance(error))
    return { kind: 'lasting', cause: `A tool's schema cannot be sent to ${name}: ${message}`, fix: SIMPLIFY_SCHEMA }
  if (words.DECLINED.test(raw))
    return { kind: 'declined', cause: `The content filter of ${name} declined: ${message}`, fix: 'Reword the task' }

  const failure: Failure = {
    waitMs,
    ...(status === undefined
      ? judgeStream(error, { ...apiError, message }, choice, known)
      : { cause: `${name} answered HTTP ${status}: ${message}`, ...judgeStatus(status, apiError, choice, known) }),
  }
  const rejection = rejectionOf(apiError, known) ?? failure.rejection
  if (rejection === 'too-long') return { ...failure, kind: 'lasting', rejection, fix: howToFitMore(apiError, choice) }
  if (rejection) return { ...failure, kind: 'lasting', rejection }
  if (words.CROWDED.test(raw))
    return { ...failure, kind: 'crowded', fix: `Give the server a larger context, then ${HOW_TO_CONTINUE}` }
  if (words.MALFORMED_CALL.test(raw)) {
    const fix = `The model wrote a call that its server could not read. Use another model, or ${HOW_TO_CONTINUE}`
    return { ...failure, kind: 'garbled', fix }
  }
  if (apiError.forbidsRetry && failure.kind !== 'lasting' && failure.kind !== 'spent')
    return { ...failure, kind: 'lasting', cause: `${failure.cause}. It forbade a retry (x-should-retry: false)` }
  return failure
}

function rejectionOf({ status, raw }: ApiError, { hasFiles }: Circumstances): Rejection | undefined {
  // The text of an ordinary rate limit may also suggest shorter messages, so TOO_LONG does not apply.
  if (status === 429) return words.EXCEEDS_TOKENS_PER_MINUTE.test(raw) ? 'too-long' : undefined
  if (words.TOO_LONG.test(raw)) return 'too-long'
  if (status === 413) return hasFiles ? 'files' : 'too-long'
  if (words.STALE_REASONING.test(raw)) return 'stale-reasoning'
  // A gateway's error page is HTML, which may well speak of images.
  const isAboutFiles = hasFiles && (status ?? 400) <= 500 && !raw.includes('</') && words.ABOUT_FILES.test(raw)
  return isAboutFiles ? 'files' : undefined
}

function howToFitMore({ raw }: ApiError, choice: ModelChoice): string {
  return words.EXCEEDS_TOKENS_PER_MINUTE.test(raw)
    ? "Raise the account's limit on tokens per minute, then send a message to go on; or send one with another model"
    : howToCheckContext(choice)
}

export function howToCheckContext({ endpoint }: ModelChoice): string {
  return `Check ${endpoint.contextSetting} (${endpoint.contextTokens}) and the context size of the model's server, then send a message to go on`
}

function judgeConnection(
  error: unknown,
  { endpoint }: ModelChoice,
  { answeredAgoMs = Infinity }: Circumstances,
): Pick<Failure, 'kind' | 'fix'> {
  const has = (code: RegExp): boolean => networkCodes(error).some((each) => code.test(each))
  if (has(SHORTAGE))
    return { kind: 'outage', fix: `Raise the limit on open files (ulimit -n), then ${HOW_TO_CONTINUE}` }
  const isKnown = answeredAgoMs < (has(/^ECONNREFUSED$/) ? RESTART_MS : Infinity)
  if (error instanceof RouteError)
    return { kind: error.transient && isKnown ? 'outage' : 'lasting', fix: `Then ${HOW_TO_CONTINUE}` }
  if (has(BAD_CERTIFICATE)) {
    const fix = `Check ${endpoint.urlSetting}. For a private certificate authority, name its file in NODE_EXTRA_CA_CERTS`
    return { kind: 'lasting', fix }
  }
  const checkPort = `Check the port in ${endpoint.urlSetting}, and whether it takes http or https`
  if (has(WRONG_PROTOCOL)) return { kind: 'lasting', fix: checkPort }
  if (has(HUNG_UP) && !isKnown) return { kind: 'hung-up', fix: checkPort }
  const fix = `Check that the server is up and that ${endpoint.urlSetting} is right, then ${HOW_TO_CONTINUE}`
  if (isKnown) return { kind: 'outage', fix }
  return { kind: answeredAgoMs < Infinity ? 'stopped' : 'lasting', fix }
}

function judgeStream(
  error: unknown,
  { message, isUnreadable }: ApiError,
  { name, endpoint }: ModelChoice,
  { emptyStream, answeredAgoMs = Infinity }: Circumstances,
): Failure {
  const fix = `If that repeats, check that ${endpoint.baseUrl} streams the ${endpoint.api} format; otherwise ${HOW_TO_CONTINUE}`
  if (isUnreadable) return { kind: 'garbled', cause: `The response of ${name} could not be read, as ${message}`, fix }
  const cause = `The response of ${name} broke off: ${message}`
  const endedEarly = error instanceof IncompleteResponse || InvalidResponseDataError.isInstance(error)
  if (endedEarly && emptyStream !== undefined) {
    // From an address that has answered before, this is a gateway's maintenance page or a network's login.
    const isKnown = answeredAgoMs < Infinity
    if (!emptyStream.includes('html'))
      return { kind: isKnown ? 'server-error' : 'garbled', cause: `${name} sent no event (${emptyStream})`, fix }
    return {
      kind: isKnown ? 'outage' : 'lasting',
      cause: `${endpoint.baseUrl} answered with a web page, and not as a model API`,
      fix: `Check ${endpoint.urlSetting}, and any login that your network asks for`,
    }
  }
  if (error instanceof IncompleteResponse && error.finishReason !== undefined) return { kind: 'garbled', cause, fix }
  if (endedEarly) return { kind: 'broken', cause, fix }
  const isInTransit = !(error instanceof Error) || APICallError.isInstance(error) || networkCodes(error).length > 0
  // Any other Error means that the SDK rejected the request or the response.
  return { kind: isInTransit ? 'broken' : 'garbled', cause, fix }
}

function judgeStatus(
  status: number,
  { raw, waitMs }: ApiError,
  { id, endpoint }: ModelChoice,
  { hasFiles }: Circumstances,
): Pick<Failure, 'kind' | 'fix' | 'rejection'> {
  const lasting = (fix: string) => ({ kind: 'lasting', fix }) as const
  // OpenRouter sends a 402 with a wait when the requests in flight could together cost more than the credit left.
  const isRateLimit = status === 429 || (status === 402 && waitMs !== undefined)
  if ((status === 402 && !isRateLimit) || words.NO_CREDIT.test(raw))
    return { kind: 'spent', fix: `Add credit to the account or raise its spending limit, then ${HOW_TO_CONTINUE}` }
  if (words.DAILY_QUOTA.test(raw))
    return { kind: 'spent', fix: `Wait for the daily quota or raise it, then ${HOW_TO_CONTINUE}` }
  if (isRateLimit) return { kind: 'rate-limit', fix: `Wait for the rate limit or raise it, then ${HOW_TO_CONTINUE}` }
  if (words.CANNOT_RUN.test(raw)) return lasting('Use a model that the server can load, and that takes tools')
  const address = `${endpoint.urlSetting} (now ${endpoint.baseUrl})`
  if (status === 405 || status === 501 || status === 505) return lasting(`Check ${address}`)
  if (status === 408 || status === 409 || status === 499 || status >= 500)
    return { kind: status === 500 ? 'server-error' : 'outage', fix: `Wait for it to recover, then ${HOW_TO_CONTINUE}` }
  // Google answers a bad key with 400.
  if (status === 401 || status === 403 || raw.includes('API_KEY_INVALID'))
    return lasting(
      `Check ${endpoint.keySetting}, and that the key may use this model. A message runs on its sender's key`,
    )
  if (status === 407) return lasting("Check the login in the proxy's URL, in HTTPS_PROXY or HTTP_PROXY")
  if (status < 400) return lasting(`No redirect is followed, so set ${address} to where it leads`)
  if (status === 404 || words.UNKNOWN_MODEL.test(raw)) return lasting(`Check the model id "${id}", and ${address}`)
  if (/schema for function|input_schema|function_declarations/i.test(raw)) return lasting(SIMPLIFY_SCHEMA)
  if (/max_?(output_?|completion_)?tokens/i.test(raw))
    return lasting(`Check ${endpoint.outputSetting}, then ${HOW_TO_CONTINUE}`)
  return {
    ...lasting(
      `Check that the model takes tools, and that ${endpoint.contextSetting} is not too high; or start a new agent`,
    ),
    // Servers refuse a file in any words, and it would be in every later request too.
    rejection: hasFiles ? 'files' : undefined,
  }
}
