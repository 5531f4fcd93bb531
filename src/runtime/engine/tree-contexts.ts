import { type Context, isWider, type Sandbox } from '../contract/settings.ts'
import type { Servers } from './servers.ts'

/** The `sandbox` that a server's settings would give if read now. Nothing if they cannot be read. */
export type CeilingNow = (context: Context) => Sandbox | undefined

export interface TreeContextsDeps {
  servers: Servers
  ceilingNow: CeilingNow
  /** Whether work can still run with it. If not, that work waits for a server. Default: it can. */
  isUsable?: (context: Context) => boolean
}

/** The keys and settings of each server that a tree works for. They are kept when a server leaves, but never stored. */
export class TreeContexts {
  /** By the server that the work is for, which is not the context's own where another stands in. */
  private readonly known = new Map<string, Context>()
  private readonly lost = new Set<string | undefined>()
  private latest?: Context

  constructor(private readonly deps: TreeContextsDeps) {}

  all(): Context[] {
    return [...this.known.values()]
  }

  has(server: string): boolean {
    return this.known.has(server) || this.lost.has(server)
  }

  /** These went with the last runtime. Nobody takes their place but by `standIn`. */
  lose(servers: (string | undefined)[]): void {
    for (const server of servers) this.lost.add(server)
  }

  /** Also for the servers that it stands in for. */
  set(context: Context): void {
    this.known.set(context.server, context)
    this.latest = context
    for (const [server, other] of this.known)
      this.known.set(
        server,
        other.server === context.server ? context : this.underCeiling(other, context.settings.sandbox),
      )
  }

  /** Holds from when that server is no longer expected, until it comes back. */
  standIn(server: string, context: Context): void {
    this.known.set(server, context)
    this.set(context)
  }

  /** For a parked message whose server is gone, those of whoever continued the tree stand in. */
  of(server: string | undefined): Context | undefined {
    const context = server === undefined ? this.latest : this.lookUp(server)
    return context && (this.deps.isUsable?.(context) ?? true) ? context : undefined
  }

  private lookUp(server: string): Context | undefined {
    const { known, latest } = this
    const { servers } = this.deps
    if (servers.isExpected(server)) return undefined
    if (latest && !this.has(server)) {
      const connected = servers.contextOf(server)
      const isHere = connected?.workspace === latest.workspace
      known.set(server, isHere ? this.underCeiling(connected, latest.settings.sandbox) : latest)
    }
    return known.get(server)
  }

  /**
   * A server that is gone or quiet does not bring a ceiling that the user has lowered, so another's is the cue to look.
   * That one may only be set lower in its own environment, which binds nobody else.
   */
  private underCeiling(context: Context, seen: Sandbox): Context {
    const { settings } = context
    if (!isWider(settings.sandbox, seen)) return context
    const now = this.deps.ceilingNow(context) ?? seen
    if (!isWider(settings.sandbox, now)) return context
    return { ...context, settings: { ...settings, sandbox: isWider(seen, now) ? seen : now } }
  }
}
