import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { noticeIdFor } from '../contract/ids.ts'
import { checkText, MAX_REPORTS_PER_TURN } from '../contract/input-limits.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { allHandled } from '../util/exhaustive.ts'

export async function report(
  { delivery, ports }: Core<'delivery' | 'ports'>,
  caller: Caller,
  { callId, output, ...rest }: Request<'report'>,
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
  checkText('output', output)
  const noticeId = noticeIdFor(callId)
  if (!agent.session.known.has(noticeId)) {
    if ((agent.session.turn?.reports ?? 0) >= MAX_REPORTS_PER_TURN) {
      throw new Refusal(
        'LIMIT_EXCEEDED',
        `This turn has sent ${MAX_REPORTS_PER_TURN} reports. Put the rest in your final answer.`,
      )
    }
    const notice = { source: 'subagent-report', notice_id: noticeId, agent_id: agent.id, output } as const
    agent.append({ type: 'reported', notice, wakes: context.settings.reportDelivery === 'wakeup' })
  }
  const { seq } = agent.session
  await agent.sync()
  // The report is on disk. If the parent's log refuses it now, it is delivered with the next notice.
  await delivery.deliver(agent, seq).catch(ports.warn)
  return { noticeId }
}
