import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { type NoticeId, noticeIdFor } from '../contract/ids.ts'
import { checkText, MAX_REPORTS_PER_TURN } from '../contract/input-limits.ts'
import type { Activation } from '../engine/activation.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { TurnInbox } from '../engine/turn-inbox.ts'
import { allHandled } from '../util/exhaustive.ts'

function inboxForAsking({ agent, inbox, ownQuestion }: Activation, output: string): TurnInbox {
  if (!inbox || agent.session.turn?.stopped !== undefined)
    throw new Refusal('UNAUTHORIZED', `The turn of ${agent.id} is over, so it cannot wait for an answer. End the turn.`)
  if (ownQuestion && ownQuestion.output !== output) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      'You already wait for the answer to another question, so this one was not sent. Ask it once that has come.',
    )
  }
  return inbox
}

export async function report(
  { delivery, ports }: Core<'delivery' | 'ports'>,
  caller: Caller,
  { callId, output, wait, ...rest }: Request<'report'>,
  signal?: AbortSignal,
): Promise<Replies['report']> {
  allHandled(rest)
  const { activation, context } = caller
  if (!activation) {
    throw new Refusal(
      'UNAUTHORIZED',
      'report is for a child to tell its parent something, and you are the root, which has no parent. Answer the user directly.',
    )
  }
  const { agent } = activation
  if (activation.settlement || agent.session.descriptor.mode === 'one-shot') {
    throw new Refusal(
      'UNAUTHORIZED',
      `Only a live continuable agent can report, and ${agent.id} is not one. Its final answer reaches its parent by itself.`,
    )
  }
  if (agent.session.descriptor.role === 'step')
    throw new Refusal('UNAUTHORIZED', 'Your parent is a script, which reads only your final answer. Put it there.')
  checkText('output', output)
  const inbox = wait ? inboxForAsking(activation, output) : undefined
  const open = agent.session.question?.notice
  // The same question is the same call, made again after a crash or a timeout.
  const noticeId = wait && open?.output === output ? (open.notice_id as NoticeId) : noticeIdFor(callId)
  if (!agent.session.known.has(noticeId)) {
    if ((agent.session.turn?.reports ?? 0) >= MAX_REPORTS_PER_TURN) {
      throw new Refusal(
        'LIMIT_EXCEEDED',
        `This turn has sent ${MAX_REPORTS_PER_TURN} reports. Put the rest in your final answer.`,
      )
    }
    const notice = { source: 'subagent-report', notice_id: noticeId, agent_id: agent.id, output } as const
    if (wait) agent.append({ type: 'reported', notice: { ...notice, question: true }, wakes: true })
    else agent.append({ type: 'reported', notice, wakes: context.settings.reportDelivery === 'wakeup' })
  }
  if (inbox) {
    // No later notice would take a question along, so it is tried until the parent has it.
    activation.tellParent().catch(ports.warn)
    return { noticeId, answer: await inbox.answer(signal) }
  }
  const { seq } = agent.session
  await agent.sync()
  // The report is on disk. If the parent's log refuses it now, it is delivered with the next notice.
  await delivery.deliver(agent, seq).catch(ports.warn)
  return { noticeId }
}
