// A server's own memory of its children. It is all that is left of them once the data directory is deleted.

import { existsSync } from 'node:fs'
import { type AgentId, isAgentId, noticeIdFor } from '../../runtime/contract/ids.ts'
import type { Settlement } from '../../runtime/contract/notice.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { pathOfWorkspace } from '../../runtime/store/folders.ts'
import { Store, workspaceKeyOf } from '../../runtime/store/store.ts'
import { lastEvents } from '../../runtime/store/tail.ts'
import { identityOf } from '../../runtime/util/folder-identity.ts'

type Named = Partial<Pick<Settlement, 'label' | 'provider'>>

interface Child extends Named {
  id: AgentId
  /** That of the folder in which its log was seen. `rm` leaves this folder, and a deleted data directory does not. */
  kept: string | undefined
  /** This server has yet to pass its settlement on. */
  isDue: boolean
  /** The ids of its settlements that were collected. */
  notices: Set<string>
  /** Once the runtime no longer has it in this workspace. */
  absence?: { why: string; isLost: boolean; settlement: Settlement }
}
export type Absent = Child & Required<Pick<Child, 'absence'>>

export class OwnChildren {
  private readonly children = new Map<string, Child>()
  private readonly store: Store
  private readonly workspaceKey: string

  constructor(private readonly context: Pick<Context, 'workspace' | 'dataDir'>) {
    this.store = new Store(context.dataDir)
    this.workspaceKey = workspaceKeyOf(context.workspace)
  }

  get isAnyDue(): boolean {
    for (const { isDue } of this.children.values()) if (isDue) return true
    return false
  }

  /** Changes when logs may have gone. */
  get stamp(): string | undefined {
    const sessions = this.store.sessionsOf(this.workspaceKey)
    return identityOf(sessions) ?? (existsSync(sessions) ? 'there' : undefined)
  }

  /** Notes a child whose settlement is to come. */
  expect(id: string, named: Named = {}): void {
    if (!isAgentId(id)) return
    const { label, provider } = { ...named, ...this.children.get(id) }
    this.children.set(id, { id, label, provider, kept: this.stamp, isDue: true, notices: new Set() })
  }

  /** The same for a child that is waited for, unless it is known or is not of this workspace. */
  meet(id: string): void {
    if (!this.children.has(id) && isAgentId(id) && this.store.has({ workspaceKey: this.workspaceKey, id }))
      this.expect(id)
  }

  /** Meets every child that a wait could take over, until the returned function is told which ones it did. */
  meetOpen(): (awaited: readonly string[]) => void {
    const strangers = this.store.markedChildrenOf(this.workspaceKey).filter((id) => !this.children.has(id))
    for (const id of strangers) this.meet(id)
    return (awaited) => {
      const kept = new Set(awaited)
      for (const id of strangers) if (!kept.has(id) && !this.children.get(id)?.absence) this.children.delete(id)
    }
  }

  /** `isLast` says that it has not been continued since. */
  collected({ agent_id, notice_id, label, provider }: Settlement, isLast: boolean): void {
    const child = this.children.get(agent_id)
    if (!child) return
    Object.assign(child, { label, provider })
    if (isLast) child.notices.add(notice_id)
  }

  markRead(noticeIds: readonly string[]): void {
    for (const child of this.children.values())
      if (child.isDue && noticeIds.some((id) => child.notices.has(id))) child.isDue = false
  }

  absent(): Absent[] {
    return [...this.children.values()].filter((child): child is Absent => child.absence !== undefined)
  }

  /** Finds out which logs have gone, and why. */
  look(): void {
    const { store, workspaceKey, stamp } = this
    for (const child of this.children.values()) {
      const { id } = child
      if (store.has({ workspaceKey, id })) child.absence = undefined
      else if (!child.absence) {
        const otherKey = store.workspaceKeyWith(id)
        if (otherKey !== undefined) child.absence = this.moved(child, otherKey)
        else if (stamp === undefined || stamp !== child.kept) child.absence = this.lost(child)
        else this.children.delete(id)
      }
      if (child.absence) child.notices.add(child.absence.settlement.notice_id)
    }
  }

  private lost(child: Child): Child['absence'] {
    const why = `${child.id} was lost when the data directory ${this.context.dataDir} was deleted: its history and any worktree are gone, and it runs no more. What it wrote in the workspace is still there. Start a new agent.`
    return { why, isLost: true, settlement: failure(child, why) }
  }

  private moved(child: Child, workspaceKey: string): Child['absence'] {
    const { id } = child
    const to = pathOfWorkspace(this.store, workspaceKey) ?? 'another path'
    const why = `${id} went with the workspace, which was moved from ${this.context.workspace} to ${to}. Open the host there, to read or continue it.`
    const isSettled = ({ type }: { type: string }): boolean => type === 'settled'
    const last = lastEvents(this.store.pathOf({ workspaceKey, id }), (some) => some.some(isSettled)).findLast(isSettled)
    const own = last?.type === 'settled' ? last.notice : undefined
    return {
      why,
      isLost: false,
      settlement: own ? { ...own, notes: [...(own.notes ?? []), why] } : failure(child, why),
    }
  }
}

function failure({ id, label = id, provider = 'unknown' }: Child, diagnostic: string): Settlement {
  const notice_id = noticeIdFor(`${id} absent`)
  return {
    source: 'subagent-settled',
    notice_id,
    agent_id: id,
    label,
    stop_reason: 'error',
    output: '',
    diagnostic,
    provider,
  }
}
