import { isAbsolute, resolve } from 'node:path'
import type { Event } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { clipNotice } from '../contract/notice-fit.ts'
import { isSettlement } from '../contract/notice.ts'
import { isWakingReport } from '../session/session.ts'
import type { Pending } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { DamagedLog } from '../store/format.ts'
import { reportsTo, type Topics } from './topics.ts'

/** A bound on what is copied out of a child's log, which keeps the whole. A script cannot page, so it gets all. */
const COPY_CHARS = 256_000

/** The events that put a child's notice into its parent's log. What is on a branch is not in the parent's tree. */
function eventsForParent(child: Agent, { notice, wakes }: Pending): Event[] {
  const changed = isSettlement(notice)
    ? (notice.changed_files ?? []).filter((file) => notice.branch === undefined || isAbsolute(file))
    : []
  const { descriptor, worktree, server, skipsWorkflow } = child.session
  const landedIn = isSettlement(notice) && notice.landing?.landed ? worktree?.checkout : undefined
  const files = changed.map((file) => resolve(landedIn ?? descriptor.cwd, file))
  const copy = descriptor.role === 'step' && !skipsWorkflow ? notice : clipNotice(notice, COPY_CHARS)
  const received: Event = { type: 'received', notice: copy, wakes, server }
  return files.length > 0 ? [{ type: 'changed', files }, received] : [received]
}

/** Moves notices from children to their parents. */
export class Delivery {
  constructor(
    private readonly agents: Agents,
    private readonly topics: Topics,
    private readonly wakeParent: (id: AgentId) => void,
  ) {}

  /**
   * Hands the child's notices below `seq`, which are on disk, to its parent. An agent gets a copy in its own log.
   * The root has no log, so its notices stay in the child's outbox until a result has carried them.
   */
  async deliver(child: Agent, seq: number): Promise<void> {
    const { agents, topics } = this
    const { workspaceKey, parentId } = child
    const due = child.session.outbox.filter((pending) => pending.seq < seq)
    const wakes = due.some(isWakingReport)
    child.markSynced(seq)
    if (parentId === undefined) return wakes ? topics.raise(reportsTo(workspaceKey)) : undefined
    if (due.length === 0) return
    try {
      const parent = agents.find({ workspaceKey, id: parentId })
      const events = due.flatMap((pending) =>
        parent?.session.known.has(pending.notice.notice_id) ? [] : eventsForParent(child, pending),
      )
      if (events.length > 0) parent?.append(...events)
      if (wakes) {
        topics.raise(reportsTo(parentId))
        this.wakeParent(parentId)
      }
      await parent?.sync()
    } catch (error) {
      if (!(error instanceof DamagedLog)) throw error
      // A parent that a newer release wrote is sound, so its notices stay due for that release.
      if (error.damage === 'unsupported') return
      // A damaged parent log can take no more notices. They stay readable in the child's log.
    }
    child.append({ type: 'delivered', notices: due.map(({ notice }) => notice.notice_id) })
    agents.closeIfDone(child)
  }
}
