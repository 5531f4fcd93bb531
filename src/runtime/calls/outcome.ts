import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Settlement } from '../contract/notice.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { outcomeOf } from '../session/outcome.ts'
import type { Agent } from '../store/agent.ts'
import { allHandled } from '../util/exhaustive.ts'
import { ellipsize } from '../util/text.ts'

function endingIn(agent: Agent, messageId: string): Settlement | undefined {
  return agent.damage ? undefined : outcomeOf(agent.events(), messageId)?.own
}

/** Waits until the activation that got the message has ended. No report ends this wait, and it marks nothing read. */
export async function outcome(
  { agents, live, takeovers, topics }: Core<'agents' | 'live' | 'takeovers' | 'topics'>,
  caller: Caller,
  { agentId, messageId, ...rest }: Request<'outcome'>,
  signal?: AbortSignal,
): Promise<Replies['outcome']> {
  allHandled(rest)
  const agent = ownDescendant(agents, caller, agentId)
  if (!agent.session.known.has(messageId)) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${agent.id} has no message ${JSON.stringify(ellipsize(messageId, 80))}. Pass the messageId that its start or follow-up gave.`,
    )
  }
  const activation = live.get(agent.id)
  let ending = endingIn(agent, messageId)
  if (activation && (!ending || ending.notice_id === activation.settlement?.notice_id)) {
    const isOver = (): boolean => {
      if (live.get(agent.id) === activation) return false
      // At once, since a move or a removal may be waiting to take the log.
      ending ??= endingIn(activation.agent, messageId) ?? activation.settlement
      return true
    }
    const waiting = topics.until([agent.id], isOver, { signal })
    if (!caller.activation && agent.parentId === undefined) takeovers.watch(caller.context, [agent.id], waiting)
    await (caller.activation?.whileWaiting(waiting) ?? waiting)
  } else await agent.syncAppended()
  if (ending) return { settlement: ending }
  throw (
    activation?.fault ??
    new Refusal('UNAVAILABLE', `${agent.id} could not be settled. runtime.log in the data directory says why.`)
  )
}
