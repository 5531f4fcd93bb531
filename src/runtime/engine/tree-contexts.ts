import { type Context, isWider, type Sandbox } from '../contract/settings.ts'
import type { Servers } from './servers.ts'

/** The `sandbox` that a server's settings would give if read now. Nothing if they cannot be read. */
export type CeilingNow = (context: Context) => Sandbox | undefined

/** The keys and settings of each server that a tree works for. They are kept when a server leaves, but never stored. */
export class TreeContexts {
  private readonly known = new Map<string, Context>()
  private latest?: Context

  constructor(
    private readonly servers: Servers,
    private readonly ceilingNow: CeilingNow,
  ) {}

  has(server: string): boolean {
    return this.known.has(server)
  }

  set(context: Context): void {
    this.known.set(context.server, context)
    this.latest = context
    for (const [server, other] of this.known) this.known.set(server, this.underCeiling(other, context.settings.sandbox))
  }

  /**
   * Where a server's own are lost, after a crash or for a message that was parked, those of whoever continued the tree
   * stand in. There are none while it may still come back.
   */
  of(server: string | undefined): Context | undefined {
    const { known, latest, servers } = this
    if (server === undefined || !latest) return latest
    if (!known.has(server)) {
      if (servers.isExpected(server)) return undefined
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
    const now = this.ceilingNow(context) ?? seen
    if (!isWider(settings.sandbox, now)) return context
    return { ...context, settings: { ...settings, sandbox: isWider(seen, now) ? seen : now } }
  }
}
