import PQueue from 'p-queue'
import type { Event, EventOf } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { sessionOf } from '../session/session.ts'
import { Agent } from './agent.ts'
import { Catalog, summarize } from './catalog.ts'
import { stampEvents } from './format.ts'
import { Log } from './log.ts'
import { type LogIndex, LogIndexes } from './log-index.ts'
import type { SessionKey, Store } from './store.ts'

const CATALOG_IDLE_MS = 60_000

/**
 * Finds agents. Those that are live or have undelivered notices are open: held in memory and marked on disk.
 * Any other is read from its log for each use, and must be looked up again after an await.
 */
export class Agents {
  /** Moves between workspaces take turns. */
  readonly moves = new PQueue({ concurrency: 1 })
  private readonly open = new Map<AgentId, Agent>()
  private readonly catalogs = new Map<string, { catalog: Catalog; unload: NodeJS.Timeout }>()
  private readonly indexes = new LogIndexes()
  private lastCreated = 0

  constructor(readonly store: Store) {}

  /** An open agent, unless another program has changed its log. Reads nothing. */
  inMemory({ workspaceKey, id }: SessionKey): Agent | undefined {
    const held = this.open.get(id)
    if (held?.workspaceKey !== workspaceKey) return undefined
    return held.session.live || held.damage || held.intactLog().isCurrent() ? held : undefined
  }

  /** For a call that only reads, and so need not stall the others with a long log. Throws a `DamagedLog`. */
  indexOf(key: SessionKey): Promise<LogIndex> {
    const damage = this.inMemory(key)?.damage
    return damage ? Promise.reject(damage) : this.indexes.of(this.store.pathOf(key))
  }

  /** Throws a `DamagedLog`. */
  find({ workspaceKey, id }: SessionKey): Agent | undefined {
    const held = this.open.get(id)
    if (this.inMemory({ workspaceKey, id })) return held
    if (!this.store.has({ workspaceKey, id })) return undefined
    const { log, events } = Log.open(this.store.pathOf({ workspaceKey, id }))
    // Once it has grown, an edit made in place would pass for an append.
    this.indexes.forget(log.path)
    // A log that was only touched, by a backup tool say, is still the one that is held.
    if (held?.workspaceKey === workspaceKey && held.session.seq === events.length) return held.replaceLog(log)
    return new Agent(this.store, workspaceKey, sessionOf(events), log)
  }

  /** The root's open children. */
  openChildrenOf(workspaceKey: string): Agent[] {
    return [...this.open.values()].filter(
      (agent) => agent.workspaceKey === workspaceKey && agent.parentId === undefined,
    )
  }

  create(key: SessionKey, events: readonly Event[]): Agent {
    // Listing orders by this time, so siblings started within one millisecond must still differ.
    this.lastCreated = Math.max(Date.now(), this.lastCreated + 0.001)
    const logged = stampEvents(events, 0, this.lastCreated)
    const session = sessionOf(logged)
    const log = this.store.create({ ...key, parentId: session.header.ancestors.at(-1) }, logged)
    const agent = new Agent(this.store, key.workspaceKey, session, log, logged)
    this.hold(agent)
    this.index(agent)
    return agent
  }

  /** Logs the message or the landing that makes a stored agent live again. */
  reopen(agent: Agent, message: EventOf<'message' | 'landing-asked'>): Agent {
    if (this.open.get(agent.id) !== agent) this.store.mark(agent.marker, agent.intactLog())
    this.hold(agent)
    try {
      agent.append(message)
    } catch (error) {
      this.closeIfDone(agent)
      throw error
    }
    return agent
  }

  hold(agent: Agent): void {
    this.open.set(agent.id, agent)
  }

  /** Forgets an agent whose log has another place now. Returns whether it was open. */
  release(id: AgentId): boolean {
    return this.open.delete(id)
  }

  closeIfDone(agent: Agent): void {
    if (agent.session.live || agent.session.outbox.length > 0 || this.open.get(agent.id) !== agent) return
    this.open.delete(agent.id)
    this.index(agent)
    this.store.unmark(agent.marker)
  }

  catalogOf(workspaceKey: string): Catalog {
    const held = this.catalogs.get(workspaceKey) ?? {
      catalog: new Catalog(this.store, workspaceKey),
      // An idle catalog has long been saved, and the next listing loads it again.
      unload: setTimeout(() => this.catalogs.delete(workspaceKey), CATALOG_IDLE_MS).unref(),
    }
    this.catalogs.set(workspaceKey, held)
    held.unload.refresh()
    return held.catalog
  }

  async flush(): Promise<void> {
    await Promise.all([...this.catalogs.values()].map(({ catalog }) => catalog.flush()))
  }

  private index(agent: Agent): void {
    if (agent.damage || this.store.isSealed) return
    this.catalogOf(agent.workspaceKey).put(summarize(agent.session, agent.intactLog().version))
  }
}
