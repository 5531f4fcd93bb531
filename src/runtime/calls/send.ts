import type { Receipt, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { checkText, MAX_INBOX } from '../contract/input-limits.ts'
import { admit, ownChild } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { checkStillAllowed } from '../engine/rights.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { allHandled } from '../util/exhaustive.ts'
import { interruptedBy } from './interrupt.ts'
import { acknowledge, messageFrom } from './message.ts'

function continuableChild(agents: Agents, caller: Caller, id: string): Agent {
  const agent = ownChild(agents, caller, id)
  agent.intactLog()
  if (agent.session.descriptor.mode === 'continuable') return agent
  throw new Refusal('NOT_RESUMABLE', `${agent.id} was one-shot. Start a new agent, or pass it as fork_from.`)
}

export async function send(
  { agents, live, registry, closing }: Core<'agents' | 'live' | 'registry' | 'closing'>,
  caller: Caller,
  { callId, agentId, message: text, interrupt, ...rest }: Request<'send'>,
  signal?: AbortSignal,
): Promise<Receipt> {
  allHandled(rest)
  checkText('message', text)
  const { descriptor } = continuableChild(agents, caller, agentId).session
  checkStillAllowed(caller.context, descriptor.cwd)
  await registry.driver(descriptor.driver, caller.context).verify?.(descriptor, caller.context)

  // Looked up again: an agent that is not open may have changed during the await.
  const agent = continuableChild(agents, caller, agentId)
  const message = messageFrom(caller, callId, text)
  if (agent.session.known.has(message.id)) return acknowledge(live, agent, message.id)
  admit(caller, closing, signal)
  // A parked inbox must accept a message even when full, since only a message restarts it.
  if (agent.session.inbox.length >= MAX_INBOX && agent.session.parked === undefined) {
    throw new Refusal(
      'LIMIT_EXCEEDED',
      `${agent.id} has ${MAX_INBOX} messages waiting. Wait for it to work through some.`,
    )
  }
  let activation = live.get(agent.id)
  if (activation && !activation.settlement) activation.accept(message, interrupt ? interruptedBy(caller) : undefined)
  else activation = live.activate(caller, { id: agent.id, descriptor }, () => agents.reopen(agent, message))
  if (!caller.activation) {
    activation.tree.resetBudget()
    activation.resume(caller.context)
  }
  return acknowledge(live, agent, message.id)
}
