import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Activation } from '../engine/activation.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { newRequestsFor, takeNewRequests } from '../engine/open-requests.ts'
import { newsFor, reportsTo, requestsIn, SERVERS } from '../engine/topics.ts'
import { adopt, hasWakingReport, ownedBy, ownersOf, unreadOf } from '../engine/unread.ts'
import type { Agent } from '../store/agent.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'

/** Just after a crash it is not yet clear which servers are gone. */
function areOwnersKnown({ agents, servers }: Core<'agents' | 'servers'>, { context }: Caller): boolean {
  const owners = agents.openChildrenOf(workspaceKeyOf(context.workspace)).flatMap(ownersOf)
  return !owners.some((server) => servers.isExpected(server))
}

/** Takes over the children of servers that are gone. */
function adoptOrphans(core: Core<'agents' | 'servers'>, { context }: Caller, only: string[] | undefined): void {
  for (const child of core.agents.openChildrenOf(workspaceKeyOf(context.workspace)))
    if (only?.includes(child.id) ?? true) adopt(core, child, context.server)
}

/**
 * A server that has given work itself does not wait for `others`, the jobs that it only took over. One that has given
 * none is a host that was restarted, and has come back for them.
 */
function workingOrUnread(
  { agents, servers }: Core<'agents' | 'servers'>,
  caller: Caller,
): { ids: string[]; others: string[] } {
  const { activation, context } = caller
  if (activation) {
    const unread = unreadOf(agents, caller).map(({ notice }) => notice.agent_id)
    return { ids: [...activation.liveChildren, ...unread], others: [] }
  }
  const owned = ownedBy(agents, context)
  const isOwn = ({ session }: Agent): boolean => session.senders.has(context.server)
  const hasWork = servers.hasWork(context.server) || owned.some(isOwn)
  const others = new Set(owned.filter((child) => hasWork && child.session.live && !isOwn(child)))
  return {
    ids: owned.flatMap((child) => (others.has(child) ? [] : [child.id])),
    others: [...others].map(({ id }) => id),
  }
}

/** Whether the child waits for an answer from this caller, which has been told. */
function asks({ agent, question }: Activation, { activation }: Caller): boolean {
  if (!question || agent.parentId !== activation?.agent.id) return false
  if (activation) return activation.agent.session.known.has(question.notice_id)
  return agent.session.outbox.every(({ notice, seq }) => notice.notice_id !== question.notice_id || agent.isSynced(seq))
}

export async function wait(
  core: Core<'agents' | 'live' | 'servers' | 'takeovers' | 'topics'>,
  caller: Caller,
  { agentIds: asked, until, deadline, adopt: adoption, questions, requests, leave, ...rest }: Request<'wait'>,
  signal?: AbortSignal,
): Promise<Replies['wait']> {
  allHandled(rest)
  const { agents, live, topics } = core
  const { activation, context } = caller
  const limit = { deadline, signal }
  // Repeated ids are dropped first, since each look-up may read a whole log.
  const named = asked && [...new Set(asked)].map((id) => ownDescendant(agents, caller, id).id)
  const adopts = adoption && !activation
  const only = adoption === 'named' ? named : undefined
  if (adopts) {
    await topics.until([SERVERS], () => areOwnersKnown(core, caller), limit)
    adoptOrphans(core, caller, only)
  }
  const { ids, others } = named ? { ids: named, others: [] } : workingOrUnread(core, caller)
  const left = new Set(leave)
  for (const id of named ?? []) left.delete(id)
  const agentIds = [...new Set(ids)].filter((id) => !left.has(id))

  const hasEnded = (id: string): boolean => {
    const child = live.get(id)
    const { fault } = child ?? {}
    // An agent would only ask its model what to do, and that is to wait.
    if (fault && !activation)
      throw new Refusal(fault.code, `${id} is held up, and goes on by itself once this is mended. ${fault.detail}`)
    return !child || (questions === true && asks(child, caller))
  }
  const isOver = (): boolean =>
    agentIds.length === 0 || (until === 'all' ? agentIds.every(hasEnded) : agentIds.some(hasEnded))
  // A parent that is steered must read that now, and not when its children are done.
  const hasNews = (): boolean => hasWakingReport(agents, caller, left) || (activation?.inbox?.hasSteer ?? false)
  const parent = activation?.agent.id ?? workspaceKeyOf(context.workspace)
  const asksPerson = requests === true && !activation
  const hasRequest = (): boolean => asksPerson && newRequestsFor(core, context).length > 0
  const watched = [...agentIds, reportsTo(parent), newsFor(parent), ...(asksPerson ? [requestsIn(parent)] : [])]
  const hasResult = (): boolean => isOver() || hasNews()
  const waiting = topics.until(watched, () => hasResult() || hasRequest(), limit)
  if (!activation) core.takeovers.watch(context, agentIds, waiting)
  if (!activation) core.servers.noteWait(context.server, agentIds, waiting)
  const [turn] = activation?.work ?? []
  const shown = turn?.during({ for: 'children' }, () => waiting) ?? waiting
  const ended = await (activation?.whileWaiting(shown) ?? waiting)
  // A result goes out first, since a form can hold it up for long.
  const isOnlyAsked = asksPerson && ended && !hasResult()
  // A server may have gone meanwhile, and its child's settlement would be given now and again later.
  if (adopts) adoptOrphans(core, caller, only)
  return {
    agentIds,
    timedOut: !ended,
    ...(isOnlyAsked && { asked: takeNewRequests(core, context) }),
    ...(others.length > 0 && { others: others.filter((id) => live.has(id)) }),
  }
}
