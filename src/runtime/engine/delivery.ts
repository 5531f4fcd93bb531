import { resolve } from 'node:path'
import type { Agent } from '../store/agent.ts'
import type { Replies, Request } from '../contract/api.ts'
import { ownDescendant } from './authority.ts'
import type { Caller, Core } from './core.ts'
import { Refusal } from '../contract/errors.ts'
import type { Event } from '../contract/events.ts'
import { noticeIdFor } from '../contract/ids.ts'
import { checkText, MAX_REPORTS_PER_TURN } from '../contract/input-limits.ts'
import { clipNotice, isSettlement, type Notice } from '../contract/notice.ts'
import type { Pending } from '../session/session.ts'
import { DamagedLog } from '../store/format.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { reportsTo } from './topics.ts'

/** A bound on what is copied out of a child's log, which keeps the whole. */
const COPY_CHARS = 256_000
/** No result has room for more. */
const MOST_AT_ONCE = 200

export async function report(
  core: Core,
  caller: Caller,
  { callId, output }: Request<'report'>,
): Promise<Replies['report']> {
  const { activation, context } = caller
  if (!activation) {
    throw new Refusal(
      'UNAUTHORIZED',
      'report is for a child to tell its parent something, and you are the root, which has no parent. Answer the user directly.',
    )
  }
  const { agent } = activation
  if (activation.settlement || agent.session.descriptor.mode === 'one-shot') {
    throw new Refusal(
      'UNAUTHORIZED',
      `Only a live continuable agent can report, and ${agent.id} is not one. Its final answer reaches its parent by itself.`,
    )
  }
  checkText('output', output)
  const noticeId = noticeIdFor(callId)
  if (!agent.session.known.has(noticeId)) {
    if ((agent.session.turn?.reports ?? 0) >= MAX_REPORTS_PER_TURN) {
      throw new Refusal(
        'LIMIT_EXCEEDED',
        `This turn has sent ${MAX_REPORTS_PER_TURN} reports. Put the rest in your final answer.`,
      )
    }
    const notice = { source: 'subagent-report', notice_id: noticeId, agent_id: agent.id, output } as const
    agent.append({ type: 'reported', notice, wakes: context.settings.reportDelivery === 'wakeup' })
  }
  const { seq } = agent.session
  await agent.sync()
  // It is safe now: if the parent's disk refuses it, it goes with the next notice.
  await deliver(core, agent, seq).catch(core.warn)
  return { noticeId }
}

function isWakingReport({ notice, wakes }: Pending): boolean {
  return wakes && !isSettlement(notice)
}

/** The events that put a child's notice into its parent's log. */
function receipts(child: Agent, { notice, wakes }: Pending): Event[] {
  const changed = isSettlement(notice) && notice.branch === undefined ? (notice.changed_files ?? []) : []
  const files = changed.map((file) => resolve(child.session.descriptor.cwd, file))
  const received: Event = { type: 'received', notice: clipNotice(notice, COPY_CHARS), wakes }
  return files.length > 0 ? [{ type: 'changed', files }, received] : [received]
}

/**
 * Hands the child's notices below `seq`, which are on disk, to its parent. An agent gets a copy in its own log.
 * The root has no log, so its notices stay in the child's outbox until a result has carried them.
 */
export async function deliver(core: Core, child: Agent, seq: number): Promise<void> {
  const due = child.session.outbox.filter((pending) => pending.seq < seq)
  const wakes = due.some(isWakingReport)
  child.announced = Math.max(child.announced, seq)
  if (child.parentId === undefined) return wakes ? core.topics.raise(reportsTo(child.workspaceKey)) : undefined
  if (due.length === 0) return
  try {
    const parent = core.agents.find({ workspaceKey: child.workspaceKey, id: child.parentId })
    const events = due.flatMap((pending) =>
      parent?.session.known.has(pending.notice.notice_id) ? [] : receipts(child, pending),
    )
    if (events.length > 0) parent?.append(...events)
    if (wakes) core.topics.raise(reportsTo(child.parentId))
    if (wakes) core.live.get(child.parentId)?.nudge()
    await parent?.sync()
  } catch (error) {
    // A damaged parent hears nothing more. The child's own log still has it all.
    if (!(error instanceof DamagedLog)) throw error
  }
  child.append({ type: 'delivered', notices: due.map(({ notice }) => notice.notice_id) })
  core.agents.closeIfDone(child)
}

export function announcedBy({ session, announced }: Agent): Pending[] {
  return session.outbox.filter(({ seq }) => seq < announced)
}

/** The root's open children whose notices belong to this server. */
export function ownedBy({ agents }: Core, { context }: Caller): Agent[] {
  return agents
    .openChildrenOf(workspaceKeyOf(context.workspace))
    .filter(({ session }) => session.owner === context.server)
}

/** The root's open children whose server is gone. */
export function orphans({ agents, servers }: Core, { context }: Caller): Agent[] {
  return agents.openChildrenOf(workspaceKeyOf(context.workspace)).filter(({ session }) => servers.isGone(session.owner))
}

/** Oldest first. */
export function unreadOf(core: Core, caller: Caller): Pending[] {
  if (caller.activation) return caller.activation.agent.session.unread
  return ownedBy(core, caller)
    .flatMap(announcedBy)
    .sort((a, b) => a.at - b.at)
}

export function hasWakingReport(core: Core, caller: Caller): boolean {
  if (caller.activation) return caller.activation.agent.session.unread.some(isWakingReport)
  return ownedBy(core, caller).some((child) => announcedBy(child).some(isWakingReport))
}

export function collect(core: Core, caller: Caller, request: Request<'collect'>): Replies['collect'] {
  const about = new Set(request.about)
  const except = new Set(request.except)
  const unread = unreadOf(core, caller)
    .map(({ notice }) => notice)
    .filter((notice) => about.has(notice.agent_id) || !(isSettlement(notice) && except.has(notice.agent_id)))
  const ordered = [
    ...unread.filter((notice) => about.has(notice.agent_id)),
    ...unread.filter((notice) => !about.has(notice.agent_id)),
  ]
  const settled = new Set(unread.filter(isSettlement).map((notice) => notice.agent_id))
  const running = [...about].flatMap((agentId) => {
    const activation = core.live.get(agentId)
    return activation ? [{ agentId, status: activation.isIdle ? ('idle' as const) : ('running' as const) }] : []
  })
  const repeated = request.again ? [...about].filter((id) => !settled.has(id) && !core.live.has(id)) : []
  const repeats = repeated.flatMap((id) => ownDescendant(core, caller, id).session.lastSettlement ?? [])
  const taken = request.whole ? ordered : ordered.slice(0, MOST_AT_ONCE)
  const clip = (notice: Notice): Notice =>
    request.whole ? notice : clipNotice(notice, caller.context.settings.limits.resultChars)
  const abandoned = caller.activation ? 0 : orphans(core, caller).flatMap(announcedBy).length
  return {
    notices: [...taken, ...repeats].map(clip),
    unread: taken.length,
    more: ordered.length - taken.length + abandoned,
    running,
  }
}

export function markRead(core: Core, caller: Caller, { noticeIds }: Request<'markRead'>): null {
  const among = (pending: Pending[]): string[] =>
    pending.map(({ notice }) => notice.notice_id).filter((id) => noticeIds.includes(id))
  if (caller.activation) {
    const { agent } = caller.activation
    const notices = among(agent.session.unread)
    if (notices.length > 0) agent.append({ type: 'read', notices })
    return null
  }
  for (const child of ownedBy(core, caller)) {
    const notices = among(child.session.outbox)
    if (notices.length === 0) continue
    child.note({ type: 'delivered', notices })
    core.agents.closeIfDone(child)
  }
  return null
}
