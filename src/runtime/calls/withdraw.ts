import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { checkLive, ownChild } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { Agent } from '../store/agent.ts'
import { allHandled } from '../util/exhaustive.ts'
import { ellipsize } from '../util/text.ts'

function tooLate({ id }: Agent, messageId: string): Refusal {
  return new Refusal(
    'INVALID_ARGUMENT',
    `${id} has already taken ${messageId}, so it cannot be withdrawn. Interrupt it, or send a correction with steer.`,
  )
}

/** Takes back a message that is queued or parked. Doing so again changes nothing. */
export async function withdraw(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { agentId, messageId, ...rest }: Request<'withdraw'>,
): Promise<Replies['withdraw']> {
  allHandled(rest)
  checkLive(caller)
  const agent = ownChild(agents, caller, agentId)
  const { inbox, known, withdrawn } = agent.session
  if (!known.has(messageId)) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${agent.id} has no message ${JSON.stringify(ellipsize(messageId, 80))}. Its transcript names those that have not run yet.`,
    )
  }
  if (!withdrawn.has(messageId)) {
    const message = inbox.find(({ id }) => id === messageId)
    const activation = live.get(agent.id)
    if (!message || activation?.inbox?.isOnItsWay(messageId)) throw tooLate(agent, messageId)
    agent.append({ type: 'withdrawn', messageId: message.id })
    activation?.wake()
  }
  await agent.sync()
  return { agentId: agent.id }
}
