import type { Context } from '../contract/settings.ts'
import type { Servers } from './servers.ts'

/** The keys and settings of each server that a tree works for. They are kept when a server leaves, but never stored. */
export class TreeContexts {
  private readonly known = new Map<string, Context>()
  private latest?: Context

  constructor(private readonly servers: Servers) {}

  has(server: string): boolean {
    return this.known.has(server)
  }

  set(context: Context): void {
    this.known.set(context.server, context)
    this.latest = context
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
      known.set(server, connected?.workspace === latest.workspace ? connected : latest)
    }
    return known.get(server)
  }
}
