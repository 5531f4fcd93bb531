import { setTimeout as sleep } from 'node:timers/promises'
import type { Part } from '../../../runtime/contract/events.ts'
import type { Usage } from '../../../runtime/contract/notice.ts'
import type { Outcome, Turn } from '../../../runtime/contract/provider.ts'
import type { Model, Request } from './apis.ts'
import { describeFailure, GO_ON, type Objection } from './failure.ts'
import { type Reply, readReply } from './reply.ts'

const ATTEMPTS = 5
/** An empty response is mostly a slip, but a model that has nothing to add gives one every time. */
const EMPTY_ATTEMPTS = 2
const FIRST_WAIT_MS = 500
const LONGEST_WAIT_MS = 60_000

export interface Answer {
  parts: Part[]
  /** Present when the parts are not a whole response, which ends the turn. */
  stopped?: Outcome
  /** With `stopped`: the turn need not end if the caller mends this. */
  objection?: Objection
  usage?: Usage
}

/** One step's request, with its retries. A slot is held only while a request is in flight. */
export async function ask(model: Model, request: Request, turn: Turn): Promise<Answer> {
  if (!turn.signal.aborted) turn.step()
  if (turn.signal.aborted) return { parts: [], stopped: { stopReason: 'aborted' } }

  let empties = 0
  for (let attempt = 1; ; attempt++) {
    const reply = await turn
      .queued(() => readReply(model, request, turn))
      .catch((error: unknown): Reply => ({ parts: [], begun: false, end: 'failed', error }))
    const { parts, usage, end } = reply
    const stop = (stopReason: Outcome['stopReason'], diagnostic?: string): Answer => ({
      parts,
      stopped: { stopReason, diagnostic },
    })
    if (usage) turn.record({ type: 'usage', usage })

    if (end === 'whole' && isEmpty(parts) && ++empties < EMPTY_ATTEMPTS && attempt < ATTEMPTS) continue
    if (end === 'whole') return { parts, usage }
    if (turn.signal.aborted) return stop('aborted')
    if (end === 'refusal') return stop(end, `${model.name} or its content filter declined. Reword the task.`)
    if (end === 'max-tokens') {
      const setting = model.endpoint.outputSetting
      return stop(end, `${model.name} reached its output limit. Ask for less at a time, raise ${setting}, or ${GO_ON}.`)
    }

    const {
      cause,
      fix,
      transient,
      objection,
      declined,
      waitMs = backOff(attempt),
    } = describeFailure(reply.error, model)
    if (declined) return stop('refusal', `${cause}. ${fix}.`)
    if (objection || !transient || reply.begun) return { ...stop('error', `${cause}. ${fix}.`), objection }
    if (attempt === ATTEMPTS) return stop('error', `${cause}. Gave up after ${ATTEMPTS} attempts. ${fix}.`)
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

/** With jitter, so that siblings that failed together do not return together. */
function backOff(attempt: number): number {
  return FIRST_WAIT_MS * 2 ** (attempt - 1) * (1 - Math.random() / 4)
}
