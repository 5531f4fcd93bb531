// Makes one step's request to the model, retries it where that can help, and says why it failed.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Part } from '../../../runtime/contract/events.ts'
import type { Usage } from '../../../runtime/contract/notice.ts'
import type { Outcome, Turn } from '../../../runtime/contract/provider.ts'
import type { Model, ModelRequest } from './apis.ts'
import { describeFailure, HOW_TO_CONTINUE, type Rejection } from './failure.ts'
import { type ModelResponse, readResponse } from './response.ts'

const MAX_ATTEMPTS = 5
/** An empty response is usually a one-off, but a model that has nothing to add gives one every time. */
const MAX_EMPTY_ATTEMPTS = 2
const FIRST_WAIT_MS = 500
const LONGEST_WAIT_MS = 60_000

export interface AskResult {
  parts: Part[]
  /** Set if `parts` is not a complete response: the outcome with which the turn ends. */
  stopped?: Outcome
  /** Set along with `stopped` if the caller can repair the conversation and ask again instead. */
  rejection?: Rejection
  usage?: Usage
}

/** Asks the model that the turn runs on. */
export type Ask = (request: ModelRequest) => Promise<AskResult>

/** A concurrency slot is held only while a request is in flight, not while waiting to retry. */
export async function ask(model: Model, request: ModelRequest, turn: Turn): Promise<AskResult> {
  if (!turn.signal.aborted) turn.step()
  if (turn.signal.aborted) return { parts: [], stopped: { stopReason: 'aborted' } }

  let emptyResponses = 0
  for (let attempt = 1; ; attempt++) {
    const response = await turn
      .queued(() => readResponse(model, request, turn))
      .catch((error: unknown): ModelResponse => ({ parts: [], hasOutput: false, end: 'failed', error }))
    const { parts, usage, end } = response
    const stop = (stopReason: Outcome['stopReason'], diagnostic?: string): AskResult => ({
      parts,
      stopped: { stopReason, diagnostic },
    })
    if (usage) turn.record({ type: 'usage', usage })

    if (end === 'complete' && isEmpty(parts) && ++emptyResponses < MAX_EMPTY_ATTEMPTS && attempt < MAX_ATTEMPTS)
      continue
    if (end === 'complete') return { parts, usage }
    if (turn.signal.aborted) return stop('aborted')
    switch (end) {
      case 'refusal':
        return stop(end, `${model.name} or its content filter declined. Reword the task.`)
      case 'max-tokens': {
        const setting = model.endpoint.outputSetting
        return stop(
          end,
          `${model.name} reached its output limit. Ask for less at a time, raise ${setting}, or ${HOW_TO_CONTINUE}.`,
        )
      }
      case 'failed':
        break
    }

    const {
      cause,
      fix,
      transient,
      rejection,
      declined,
      waitMs = backOff(attempt),
    } = describeFailure(response.error, model)
    if (declined) return stop('refusal', `${cause}. ${fix}.`)
    if (rejection || !transient || response.hasOutput) return { ...stop('error', `${cause}. ${fix}.`), rejection }
    if (attempt === MAX_ATTEMPTS) return stop('error', `${cause}. Gave up after ${MAX_ATTEMPTS} attempts. ${fix}.`)
    if (waitMs > LONGEST_WAIT_MS) {
      const wait = `It asked for a wait of ${Math.ceil(waitMs / 1000)} s, and the longest allowed is ${LONGEST_WAIT_MS / 1000} s`
      return stop('error', `${cause}. ${wait}. ${fix}.`)
    }
    turn.progress()
    const waited = await sleep(waitMs, true, { signal: turn.signal }).catch(() => false)
    if (!waited) return stop('aborted')
  }
}

function isEmpty(parts: readonly Part[]): boolean {
  return parts.every((part) => part.type === 'reasoning' || (part.type === 'text' && part.text.trim() === ''))
}

/** With jitter, so that siblings that failed together do not all retry together. */
function backOff(attempt: number): number {
  return FIRST_WAIT_MS * 2 ** (attempt - 1) * (1 - Math.random() / 4)
}
