import type { Replies, Request } from '../contract/api.ts'
import { checkRoot } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { requestRow } from '../engine/open-requests.ts'
import { openRequests } from '../session/access.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'

/** The workspace's requests for access that wait for a person, at any depth. */
export function approvals(
  { live }: Core<'live'>,
  caller: Caller,
  { everywhere, ...rest }: Request<'approvals'>,
): Replies['approvals'] {
  allHandled(rest)
  checkRoot(caller)
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  const requests = live.all().flatMap(({ agent }) => {
    const rows = openRequests(agent.session).map((request) => requestRow(agent, request))
    if (agent.workspaceKey === workspaceKey) return rows
    return everywhere ? rows.map((row) => ({ ...row, workspace: agent.session.header.workspace })) : []
  })
  return { requests }
}
