import type { Replies, Request } from '../contract/api.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller, Core } from '../engine/core.ts'
import { Refusal } from '../contract/errors.ts'
import { hasWakingReport, orphans, ownedBy, unreadOf } from '../engine/delivery.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { reportsTo, SERVERS } from '../engine/topics.ts'

/** Just after a crash it is not yet clear which servers are gone. */
function areOwnersKnown({ agents, servers }: Core, { context }: Caller): boolean {
  return agents
    .openChildrenOf(workspaceKeyOf(context.workspace))
    .every(({ session }) => !servers.awaited.has(session.owner ?? ''))
}

/** Takes over the children of servers that are gone. */
function adopt(core: Core, caller: Caller, only: string[] | undefined): void {
  const children = orphans(core, caller).filter(({ id }) => only?.includes(id) ?? true)
  for (const child of children) child.note({ type: 'adopted', server: caller.context.server })
}

function workingOrUnread(core: Core, caller: Caller): string[] {
  if (!caller.activation) return ownedBy(core, caller).map(({ id }) => id)
  const working = [...caller.activation.children].map(({ agent }) => agent.id)
  return [...working, ...unreadOf(core, caller).map(({ notice }) => notice.agent_id)]
}

export async function wait(
  core: Core,
  caller: Caller,
  request: Request<'wait'>,
  signal?: AbortSignal,
): Promise<Replies['wait']> {
  const { activation, context } = caller
  const limit = { deadline: request.deadline, signal }
  // Each look-up may read a log.
  const named = request.agentIds && [...new Set(request.agentIds)].map((id) => ownDescendant(core, caller, id).id)
  const adopts = request.adopt && !activation
  const only = request.adopt === 'named' ? named : undefined
  if (adopts) {
    await core.topics.until([SERVERS], () => areOwnersKnown(core, caller), limit)
    adopt(core, caller, only)
  }
  const agentIds = [...new Set(named ?? workingOrUnread(core, caller))]

  const hasEnded = (id: string): boolean => {
    const { fault } = core.live.get(id) ?? {}
    if (fault)
      throw new Refusal(fault.code, `${id} is held up, and goes on by itself once this is mended. ${fault.detail}`)
    return !core.live.has(id)
  }
  const isOver = (): boolean =>
    agentIds.length === 0 || (request.until === 'all' ? agentIds.every(hasEnded) : agentIds.some(hasEnded))
  const topics = [...agentIds, reportsTo(activation?.agent.id ?? workspaceKeyOf(context.workspace))]
  const waiting = core.topics.until(topics, () => isOver() || hasWakingReport(core, caller), limit)
  const ended = await (activation?.turn?.whileWaiting(waiting) ?? waiting)
  // A server may have gone meanwhile, and its child's settlement would be given now and again later.
  if (adopts) adopt(core, caller, only)
  return { agentIds, timedOut: !ended }
}
