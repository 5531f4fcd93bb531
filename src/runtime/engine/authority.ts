// Which agents a caller may act on.

import { Refusal, RuntimeClosing } from '../contract/errors.ts'
import { isAgentId } from '../contract/ids.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { ellipsize } from '../util/text.ts'
import type { Caller } from './caller.ts'

function findInWorkspace(agents: Agents, caller: Caller, text: string): Agent {
  const id = text.trim()
  const agent = isAgentId(id) ? agents.find({ workspaceKey: workspaceKeyOf(caller.context.workspace), id }) : undefined
  if (agent) return agent
  if (isAgentId(id) && agents.store.hasAnywhere(id)) {
    throw new Refusal('UNAUTHORIZED', `${id} belongs to another workspace. Reach it from a server in that workspace.`)
  }
  throw new Refusal(
    'UNKNOWN_AGENT',
    `There is no agent ${JSON.stringify(ellipsize(id, 80))}. Our ids start with "sa_" and are not your host's own agents; list_agents shows them.`,
  )
}

/** The caller's direct child: the only kind of agent that it may message or fork. */
export function ownChild(agents: Agents, caller: Caller, id: string): Agent {
  const agent = findInWorkspace(agents, caller, id)
  if (agent.parentId === caller.activation?.agent.id) return agent
  throw new Refusal(
    'UNAUTHORIZED',
    `${agent.id} is not your own child: its parent is ${agent.parentId ?? 'the host'}. Go through its parent, or start an agent of your own.`,
  )
}

/** Any agent below the caller, which it may interrupt, wait for or read. */
export function ownDescendant(agents: Agents, caller: Caller, id: string): Agent {
  const agent = findInWorkspace(agents, caller, id)
  if (!caller.activation || agent.session.header.ancestors.includes(caller.activation.agent.id)) return agent
  throw new Refusal('UNAUTHORIZED', `${agent.id} is not one of your descendants. list_agents shows those that are.`)
}

/** A service that outlives its activation, in a plugin or a stray process, must not act for the next one. */
export function checkLive({ activation }: Caller): void {
  if (!activation?.settlement) return
  throw new Refusal('UNAUTHORIZED', `${activation.agent.id} has settled and acts no more. Its parent can continue it.`)
}

/** The last check before a start or a message is accepted. No await may come between this and the append. */
export function admit(caller: Caller, closing: AbortSignal, signal: AbortSignal | undefined): void {
  signal?.throwIfAborted()
  if (closing.aborted) throw new RuntimeClosing()
  checkLive(caller)
  const agent = caller.activation?.agent
  // An external program's call can arrive after the interrupt, and would start work that the interrupt has missed.
  if (agent?.session.turn?.stopped !== undefined) {
    throw new Refusal(
      'UNAUTHORIZED',
      `The turn of ${agent.id} was interrupted, so it can hand out no more work. End the turn.`,
    )
  }
}
