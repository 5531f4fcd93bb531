// Which notices a caller has yet to read. An agent's are in its own log. The root's are in its children's outboxes,
// and each child's belong to one server.
import type { Context } from '../contract/settings.ts'
import { isWakingReport } from '../session/session.ts'
import type { Pending } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { workspaceKeyOf } from '../store/store.ts'
import type { Caller } from './caller.ts'
import type { Servers } from './servers.ts'

/** The root's open children whose notices belong to this server. */
export function ownedBy(agents: Agents, { workspace, server }: Context): Agent[] {
  return agents.openChildrenOf(workspaceKeyOf(workspace)).filter(({ session }) => session.owner === server)
}

/** The root's open children whose server is gone. */
export function orphansIn(agents: Agents, servers: Servers, { workspace }: Context): Agent[] {
  return agents.openChildrenOf(workspaceKeyOf(workspace)).filter(({ session }) => servers.isGone(session.owner))
}

/** Oldest first. */
export function unreadOf(agents: Agents, { activation, context }: Caller): Pending[] {
  if (activation) return activation.agent.session.unread
  return ownedBy(agents, context)
    .flatMap((child) => child.syncedNotices())
    .sort((a, b) => a.at - b.at)
}

export function hasWakingReport(agents: Agents, caller: Caller): boolean {
  if (caller.activation) return caller.activation.agent.session.unread.some(isWakingReport)
  return ownedBy(agents, caller.context).some((child) => child.syncedNotices().some(isWakingReport))
}
