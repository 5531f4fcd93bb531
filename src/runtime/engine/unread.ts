// Which notices a caller has yet to read. An agent's are in its own log. The root's are in its children's outboxes,
// with a copy for each server that sent the child work.
import type { Context } from '../contract/settings.ts'
import { isWakingReport } from '../session/session.ts'
import type { Outgoing, Pending } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { workspaceKeyOf } from '../store/store.ts'
import type { Caller } from './caller.ts'
import type { Core } from './core.ts'

/** The servers that have notices of this child to read, now or when it settles. */
export function ownersOf({ session: { live, listeners, outbox } }: Agent): string[] {
  return [...new Set([...(live ? listeners : []), ...outbox.flatMap(({ dueTo }) => [...dueTo])])]
}

/** The root's open children that have or will have notices for this server. */
export function ownedBy(agents: Agents, { workspace, server }: Context): Agent[] {
  return agents
    .openChildrenOf(workspaceKeyOf(workspace))
    .filter(({ session }) => (session.live && session.listeners.has(server)) || session.outbox.some(isDueTo(server)))
}

export function isDueTo(server: string): (pending: Outgoing) => boolean {
  return ({ dueTo }) => dueTo.has(server)
}

/** How many notices of servers that are gone a wait would add to this one's. */
export function countOrphans({ agents, servers }: Core<'agents' | 'servers'>, { workspace, server }: Context): number {
  const isOrphan = ({ dueTo, readBy }: Outgoing): boolean =>
    !dueTo.has(server) && !readBy.has(server) && (dueTo.size === 0 || [...dueTo].some((each) => servers.isGone(each)))
  return agents.openChildrenOf(workspaceKeyOf(workspace)).flatMap((child) => child.syncedNotices().filter(isOrphan))
    .length
}

/** Takes the place of those among the child's owners that are gone. */
export function adopt({ agents, servers }: Core<'agents' | 'servers'>, child: Agent, server: string): void {
  const owners = ownersOf(child)
  const from = owners.filter((each) => each !== server && servers.isGone(each))
  if (from.length === 0 && owners.length > 0) return
  child.appendOrRemember({ type: 'adopted', server, from })
  agents.closeIfDone(child)
}

export function noticesFor(agents: Agents, context: Context): Pending[] {
  return ownedBy(agents, context).flatMap((child) => child.syncedNotices().filter(isDueTo(context.server)))
}

/** Oldest first. */
export function unreadOf(agents: Agents, { activation, context }: Caller): Pending[] {
  return activation ? activation.agent.session.unread : noticesFor(agents, context).sort((a, b) => a.at - b.at)
}

export function hasWakingReport(
  agents: Agents,
  { activation, context }: Caller,
  except?: ReadonlySet<string>,
): boolean {
  return (activation?.agent.session.unread ?? noticesFor(agents, context)).some(
    (pending) => isWakingReport(pending) && !except?.has(pending.notice.agent_id),
  )
}
