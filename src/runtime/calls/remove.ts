import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Worktree } from '../contract/events.ts'
import { type AgentId, isAgentId } from '../contract/ids.ts'
import type { Activation } from '../engine/activation.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { Runners } from '../engine/runners.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { DamagedLog } from '../store/format.ts'
import { type SessionKey, workspaceKeyOf } from '../store/store.ts'
import { rmSync } from '../util/busy-files.ts'
import { allHandled } from '../util/exhaustive.ts'

/** Other work gets a turn after this many logs. */
const BATCH = 50

interface Member {
  id: AgentId
  /** For a damaged session, present only if it is still held in memory. */
  agent?: Agent
  worktree?: Worktree
  damaged?: DamagedLog
}

function readMember(agents: Agents, { workspaceKey, id }: SessionKey): Member {
  try {
    const agent = agents.find({ workspaceKey, id })
    return { id, agent, worktree: agent?.session.worktree }
  } catch (error) {
    if (!(error instanceof DamagedLog)) throw error
    const agent = agents.openChildrenOf(workspaceKey).find((open) => open.id === id)
    const descriptor = error.readable.find((event) => event.type === 'descriptor')
    return { id, agent, worktree: descriptor?.worktree, damaged: error }
  }
}

function refusalToRemove(id: string, why: string, fix: string): Refusal {
  return new Refusal('UNAUTHORIZED', `${id} ${why}, so it was kept. ${fix}.`)
}

async function checkRemovable(
  { id, agent, worktree, damaged }: Member,
  take: Request<'remove'>['take'],
  { context }: Caller,
  runners: Runners,
): Promise<void> {
  const blocker = worktree && (await runners.run('removalBlocker', { context, worktree }))
  if (blocker) throw refusalToRemove(id, blocker.why, blocker.fix)
  if (!take.unread && agent?.session.outbox.length)
    throw refusalToRemove(id, 'has an outcome that nobody has read', 'Wait for it, or pass --force')
  if (take.unmerged) return
  if (damaged && damaged.damage !== 'corrupt')
    throw refusalToRemove(
      id,
      `may be sound, but cannot be read (${damaged.message})`,
      'Pass --force to delete it unseen',
    )
  const folder = join(context.dataDir, 'worktrees', id)
  if (damaged && !worktree && existsSync(folder))
    throw refusalToRemove(
      id,
      `is damaged and may have work in ${folder}`,
      'Pass --force, which leaves that folder and its branch',
    )
  const written = agent?.session.written ?? []
  if (worktree && (await runners.run('hasUnmergedWork', { context, worktree, written })))
    throw refusalToRemove(
      id,
      `has unmerged work on ${worktree.branch} or in ${worktree.path}`,
      'Land it, or pass --force',
    )
}

/** Deletes an agent with its descendants, their worktrees and their branches. */
export async function remove(
  { agents, live, runners }: Core<'agents' | 'live' | 'runners'>,
  caller: Caller,
  { agentId, take, dryRun, ...rest }: Request<'remove'>,
): Promise<Replies['remove']> {
  allHandled(rest)
  const { store } = agents
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  if (caller.activation) throw new Refusal('UNAUTHORIZED', 'Only the user removes agents. Ask your parent.')
  const id =
    isAgentId(agentId) && store.has({ workspaceKey, id: agentId }) ? agentId : ownDescendant(agents, caller, agentId).id
  const catalog = agents.catalogOf(workspaceKey)
  await catalog.scan()

  // A step that its workflow's caller continues or lands is live while that workflow is not.
  const running = (): Activation[] => catalog.subtreeOf(id).flatMap((each) => live.get(each) ?? [])
  const stopping = take.running ? running() : []
  const tops = stopping.filter(({ parent }) => !parent || !stopping.includes(parent))
  await Promise.all(tops.flatMap((top) => [top.interrupt('Removed by the user.', true), top.done]))
  const checkNotLive = (): void => {
    const top = running().at(-1)?.agent.id
    if (top) throw refusalToRemove(top, 'is running', 'Stop it first, or use rm --force')
    const parent = catalog.get(id)?.parent
    if (!take.running && parent && live.has(parent))
      throw refusalToRemove(
        id,
        `may still be needed by its running parent ${parent}`,
        'Wait for that one, or use rm --force',
      )
  }
  const sizes = (): string =>
    catalog
      .subtreeOf(id)
      .map((each) => statSync(store.pathOf({ workspaceKey, id: each }), { throwIfNoEntry: false })?.size)
      .join()

  checkNotLive()
  const checked = sizes()
  const members: Member[] = []
  // Children go first, so that a removal which is cut off leaves no agent without its parent.
  for (const each of catalog.subtreeOf(id)) {
    const member = readMember(agents, { workspaceKey, id: each })
    await checkRemovable(member, take, caller, runners)
    // A workflow may have thousands of logs.
    if (members.push(member) % BATCH === 0) await setImmediate()
  }
  // A follow-up may have come, and even settled, while git was being asked. No await from here until the logs are gone.
  checkNotLive()
  if (sizes() !== checked) throw refusalToRemove(id, 'was used just now', 'Try again')
  const removed = members.map((member) => member.id)
  if (dryRun) return { removed }

  for (const { id: each, agent } of members) {
    const notices = agent?.session.outbox.map(({ notice }) => notice.notice_id) ?? []
    if (notices.length > 0) agent?.appendOrRemember({ type: 'delivered', notices })
    if (agent) agents.closeIfDone(agent)
    rmSync(store.pathOf({ workspaceKey, id: each }), { force: true })
    catalog.drop(each)
  }
  for (const { worktree } of members)
    if (worktree) await runners.run('removeWorktree', { context: caller.context, worktree })
  return { removed }
}
