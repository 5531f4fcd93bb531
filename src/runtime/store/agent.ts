import type { Event, EventOf, Logged } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import { fold, type Session } from '../session/session.ts'
import { type DamagedLog, stampEvents } from './format.ts'
import type { Log } from './log.ts'
import type { Marker } from './store.ts'

/** A session together with its log: what is appended to one is folded into the other. */
export class Agent implements Marker {
  readonly id: AgentId
  /** Notices below this `seq` are on disk and may be shown to the root. */
  announced: number

  /** With a `DamagedLog` for its log it lives in memory only, just long enough to tell its parent. */
  constructor(
    readonly workspaceKey: string,
    readonly session: Session,
    public log: Log | DamagedLog,
    /** All of a new log's events, kept only until its first turn has begun, so that it need not read them back. */
    private opening?: Logged[],
  ) {
    this.id = session.header.id
    this.announced = session.seq
  }

  get parentId(): AgentId | undefined {
    return this.session.header.ancestors.at(-1)
  }

  append(...events: Event[]): void {
    const logged = stampEvents(events, this.session.seq, Date.now())
    if (!(this.log instanceof Error)) this.log.append(logged)
    for (const event of logged) fold(this.session, event)
    this.opening = events[0]?.type === 'turn-started' ? this.opening?.concat(logged) : undefined
  }

  /** For what must take effect even if the log will not take it. It then holds in memory alone. */
  note(event: EventOf<'adopted' | 'delivered' | 'interrupted'>): void {
    try {
      this.append(event)
    } catch {
      fold(this.session, { ...event, seq: this.session.seq - 1, at: Date.now() })
    }
  }

  async sync(): Promise<void> {
    if (!(this.log instanceof Error)) await this.log.sync()
  }

  /** Throws if the log is damaged. */
  intactLog(): Log {
    if (this.log instanceof Error) throw this.log
    return this.log
  }

  events(): Logged[] {
    const log = this.intactLog()
    return this.opening ?? log.read()
  }
}
