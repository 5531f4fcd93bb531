// Sends one request when its turn has come, and tells the other children what the endpoint said of its limits.

import type { Turn } from '../../../../runtime/contract/provider.ts'
import type { ModelRequest } from '../wire/apis.ts'
import { type ModelResponse, readResponse } from '../wire/response.ts'
import { resetMs } from './asked-wait.ts'
import { clock } from './clock.ts'
import { describeFailure, type Failure, HOW_TO_CONTINUE } from './failure.ts'
import type { Lineup } from './lineup.ts'
import type { Ticket } from './pace.ts'
import { SilenceWatch, silenceLimits } from './silence.ts'

/** A stream that only carries an error has fewer events. */
const EVENTS_OF_AN_ANSWER = 8

/** Thrown through whatever made a request, if a steer has come while that request waited to be sent. */
export class Steered extends Error {}

export interface Attempt {
  response: ModelResponse
  /** Set if the response failed, unless the turn was stopped. */
  failure?: Failure
}

/** A slot is held only while the request is in flight. Rejects if the turn is stopped before that. */
export async function attempt(lineup: Lineup, request: ModelRequest, turn: Turn): Promise<Attempt> {
  const { pace } = lineup.current.memory
  for (;;) {
    const isDue = lineup.current.trouble.retryAt <= clock.now()
    const ticket = (isDue && pace.enterNow()) || (await turn.waitForModel(wait(lineup, turn.signal), whyWait(lineup)))
    try {
      const sent = await turn.queued(async () => {
        if (turn.steers.waiting().length > 0) throw new Steered()
        return pace.begin(ticket) && send(lineup, ticket, request, turn)
      })
      if (sent) return sent
    } finally {
      pace.leave(ticket)
    }
  }
}

function whyWait({ current: { model, trouble, memory } }: Lineup): { cause: string; retryAt: number } {
  return {
    cause: trouble.cause ?? `${model.name} is at its limit, so requests take turns`,
    retryAt: Math.round(Date.now() + Math.max(trouble.retryAt - clock.now(), memory.pace.holdMs(), 0)),
  }
}

async function wait(lineup: Lineup, signal: AbortSignal): Promise<Ticket> {
  const { trouble, memory } = lineup.current
  const { pace } = memory
  const backOff = trouble.retryAt - clock.now()
  if (backOff > 0) await clock.sleep(backOff, signal)
  const deadline = (): number => {
    trouble.inLine(pace.servedAt)
    return lineup.deadline
  }
  return pace.enterNow() ?? pace.enter(deadline, signal)
}

async function send(lineup: Lineup, ticket: Ticket, request: ModelRequest, turn: Turn): Promise<Attempt> {
  const { model, memory, trouble } = lineup.current
  const { pace } = memory
  const hangUp = new AbortController()
  let headers: Record<string, string> | undefined
  let events = 0
  let isServed = false
  let stalledMs: number | undefined

  const served = (): void => {
    if (!isServed) pace.served(ticket, resetMs(headers ?? {}))
    isServed = true
  }
  const limits = silenceLimits(model.endpoint, {
    maxSilentMs: lineup.context.settings.limits.maxSilentSeconds * 1000,
    stalls: trouble.count('stalled'),
    longestSilenceMs: pace.longestSilenceMs,
  })
  const silence = new SilenceWatch(limits, (silentMs) => {
    if (!trouble.mayRetryStall) return
    stalledMs = silentMs
    turn.progress()
    hangUp.abort()
  })
  turn.live.dropText()
  // The text is only shown, since the runtime would keep that of a broken try. The loop logs what counts.
  const progress = (text?: string): void => {
    turn.progress()
    if (text) turn.live.text(text)
    silence.heard(text)
    if (text !== undefined || ++events === EVENTS_OF_AN_ANSWER) served()
  }
  const response = await readResponse(
    model,
    { ...request, turn, onHeaders: (given) => (headers = given) },
    { signal: AbortSignal.any([turn.signal, hangUp.signal]), progress, record: (fact) => turn.record(fact) },
  )
  silence.stop()

  if (events > 0) memory.answered()
  if (response.end !== 'failed') {
    served()
    pace.longestSilenceMs = Math.max(pace.longestSilenceMs, silence.longestMs)
    return { response }
  }
  if (turn.signal.aborted) return { response }
  if (stalledMs !== undefined) {
    const cause = `${model.name} sent nothing for ${Math.round(stalledMs / 1000)} s`
    return { response, failure: { kind: 'stalled', cause, fix: `Check its server, then ${HOW_TO_CONTINUE}` } }
  }

  const failure = describeFailure(response.error, model, {
    // An outage does not turn into a server that was never started by lasting long.
    answeredAgoMs: trouble.count('outage') > 0 ? 0 : memory.answeredAgoMs,
    hasFiles: hasFiles(request),
    emptyStream: headers && events === 0 ? (headers['content-type'] ?? 'no content type') : undefined,
  })
  if (failure.kind === 'rate-limit') pace.limited(ticket, failure.waitMs)
  if (failure.kind === 'crowded') {
    if (ticket.company > 1) pace.crowded(ticket)
    // Alone it does not fit either. One retry allows for another program's request.
    else if (trouble.count('crowded') > 0 || trouble.deadline <= clock.now()) failure.rejection = 'too-long'
  }
  // Each try of these is paid for, so they must not go on for as long as an outage may.
  if (response.hasOutput && (failure.kind === 'outage' || failure.kind === 'server-error')) failure.kind = 'broken'
  // It began to answer, which restarts the time of an outage, so as a rate limit it would be tried for ever.
  if (isServed && failure.kind === 'rate-limit') failure.kind = 'broken'
  return { response, failure }
}

function hasFiles({ messages }: ModelRequest): boolean {
  return messages.some(
    ({ content }) =>
      typeof content !== 'string' &&
      content.some((part) => part.type === 'file' || (part.type === 'tool-result' && part.output.type === 'content')),
  )
}
