// Which requests for access are open, and which server is to put each to its user.
import type { OpenRequest } from '../contract/api.ts'
import type { Context } from '../contract/settings.ts'
import { openRequests } from '../session/access.ts'
import type { AccessRequest } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import type { Core } from './core.ts'
import { ownedBy } from './unread.ts'

/** The servers whose wait has returned a request. */
const returnedTo = new WeakMap<AccessRequest, string[]>()

export function requestRow({ id: agent_id, session }: Agent, { id, access, reason }: AccessRequest): OpenRequest {
  return { request_id: id, agent_id, label: session.descriptor.label, ...access, reason }
}

/** Those of the server's own children, at any depth. A server that was started inside a child has no user. */
export function requestsDueTo(
  { agents, live }: Core<'agents' | 'live'>,
  context: Context,
): { agent: Agent; request: AccessRequest }[] {
  const open = live.all().flatMap(({ agent }) => openRequests(agent.session).map((request) => ({ agent, request })))
  if (open.length === 0 || context.depth > 0) return []
  const owned = new Set(ownedBy(agents, context).map(({ id }) => id))
  return open.filter(({ agent }) => [agent.id, ...agent.session.header.ancestors].some((id) => owned.has(id)))
}

/** Those that no wait of this server has returned yet. */
export function newRequestsFor(core: Core<'agents' | 'live'>, context: Context): AccessRequest[] {
  return requestsDueTo(core, context)
    .map(({ request }) => request)
    .filter((request) => !returnedTo.get(request)?.includes(context.server))
}

/** Gives the ids of the new ones, which are then new no more. */
export function takeNewRequests(core: Core<'agents' | 'live'>, context: Context): string[] {
  const taken = newRequestsFor(core, context)
  for (const request of taken) returnedTo.set(request, [...(returnedTo.get(request) ?? []), context.server])
  return taken.map(({ id }) => id)
}
