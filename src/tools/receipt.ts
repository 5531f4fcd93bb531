import * as z from 'zod'
import type { Receipt } from '../runtime/contract/api.ts'
import { describeDelivery } from '../runtime/contract/delivery.ts'
import { asRefusal, Refusal } from '../runtime/contract/errors.ts'
import type { JsonObject } from '../runtime/contract/events.ts'
import { renderNotice } from '../runtime/contract/notice-text.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import { type CallContext, type Collected, type DraftResult, noticeShape, type ResultBody } from './definition.ts'

// What `subagent` and `send_message` answer once their message is accepted.

export const receiptOutput = {
  agent_id: z.string(),
  message_id: z.string(),
  status: z.enum(['running', 'idle', 'ready', 'done']),
  result: noticeShape.optional(),
}

function deliveryFields({ delivery }: Receipt): JsonObject {
  return delivery ? { delivery: delivery.as, ahead: delivery.ahead } : {}
}

function stateOf({ status, waitingFor }: Collected['running'][number]): string {
  if (waitingFor === 'answer') return 'waits for your answer to its question: give it with send_message'
  if (waitingFor === 'server') return 'waits for a server with its keys'
  return status === 'idle' ? 'is waiting on its own children' : 'is running'
}

function stillWorking(receipt: Receipt, now: Collected['running'][number], noteChars: number): ResultBody {
  const { agentId, messageId, delivery, notes: whole } = receipt
  const { status, waitingFor } = now
  const notes = whole.map((note) => ellipsize(oneLine(note), noteChars))
  // It has the answer, and has asked again.
  const isPast = delivery?.as === 'answer' && waitingFor === 'answer'
  const told = delivery && !isPast ? describeDelivery(delivery) : ''
  const all = told && (delivery?.whyNotSteered || delivery?.ahead) ? [told, ...notes] : notes
  return {
    text: [
      `${agentId} ${stateOf(now)} (message ${messageId} is accepted).${told ? ` ${told}` : ''} Its outcome will come with a later result of these tools; wait_agent waits for it.`,
      ...notes.map((note) => `Note: ${note}`),
    ].join('\n'),
    structured: {
      agent_id: agentId,
      message_id: messageId,
      status,
      ...(waitingFor && { waiting_for: waitingFor }),
      ...deliveryFields(receipt),
      ...(all.length > 0 && { notes: all }),
    },
  }
}

function longestNote({ notes }: Receipt): number {
  return Math.max(0, ...notes.map(({ length }) => length))
}

export function receiptOnly(receipt: Receipt): DraftResult {
  return { size: longestNote(receipt), body: ({ size }) => stillWorking(receipt, receipt, size) }
}

/** Ends with the settlement, a waking report or the caller's time. `accepted` says what a failure here leaves in force. */
export async function waitForChild(agentId: string, accepted: string, call: CallContext): Promise<void> {
  call.awaiting([agentId])
  try {
    await call.service.wait(
      { agentIds: [agentId], until: 'all', questions: true, deadline: call.deadline },
      call.signal,
    )
  } catch (error) {
    const { code, detail } = asRefusal(error)
    throw new Refusal(code, `${accepted}; only the wait failed, and wait_agent can take it up. ${detail}`)
  }
}

/** The rest of a call that has started a child. */
export async function finishStart(
  receipt: Receipt,
  inBackground: boolean | undefined,
  call: CallContext,
): Promise<DraftResult> {
  if (inBackground) return receiptOnly(receipt)
  try {
    return await awaitOutcome(receipt, call)
  } finally {
    // A person who presses Esc wants the work stopped. A child that is interrupted leaves its own children running.
    if (call.signal.aborted && call.cancelStops()) await call.service.interrupt({ agentId: receipt.agentId })
  }
}

export async function awaitOutcome(receipt: Receipt, call: CallContext): Promise<DraftResult> {
  const { agentId, messageId, mode, delivery } = receipt
  await waitForChild(agentId, `${agentId} has the message, so do not send it again`, call)
  return {
    about: [agentId],
    again: true,
    resultOf: agentId,
    size: longestNote(receipt),
    body({ running, result, size }) {
      if (!result) return stillWorking(receipt, running[0] ?? { agentId, status: 'running' }, size)
      const late = delivery?.whyNotSteered ? `${delivery.whyNotSteered}, so this waited for that turn to end.` : ''
      const next = mode === 'continuable' ? `\nsend_message continues ${agentId} with its history.` : ''
      return {
        text: `${renderNotice(result)}${late && `\n${late}`}${next}`,
        structured: {
          agent_id: agentId,
          message_id: messageId,
          status: mode === 'continuable' ? 'ready' : 'done',
          ...deliveryFields(receipt),
          ...(late && { notes: [late] }),
          result,
        },
        isError: result.stop_reason !== 'completed',
      }
    },
  }
}
