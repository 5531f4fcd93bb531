// Which agents a caller may act on.

import { Refusal, RuntimeClosing } from '../contract/errors.ts'
import type { Header } from '../contract/events.ts'
import { isAgentId } from '../contract/ids.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { type SessionKey, workspaceKeyOf } from '../store/store.ts'
import { ellipsize } from '../util/text.ts'
import type { Caller } from './caller.ts'

function notHere(agents: Agents, id: string): Refusal {
  if (isAgentId(id) && agents.store.hasAnywhere(id)) {
    return new Refusal('UNAUTHORIZED', `${id} belongs to another workspace. Reach it from a server in that workspace.`)
  }
  return new Refusal(
    'UNKNOWN_AGENT',
    `There is no agent ${JSON.stringify(ellipsize(id, 80))}. Our ids start with "sa_" and are not your host's own agents; list_agents shows them.`,
  )
}

/** Where an agent of the caller's workspace is kept. It reads no log, so `checkDescendant` must follow. */
export function keyInWorkspace(agents: Agents, caller: Caller, text: string): SessionKey {
  const id = text.trim()
  const key = isAgentId(id) && { workspaceKey: workspaceKeyOf(caller.context.workspace), id }
  if (key && (agents.inMemory(key) ?? agents.store.has(key))) return key
  throw notHere(agents, id)
}

function findInWorkspace(agents: Agents, caller: Caller, text: string): Agent {
  const key = keyInWorkspace(agents, caller, text)
  const agent = agents.find(key)
  if (agent) return agent
  throw notHere(agents, key.id)
}

export function isDescendant({ activation }: Caller, { ancestors }: Header): boolean {
  return !activation || ancestors.includes(activation.agent.id)
}

export function checkDescendant(caller: Caller, header: Header): void {
  if (isDescendant(caller, header)) return
  throw new Refusal('UNAUTHORIZED', `${header.id} is not one of your descendants. list_agents shows those that are.`)
}

/** Whether the agent is a step of a workflow that the caller started. */
export function isOwnStep({ activation }: Caller, { session: { header, descriptor } }: Agent): boolean {
  return descriptor.role === 'step' && header.ancestors.at(-2) === activation?.agent.id
}

/** A step belongs to its workflow while that runs, and otherwise to whoever called the workflow. */
function checkStepIsFree(agents: Agents, caller: Caller, { id, workspaceKey, session, parentId }: Agent): void {
  const workflow = session.header.ancestors.at(-1)
  const isRunning = workflow && agents.inMemory({ workspaceKey, id: workflow })?.session.live
  if (isRunning && workflow !== caller.activation?.agent.id) {
    throw new Refusal(
      'UNAUTHORIZED',
      `${id} is a step of the workflow ${workflow}, which is still running. Wait for that, or interrupt it.`,
    )
  }
  if (session.live || session.outbox.length > 0)
    throw new Refusal(
      'UNAUTHORIZED',
      `${id} is at work for ${parentId ?? 'the host'}. Try again once that has its outcome.`,
    )
}

/** The caller's direct child, or a step that is free: the only agents that it may message, land or fork. */
export function ownChild(agents: Agents, caller: Caller, id: string): Agent {
  const agent = findInWorkspace(agents, caller, id)
  const own = caller.activation?.agent.id
  if (agent.parentId === own) return agent
  if (isOwnStep(caller, agent) || agent.marker.parentId === own) {
    checkStepIsFree(agents, caller, agent)
    return agent
  }
  throw new Refusal(
    'UNAUTHORIZED',
    `${agent.id} is not your own child: its parent is ${agent.parentId ?? 'the host'}. Go through its parent, or start an agent of your own.`,
  )
}

/** Any agent below the caller, which it may interrupt, wait for or read. */
export function ownDescendant(agents: Agents, caller: Caller, id: string): Agent {
  const agent = findInWorkspace(agents, caller, id)
  checkDescendant(caller, agent.session.header)
  return agent
}

/** Only a person widens rights. A server or a command that was started inside a child is no person. */
export function checkRoot({ activation, context }: Caller): void {
  if (!activation && context.depth === 0) return
  throw new Refusal(
    'UNAUTHORIZED',
    'Only the user sees and answers requests for access, and this call comes from inside an agent.',
  )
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
