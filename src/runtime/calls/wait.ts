import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { reportsTo, SERVERS } from '../engine/topics.ts'
import { hasWakingReport, orphansIn, ownedBy, unreadOf } from '../engine/unread.ts'
import type { Agents } from '../store/agents.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'

/** Just after a crash it is not yet clear which servers are gone. */
function areOwnersKnown({ agents, servers }: Core<'agents' | 'servers'>, { context }: Caller): boolean {
  return agents
    .openChildrenOf(workspaceKeyOf(context.workspace))
    .every(({ session }) => !servers.isExpected(session.owner))
}

/** Takes over the children of servers that are gone. */
function adoptOrphans(
  { agents, servers }: Core<'agents' | 'servers'>,
  caller: Caller,
  only: string[] | undefined,
): void {
  const children = orphansIn(agents, servers, caller.context).filter(({ id }) => only?.includes(id) ?? true)
  for (const child of children) child.appendOrRemember({ type: 'adopted', server: caller.context.server })
}

function workingOrUnread(agents: Agents, caller: Caller): string[] {
  if (!caller.activation) return ownedBy(agents, caller.context).map(({ id }) => id)
  return [...caller.activation.liveChildren, ...unreadOf(agents, caller).map(({ notice }) => notice.agent_id)]
}

export async function wait(
  core: Core<'agents' | 'live' | 'servers' | 'topics'>,
  caller: Caller,
  { agentIds: asked, until, deadline, adopt, ...rest }: Request<'wait'>,
  signal?: AbortSignal,
): Promise<Replies['wait']> {
  allHandled(rest)
  const { agents, live, topics } = core
  const { activation, context } = caller
  const limit = { deadline, signal }
  // Repeated ids are dropped first, since each look-up may read a whole log.
  const named = asked && [...new Set(asked)].map((id) => ownDescendant(agents, caller, id).id)
  const adopts = adopt && !activation
  const only = adopt === 'named' ? named : undefined
  if (adopts) {
    await topics.until([SERVERS], () => areOwnersKnown(core, caller), limit)
    adoptOrphans(core, caller, only)
  }
  const agentIds = [...new Set(named ?? workingOrUnread(agents, caller))]

  const hasEnded = (id: string): boolean => {
    const { fault } = live.get(id) ?? {}
    if (fault)
      throw new Refusal(fault.code, `${id} is held up, and goes on by itself once this is mended. ${fault.detail}`)
    return !live.has(id)
  }
  const isOver = (): boolean =>
    agentIds.length === 0 || (until === 'all' ? agentIds.every(hasEnded) : agentIds.some(hasEnded))
  const watched = [...agentIds, reportsTo(activation?.agent.id ?? workspaceKeyOf(context.workspace))]
  const waiting = topics.until(watched, () => isOver() || hasWakingReport(agents, caller), limit)
  const [turn] = activation?.work ?? []
  const shown = turn?.during({ for: 'children' }, () => waiting) ?? waiting
  const ended = await (activation?.whileWaiting(shown) ?? waiting)
  // A server may have gone meanwhile, and its child's settlement would be given now and again later.
  if (adopts) adoptOrphans(core, caller, only)
  return { agentIds, timedOut: !ended }
}
