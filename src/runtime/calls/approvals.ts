import type { OpenRequest, Replies, Request } from '../contract/api.ts'
import { checkRoot } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { openRequests } from '../session/access.ts'
import type { Agent } from '../store/agent.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'

function requestsOf({ id: agent_id, session }: Agent): OpenRequest[] {
  const { label } = session.descriptor
  return openRequests(session).map(({ id, access, reason }) => ({ request_id: id, agent_id, label, ...access, reason }))
}

/** The workspace's requests for access that wait for a person, at any depth. */
export function approvals(
  { live }: Core<'live'>,
  caller: Caller,
  { ...rest }: Request<'approvals'>,
): Replies['approvals'] {
  allHandled(rest)
  checkRoot(caller)
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  return { requests: live.all().flatMap(({ agent }) => (agent.workspaceKey === workspaceKey ? requestsOf(agent) : [])) }
}
