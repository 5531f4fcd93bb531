import { type Event, type EventOf, FORMAT, formatOf, type Logged } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { fold } from '../session/session.ts'
import type { Outgoing, Session } from '../session/state.ts'
import { DamagedLog, stampEvents } from './format.ts'
import type { Log } from './log.ts'
import type { Marker, Store } from './store.ts'

/** A session together with its log: what is appended to one is folded into the other. */
export class Agent implements Marker {
  readonly id: AgentId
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

  get parentId(): AgentId | undefined {
    return this.session.header.ancestors.at(-1)
  }

  get damage(): DamagedLog | undefined {
    return this.log instanceof DamagedLog ? this.log : undefined
  }

  append(...events: Event[]): void {
    this.store.checkOpen()
    const { header, format, seq } = this.session
    const announcement: Event[] = events.some((each) => formatOf(each) > format) ? [{ ...header, format: FORMAT }] : []
    const logged = stampEvents([...announcement, ...events], seq, Date.now())
    if (!this.damage) this.intactLog().append(logged)
    for (const event of logged) fold(this.session, event)
    this.opening = events[0]?.type === 'turn-started' ? this.opening?.concat(logged) : undefined
  }

  /** Appends an event that must take effect even if the disk refuses it. It then holds in memory alone. */
  appendOrRemember(event: EventOf<'adopted' | 'delivered' | 'interrupted'>): void {
    try {
      this.append(event)
    } catch {
      fold(this.session, { ...event, seq: this.session.seq - 1, at: Date.now() })
    }
  }

  async sync(): Promise<void> {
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
    return this.opening ?? log.read()
  }
}
