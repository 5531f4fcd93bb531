// Only a cache: lowdb rewrites its whole document on each change and never syncs it, so it could not hold the sessions.

import { statSync } from 'node:fs'
import { chmod } from 'node:fs/promises'
import { setImmediate } from 'node:timers/promises'
import { Low } from 'lowdb'
import { JSONFile } from 'lowdb/node'
import * as z from 'zod'
import type { Damage } from '../contract/api.ts'
import { agentId } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { stopReason } from '../contract/notice.ts'
import { STEP_STATES } from '../contract/run-progress.ts'
import { mode } from '../contract/settings.ts'
import { progressOf } from '../session/run-progress.ts'
import { sessionOf } from '../session/session.ts'
import type { Session } from '../session/state.ts'
import { PRIVATE_FILE } from './durable.ts'
import { DamagedLog } from './format.ts'
import { Log, versionOf } from './log.ts'
import type { Store } from './store.ts'

const WRITE_DELAY_MS = 2000

const summary = z.object({
  id: agentId,
  parent: agentId.optional(),
  createdAt: z.number(),
  updatedAt: z.number(),
  /** The log's length and time when this was read from it. */
  version: z.string(),
  depth: z.int(),
  label: z.string(),
  provider: z.string(),
  mode,
  stopReason: stopReason.optional(),
  /** Only a workflow has them. */
  steps: z.record(z.enum(STEP_STATES), z.int()).optional(),
})
type Summary = z.infer<typeof summary>
const document = z.object({ rows: z.array(summary) })

export type CatalogRow = Summary | (Pick<Summary, 'id' | 'parent' | 'createdAt' | 'version'> & { damage: Damage })

export function summarize(session: Session, version: string): Summary {
  const { header, descriptor, createdAt, updatedAt, lastSettlement, run } = session
  const { label, provider } = descriptor
  const position = { id: header.id, parent: header.ancestors.at(-1), depth: header.depth }
  return {
    ...position,
    createdAt,
    updatedAt,
    version,
    label,
    provider,
    mode: descriptor.mode,
    stopReason: lastSettlement?.stop_reason,
    steps: run && progressOf(run).steps,
  }
}

function byCreation(a: CatalogRow, b: CatalogRow): number {
  return a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1)
}

/** One workspace's rows for listing. All of it can be rebuilt from the logs, so it is written late and never synced. */
export class Catalog {
  private readonly rows = new Map<AgentId, CatalogRow>()
  private families?: Map<AgentId | undefined, CatalogRow[]>
  private readonly db: Low<unknown>
  private loaded?: Promise<void>
  private scanned?: { version: string | undefined; done: Promise<void> }
  private timer?: NodeJS.Timeout
  private written = Promise.resolve()

  constructor(
    private readonly store: Store,
    private readonly workspaceKey: string,
  ) {
    this.db = new Low<unknown>(new JSONFile(store.catalogOf(workspaceKey)), {})
  }

  get(id: AgentId): CatalogRow | undefined {
    return this.rows.get(id)
  }

  /** In the order of creation. */
  childrenOf(parent: AgentId | undefined): readonly CatalogRow[] {
    this.families ??= this.group()
    return this.families.get(parent) ?? []
  }

  /** The agent and its descendants, each after its own children. */
  subtreeOf(id: AgentId): AgentId[] {
    return [...this.childrenOf(id).flatMap((child) => this.subtreeOf(child.id)), id]
  }

  put(row: CatalogRow): void {
    const old = this.rows.get(row.id)
    this.rows.set(row.id, row)
    this.timer ??= setTimeout(() => void this.flush(), WRITE_DELAY_MS).unref()
    if (old && (old.parent !== row.parent || old.createdAt !== row.createdAt)) this.families = undefined
    if (!this.families) return
    const family = this.families.get(row.parent) ?? []
    this.families.set(row.parent, family)
    if (old) family[family.lastIndexOf(old)] = row
    else family.splice(family.findLastIndex((other) => byCreation(other, row) < 0) + 1, 0, row)
  }

  /** Rereads a row whose log has changed. Returns false if the row moved or went, which spoils a walk in progress. */
  refresh(row: CatalogRow): boolean {
    const stats = statSync(this.store.pathOf({ workspaceKey: this.workspaceKey, id: row.id }), {
      throwIfNoEntry: false,
    })
    const failed = 'damage' in row && row.damage === 'unavailable'
    if (!stats) this.drop(row.id)
    else if (failed || versionOf(stats) !== row.version) this.read(row.id)
    return this.families !== undefined
  }

  /** Brings the set of rows in line with the directory. */
  async scan(): Promise<void> {
    await this.load()
    const stats = statSync(this.store.sessionsOf(this.workspaceKey), { throwIfNoEntry: false })
    const version = stats && versionOf(stats)
    if (!this.scanned || this.scanned.version !== version) this.scanned = { version, done: this.reconcile() }
    await this.scanned.done.catch((error) => {
      this.scanned = undefined
      throw error
    })
  }

  drop(id: AgentId): void {
    this.rows.delete(id)
    this.families = undefined
  }

  async flush(): Promise<void> {
    if (this.timer) this.written = this.written.then(() => this.write())
    clearTimeout(this.timer)
    this.timer = undefined
    await this.written
  }

  private async write(): Promise<void> {
    await this.load()
    this.db.data = { rows: [...this.rows.values()].filter((row) => !('damage' in row)) }
    try {
      await this.db.write()
      await chmod(this.store.catalogOf(this.workspaceKey), PRIVATE_FILE)
    } catch {
      // A catalog that cannot be written only makes the next listing slower.
    }
  }

  private load(): Promise<void> {
    this.loaded ??= this.db.read().then(
      () => {
        const stored = document.safeParse(this.db.data).data?.rows ?? []
        for (const row of stored) if (!this.rows.has(row.id)) this.rows.set(row.id, row)
      },
      () => {},
    )
    return this.loaded
  }

  private async reconcile(): Promise<void> {
    const present = new Set(this.store.idsIn(this.workspaceKey))
    for (const id of this.rows.keys()) if (!present.has(id)) this.drop(id)
    let reads = 0
    for (const id of present) {
      if (this.rows.has(id)) continue
      this.families = undefined
      this.read(id)
      // Rebuilding a large catalog must not stall the children that are working.
      if (++reads % 100 === 0) await setImmediate()
    }
  }

  private read(id: AgentId): void {
    const path = this.store.pathOf({ workspaceKey: this.workspaceKey, id })
    try {
      const { log, events } = Log.open(path)
      this.put(summarize(sessionOf(events), log.version))
    } catch (error) {
      if (!(error instanceof DamagedLog)) throw error
      const stats = statSync(path, { throwIfNoEntry: false })
      if (!stats) return this.drop(id)
      // With no header to say otherwise, it is shown as a child of the root.
      const header = error.readable[0]
      const parent = header?.type === 'header' ? header.ancestors.at(-1) : undefined
      this.put({
        id,
        parent,
        createdAt: header?.at ?? stats.birthtimeMs,
        version: versionOf(stats),
        damage: error.damage,
      })
    }
  }

  private group(): Map<AgentId | undefined, CatalogRow[]> {
    const families = new Map<AgentId | undefined, CatalogRow[]>()
    for (const row of [...this.rows.values()].sort(byCreation)) {
      const family = families.get(row.parent) ?? []
      family.push(row)
      families.set(row.parent, family)
    }
    return families
  }
}
