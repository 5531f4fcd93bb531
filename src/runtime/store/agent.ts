import { Refusal } from '../contract/errors.ts'
import { type Event, type EventOf, FORMAT, formatOf, type Logged } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { fold } from '../session/session.ts'
import type { Outgoing, Session } from '../session/state.ts'
import { type Deferred, deferred } from '../util/deferred.ts'
import { DamagedLog, stampEvents } from './format.ts'
import type { Log } from './log.ts'
import type { Marker, Store } from './store.ts'

/** A session together with its log: what is appended to one is folded into the other. */
export class Agent {
  readonly id: AgentId
  /** Set by its activation, which calls `sync` until the disk takes what is held. */
  onHold?: () => void
  private held?: { events: Logged[]; written: Deferred }
  private syncedSeq: number

  /** With a `DamagedLog` for its log it lives in memory only, just long enough to tell its parent. */
  constructor(
    private readonly store: Store,
    readonly workspaceKey: string,
    readonly session: Session,
    private log: Log | DamagedLog,
    /** All of a new log's events, kept only until its first turn has begun, so that it need not read them back. */
    private opening?: Logged[],
  ) {
    this.id = session.header.id
    this.syncedSeq = session.seq
  }

  /** Who gets its notices. */
  get parentId(): AgentId | undefined {
    const { header, skipsWorkflow } = this.session
    return header.ancestors.at(skipsWorkflow ? -2 : -1)
  }

  get marker(): Marker {
    return { workspaceKey: this.workspaceKey, id: this.id, parentId: this.session.header.ancestors.at(-1) }
  }

  get dataDir(): string {
    return this.store.dataDir
  }

  get damage(): DamagedLog | undefined {
    return this.log instanceof DamagedLog ? this.log : undefined
  }

  /** Throws once its work is left to the next runtime. */
  checkOpen(): void {
    this.store.checkOpen()
  }

  /** Throws if the disk refuses, and then changes nothing. */
  append(...events: Event[]): void {
    const logged = this.stamp(events)
    this.write(logged)
    this.apply(logged, events)
  }

  /** For what has happened already. If the disk refuses it, it is held in memory and goes before all that follows. */
  record(event: Event): void {
    const { onHold } = this
    if (!onHold || !this.session.live) return this.append(event)
    const logged = this.stamp([event])
    const isFirst = !this.held && !this.tryToWrite(logged)
    if (isFirst) this.held = { events: [], written: deferred() }
    this.held?.events.push(...logged)
    this.apply(logged, [event])
    if (isFirst) onHold()
  }

  /** Records an event that must take effect whatever the disk does. At worst it holds in memory alone. */
  appendOrRemember(event: EventOf<'adopted' | 'delivered' | 'interrupted'>): void {
    try {
      this.record(event)
    } catch {
      fold(this.session, { ...event, seq: this.session.seq - 1, at: Date.now() })
    }
  }

  /** Present while it holds events that the disk has refused. Resolves when it no longer does. */
  get heldUp(): Promise<void> | undefined {
    return this.held?.written.promise
  }

  /** Throws if the disk still refuses what is held. */
  async sync(): Promise<void> {
    if (this.held) {
      this.store.checkOpen()
      this.write([])
    }
    await this.syncAppended()
  }

  /** Leaves out what is held. */
  async syncAppended(): Promise<void> {
    if (!this.damage) await this.intactLog().sync()
  }

  /** Notes that the events below `seq` are on disk. */
  markSynced(seq: number): void {
    this.syncedSeq = Math.max(this.syncedSeq, seq)
  }

  /** The notices of its outbox that are on disk, and so may be shown to the root. */
  syncedNotices(): Outgoing[] {
    return this.session.outbox.filter(({ seq }) => this.isSynced(seq))
  }

  isSynced(seq: number): boolean {
    return seq < this.syncedSeq
  }

  /** From here on nothing is written to its file. */
  abandonLog(damage: DamagedLog): void {
    this.log = damage
    this.write([])
  }

  /** Takes a new handle on the same log file. */
  replaceLog(log: Log): this {
    this.log = log
    return this
  }

  /** Throws if the log is damaged. */
  intactLog(): Log {
    if (this.log instanceof DamagedLog) throw this.log
    return this.log
  }

  events(): Logged[] {
    const log = this.intactLog()
    return this.opening ?? [...log.read(), ...(this.held?.events ?? [])]
  }

  private stamp(events: Event[]): Logged[] {
    this.store.checkOpen()
    const { header, format, seq } = this.session
    const announcement: Event[] = events.some((each) => formatOf(each) > format) ? [{ ...header, format: FORMAT }] : []
    return stampEvents([...announcement, ...events], seq, Date.now())
  }

  private write(logged: Logged[]): void {
    if (!this.damage) this.intactLog().append([...(this.held?.events ?? []), ...logged])
    this.held?.written.resolve()
    this.held = undefined
  }

  private tryToWrite(logged: Logged[]): boolean {
    try {
      this.write(logged)
      return true
    } catch (error) {
      if (error instanceof Refusal) return false
      throw error
    }
  }

  private apply(logged: Logged[], [first]: Event[]): void {
    for (const event of logged) fold(this.session, event)
    this.opening = first?.type === 'turn-started' ? this.opening?.concat(logged) : undefined
  }
}
