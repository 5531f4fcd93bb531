// Gets one step's response from the model, however many requests that takes, or says why there is none.

import { type Part, textOf } from '../../../../runtime/contract/events.ts'
import type { Usage } from '../../../../runtime/contract/notice.ts'
import type { Outcome, Turn } from '../../../../runtime/contract/provider.ts'
import { OVERRUN_FIX } from '../../../../runtime/contract/response-limits.ts'
import { ellipsize, oneLine } from '../../../../runtime/util/text.ts'
import { BYTES_PER_TOKEN } from '../../../../runtime/util/clip.ts'
import type { ModelRequest } from '../wire/apis.ts'
import type { ModelResponse } from '../wire/response.ts'
import { attempt } from './attempt.ts'
import { HOW_TO_CONTINUE, type Rejection } from './failure.ts'
import type { Lineup } from './lineup.ts'

/** An empty response is usually a one-off, but a model that has nothing to add gives one every time. */
const MAX_EMPTY_ATTEMPTS = 2

export interface AskResult {
  parts: Part[]
  /** Set if `parts` is not a complete response: the outcome with which the turn ends. */
  stopped?: Outcome
  /** Set along with `stopped` if the caller can repair the conversation and ask again instead. */
  rejection?: Rejection
  /** Set along with `rejection`: what the API said. */
  cause?: string
  /** Only what the API reported. */
  usage?: Usage
}

/** Asks the model that the turn runs on. `tokens` is the request's estimated size. Throws `ModelChanged` if another takes over. */
export type Ask = (request: ModelRequest, tokens: number) => Promise<AskResult>

export async function ask(lineup: Lineup, request: ModelRequest, tokens: number, turn: Turn): Promise<AskResult> {
  const { model, trouble } = lineup.current
  /** Of the last try that had any text. */
  let partial: Part[] = []
  const stop = (stopReason: Outcome['stopReason'], diagnostic?: string): AskResult => ({
    parts: partial,
    stopped: { stopReason, diagnostic },
  })
  // A return to a model that is in trouble is one more try of the same step.
  if (!turn.signal.aborted && trouble.began === undefined) turn.step()

  let emptyResponses = 0
  while (!turn.signal.aborted) {
    const sent = await attempt(lineup, request, turn).catch((error: unknown) => {
      if (!turn.signal.aborted) throw error
    })
    if (!sent) break
    const { response, failure } = sent
    const { parts, usage, cacheWriteTokens, end } = response
    const billed = billedUsage(response, tokens)
    if (billed) turn.record({ type: 'usage', usage: billed, cacheWriteTokens })
    if (!usage && end === 'complete') lineup.noteOnce(`${model.name} reported no usage, so its tokens are estimated.`)
    if (end !== 'failed' || failure?.rejection) lineup.answered()
    if (end === 'complete' && isEmpty(parts) && ++emptyResponses < MAX_EMPTY_ATTEMPTS) continue
    if (end === 'complete') return { parts, usage }
    if (end !== 'failed' || textOf(parts) !== '') partial = parts
    if (turn.signal.aborted) break

    // Not asked again: a model in a loop would be paid for the same once more.
    if (end === 'too-large')
      return stop('limit', `${model.name} sent ${response.explanation}, which is the limit. ${OVERRUN_FIX}`)
    const explanation = response.explanation
      ? `: ${ellipsize(oneLine(response.explanation), 1000).replace(/\.$/, '')}`
      : ''
    if (end === 'refusal')
      return stop(end, `${model.name} or its content filter declined${explanation}. Reword the task.`)
    if (!failure) {
      const fix = `Ask for less at a time, raise ${model.endpoint.outputSetting}, or ${HOW_TO_CONTINUE}`
      return { ...stop('max-tokens', `${model.name} reached its output limit. ${fix}.`), usage }
    }
    const { kind, fix, rejection } = failure
    const cause = failure.cause + explanation
    if (kind === 'declined') return stop('refusal', `${cause}. ${fix}.`)
    if (rejection) return { ...stop('error', `${cause}. ${fix}.`), rejection, cause }
    const diagnostic = await lineup.failed({ ...failure, cause })
    if (diagnostic !== undefined) return stop('error', diagnostic)
  }
  return stop('aborted')
}

/**
 * Most APIs report usage only at a response's end, and some servers never. The request is paid for all the same, and
 * uncounted it would pass every budget.
 */
function billedUsage({ usage, end, parts, hasOutput, writtenBytes }: ModelResponse, tokens: number): Usage | undefined {
  const written = Math.ceil(writtenBytes / BYTES_PER_TOKEN)
  if (usage) return end === 'failed' ? { ...usage, output_tokens: Math.max(usage.output_tokens, written) } : usage
  const hasRun = end !== 'failed' || hasOutput || parts.length > 0
  return hasRun ? { input_tokens: tokens, output_tokens: written } : undefined
}

function isEmpty(parts: readonly Part[]): boolean {
  return parts.every((part) => part.type === 'reasoning' || (part.type === 'text' && part.text.trim() === ''))
}
