// Tells a server's host what the runtime cannot: that the workspace has moved, or that the data directory was deleted.

import { statSync } from 'node:fs'
import { type Method, type Replies, type Request, type Service, serviceOf } from '../../runtime/contract/api.ts'
import { asRefusal, Refusal, refusalIn } from '../../runtime/contract/errors.ts'
import { inForm } from '../../runtime/contract/extension-form.ts'
import { isSettlement } from '../../runtime/contract/notice.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { readFolder } from '../../runtime/store/folders.ts'
import { Store, workspaceKeyOf } from '../../runtime/store/store.ts'
import { findRenamed, identityOf, isGone } from '../../runtime/util/folder-identity.ts'
import { followFolder, leftBehind, markFolder, whyElsewhere } from './follow.ts'
import { type Absent, OwnChildren } from './own-children.ts'

/** The root's service, with its agents following its folder, and a word for each one that is out of reach. */
export function withWhereabouts(service: Service, context: () => Promise<Context>): Service {
  let known: Whereabouts | undefined
  return serviceOf(async (method, request, signal) => {
    const now = await context()
    known ??= new Whereabouts(service, now)
    return known.call(method, request, signal)
  })
}

function idsIn(request: object): string[] {
  const {
    agentId,
    agentIds = [],
    forkFrom,
    base,
  } = request as Partial<Request<'start'> & Request<'wait'> & Request<'read'>>
  return [agentId, forkFrom, base, ...agentIds].flatMap((id) => id?.trim() ?? [])
}

function refusalFor({ absence }: Absent): Refusal {
  return new Refusal(absence.isLost ? 'NOT_RESUMABLE' : 'UNAUTHORIZED', absence.why)
}

class Whereabouts {
  private readonly store: Store
  private readonly children: OwnChildren
  private readonly service: Service
  private followed?: { identity: string | undefined; done: Promise<void> }
  private lookedAt?: string
  /** For the next result. */
  private readonly notes = new Set<string>()
  private hasHinted = false

  constructor(
    private readonly runtime: Service,
    private readonly context: Pick<Context, 'workspace' | 'dataDir' | 'depth' | 'env'>,
  ) {
    this.store = new Store(context.dataDir)
    this.children = new OwnChildren(context)
    this.service = {
      ...runtime,
      start: (request, signal) => this.giveWork(() => runtime.start(request, signal), request),
      send: (request, signal) => this.giveWork(() => runtime.send(request, signal)),
      workflow: (request, signal) =>
        this.giveWork(() => runtime.workflow(request, signal), { label: request.label, provider: 'workflow' }),
      land: (request, signal) => this.giveWork(() => runtime.land(request, signal)),
      wait: (request, signal) => this.wait(request, signal),
      collect: (request, signal) => this.collect(request, signal),
      markRead: (request, signal) => {
        this.children.markRead(request.noticeIds)
        return runtime.markRead(request, signal)
      },
      list: async (request, signal) => {
        const reply = await runtime.list(request, signal)
        if (reply.rows.length === 0) for (const hint of this.hints()) this.notes.add(hint)
        return reply
      },
    }
  }

  async call<Name extends Method>(method: Name, request: Request<Name>, signal?: AbortSignal): Promise<Replies[Name]> {
    await this.follow()
    this.lookIfChanged()
    try {
      return await this.service[method](request, signal)
    } catch (error) {
      throw this.explained(error, idsIn(request))
    }
  }

  /** Once for each folder that has the workspace's path. A failure holds no call up, and the next one tries again. */
  private follow(): Promise<void> | undefined {
    const { workspace, depth } = this.context
    if (depth > 0 || isGone(workspace)) return undefined
    const identity = identityOf(workspace)
    if (this.followed && this.followed.identity === identity) return this.followed.done
    const done = followFolder(this.runtime, this.context).catch((error) => {
      this.followed = undefined
      this.notes.add(`A workspace was moved, and its agents could not follow it yet. ${asRefusal(error).detail}`)
    })
    this.followed = { identity, done }
    return done
  }

  /** A look at every child's log would cost each call as much as there are children. */
  private lookIfChanged(): void {
    const { workspace } = this.context
    const record = this.store.folderRecordOf(workspaceKeyOf(workspace))
    const stamp = [this.children.stamp, changedAt(record)].join()
    if (stamp !== this.lookedAt || isGone(workspace)) this.children.look()
    this.lookedAt = stamp
  }

  private async giveWork<Reply extends { agentId: string }>(
    give: () => Promise<Reply>,
    named?: Pick<Request<'start'>, 'label' | 'provider'>,
  ): Promise<Reply> {
    const gone = this.whyGone()
    if (gone !== undefined) throw new Refusal('UNAVAILABLE', `Nothing was done. ${gone}`)
    const reply = await give()
    this.children.expect(reply.agentId, named)
    markFolder(this.context)
    return reply
  }

  private async wait(request: Request<'wait'>, signal?: AbortSignal): Promise<Replies['wait']> {
    const { children } = this
    // A host that was restarted does not know yet whom it waits for.
    const keepOnly = !request.agentIds && request.adopt && !children.isAnyDue ? children.meetOpen() : undefined
    for (const id of idsIn(request)) children.meet(id)
    let reply: Replies['wait'] | undefined
    try {
      return (reply = await this.waitAmongAbsent(request, signal))
    } finally {
      keepOnly?.(reply?.agentIds ?? [])
    }
  }

  private async waitAmongAbsent(request: Request<'wait'>, signal?: AbortSignal): Promise<Replies['wait']> {
    const { agentIds: named, until } = request
    const { children, runtime } = this
    const absentNow = (): string[] =>
      children.absent().flatMap(({ id, isDue }) => ((named ? idsIn(request).includes(id) : isDue) ? [id] : []))
    for (;;) {
      const absent = absentNow()
      const rest = named?.filter((id) => !absent.includes(id.trim()))
      // Like any settlement, theirs ends a wait for any, and does not end a wait for all.
      const isOver = absent.length > 0 && until === 'any'
      try {
        const reply = await runtime.wait(
          { ...request, agentIds: rest, ...(isOver && { deadline: Date.now() }) },
          signal,
        )
        this.lookIfChanged()
        const agentIds = [...new Set([...absentNow(), ...reply.agentIds])]
        return { ...reply, agentIds, timedOut: reply.timedOut && !isOver }
      } catch (error) {
        children.look()
        if (signal?.aborted || absentNow().length <= absent.length) throw error
      }
    }
  }

  private async collect(request: Request<'collect'>, signal?: AbortSignal): Promise<Replies['collect']> {
    const { about = [], except = [], again } = request
    const absent = this.children.absent()
    const isAbsent = (id: string): boolean => absent.some((child) => child.id === id)
    const reply = await this.runtime
      .collect({ ...request, about: request.about?.filter((id) => !isAbsent(id)) }, signal)
      .catch((error) => {
        this.children.look()
        return this.children.absent().length > absent.length ? undefined : Promise.reject(error)
      })
    if (!reply) return this.collect(request, signal)
    const running = new Set(reply.running.map(({ agentId }) => agentId))
    for (const notice of reply.notices.filter(isSettlement))
      this.children.collected(notice, !running.has(notice.agent_id))

    const due = absent.filter(({ id, isDue }) => isDue && (about.includes(id) || !except.includes(id)))
    const repeated = absent.filter(({ id, isDue }) => again && !isDue && about.includes(id))
    // A runtime that is about to leave may still answer for them, and knows only that a file is missing.
    const [unread, repeats] = [reply.notices.slice(0, reply.unread), reply.notices.slice(reply.unread)]
    const theirs = unread.filter((notice) => !(isSettlement(notice) && isAbsent(notice.agent_id)))
    const settlementsOf = (some: Absent[]): Replies['collect']['notices'] =>
      some.map(({ absence }) => absence.settlement)
    const notes = [this.whyGone() ?? [], ...this.notes].flat()
    this.notes.clear()
    return {
      ...reply,
      notices: [...settlementsOf(due), ...theirs, ...repeats, ...settlementsOf(repeated)],
      unread: due.length + theirs.length,
      ...(notes.length > 0 && { notes }),
    }
  }

  private whyGone(): string | undefined {
    const { workspace } = this.context
    if (!isGone(workspace)) return undefined
    const identity = this.followed?.identity
    const to =
      readFolder(this.store, workspaceKeyOf(workspace))?.movedTo ?? (identity && findRenamed(workspace, identity))
    const field = inForm(this.context.env, 'folder')
    const inApp = field ? ` To do so, change ${field}.` : ''
    return to
      ? `The workspace ${workspace} was moved to ${to}, and this server does not follow it. Open the host there, where its agents are.${inApp}`
      : `The workspace ${workspace} was moved or deleted. Put it back, or open the host where it is now: its agents follow it there.${inApp}`
  }

  /** Once: every new project is empty, and most have nothing to do with one that is gone. */
  private hints(): string[] {
    if (this.hasHinted) return []
    const { workspace, depth } = this.context
    const isEmpty = this.store.idsIn(workspaceKeyOf(workspace)).length === 0
    const hints = depth === 0 && isEmpty && !isGone(workspace) ? leftBehind(this.context) : []
    this.hasHinted = hints.length > 0
    return hints
  }

  /** The runtime knows only that an agent is not here. */
  private explained(error: unknown, ids: string[]): unknown {
    const { code, detail } = refusalIn(error) ?? {}
    if (code !== 'UNKNOWN_AGENT' && code !== 'UNAUTHORIZED') return error
    this.children.look()
    const absent = this.children.absent().find(({ id }) => ids.includes(id))
    if (absent) return refusalFor(absent)
    const why = this.whyGone() ?? ids.map((id) => whyElsewhere(id, this.context)).find(Boolean)
    if (why !== undefined) return new Refusal(code, this.whyGone() ? `${detail} ${why}` : why)
    return error
  }
}

function changedAt(path: string): number | undefined {
  try {
    return statSync(path).ctimeMs
  } catch {
    return undefined
  }
}
