import type { Context } from '../contract/settings.ts'

/** Which servers are there to read their notices. */
export class Servers {
  private readonly connections = new Map<string, { count: number; context: Context }>()
  /** Servers that had live children or unread notices when the last runtime died, and may yet come back. */
  readonly awaited = new Set<string>()

  /** The latest `wake` call for each host process. */
  readonly wakers = new Map<number, object>()

  join(context: Context): void {
    const { server } = context
    this.awaited.delete(server)
    this.connections.set(server, { count: (this.connections.get(server)?.count ?? 0) + 1, context })
  }

  leave(server: string): void {
    const joined = this.connections.get(server)
    if (joined && --joined.count === 0) this.connections.delete(server)
  }

  startedBy(hostPid: number): Context[] {
    return [...this.connections.values()].map(({ context }) => context).filter((each) => each.hostPid === hostPid)
  }

  isGone(server: string | undefined): boolean {
    return server === undefined || !(this.connections.has(server) || this.awaited.has(server))
  }
}
