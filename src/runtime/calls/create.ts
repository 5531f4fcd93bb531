// Writes a new child's log and begins its activation, for `start` and `workflow`.

import type { Receipt } from '../contract/api.ts'
import { type Descriptor, type Event, type EventOf, FORMAT, formatOf, type Rights } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { admit, ownChild } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { acknowledge } from './message.ts'

interface NewChild {
  id: AgentId
  depth: number
  descriptor: Descriptor
  rights: Rights
  inherited: Event[]
  message: EventOf<'message'>
}

export async function createChild(
  { agents, live, servers, closing }: Core<'agents' | 'live' | 'servers' | 'closing'>,
  caller: Caller,
  { id, depth, descriptor: planned, rights, inherited, message }: NewChild,
  signal: AbortSignal | undefined,
): Promise<Receipt> {
  const { context, activation: parent } = caller
  const key = { workspaceKey: workspaceKeyOf(context.workspace), id }
  const isStep = parent?.agent.session.run !== undefined
  const descriptor: Descriptor = isStep ? { ...planned, role: 'step' } : planned
  const ancestors = parent ? [...parent.agent.session.header.ancestors, parent.agent.id] : []
  const opening: Event[] = [descriptor, rights, ...inherited, message]
  const format = opening.every((each) => formatOf(each) === 1) ? 1 : FORMAT
  const events: Event[] = [{ type: 'header', format, id, workspace: context.workspace, ancestors, depth }, ...opening]
  return live.activate(caller, { id, descriptor }, (begin) => {
    if (agents.store.has(key)) return acknowledge(live, ownChild(agents, caller, id), message.id)
    admit(caller, closing, signal)
    // Steps have a limit of their own.
    if (!isStep) parent?.tree.checkRoom(context)
    const { agent, tree } = begin(agents.create(key, events))
    if (!isStep) tree.countAgent()
    if (!parent) servers.noteWork(context.server)
    return acknowledge(live, agent, message.id)
  })
}
