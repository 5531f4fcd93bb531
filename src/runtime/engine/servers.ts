import type { Context } from '../contract/settings.ts'
import { hasEnded } from '../util/server-id.ts'

/** Tracks which servers are connected, and so can read their children's notices. */
export class Servers {
  private readonly connections = new Map<string, { count: number; context: Context; hasWork?: boolean }>()
  private readonly expected = new Set<string>()
  private readonly latestWakes = new Map<number, object>()
  private readonly waits = new Set<{ server: string; agentIds: ReadonlySet<string> }>()
  /** The runtime has only just started, so more servers may be on their way. */
  isInGrace = true

  join(context: Context): void {
    const { server } = context
    this.expected.delete(server)
    const joined = this.connections.get(server)
    this.connections.set(server, { ...joined, count: (joined?.count ?? 0) + 1, context })
  }

  /** Takes a connected server's new environment and settings. */
  update(context: Context): void {
    const joined = this.connections.get(context.server)
    if (joined) joined.context = context
  }

  contextOf(server: string): Context | undefined {
    return this.connections.get(server)?.context
  }

  noteWork(server: string): void {
    const joined = this.connections.get(server)
    if (joined) joined.hasWork = true
  }

  /** Whether it has given an agent work since it connected. */
  hasWork(server: string): boolean {
    return this.connections.get(server)?.hasWork ?? false
  }

  leave(server: string): void {
    const joined = this.connections.get(server)
    if (joined && --joined.count === 0) this.connections.delete(server)
  }

  /** It had live children or unread notices when the last runtime died, and may yet come back. */
  expect(server: string): void {
    if (!this.expected.has(server) && !hasEnded(server)) this.expected.add(server)
  }

  stopExpecting(): void {
    this.isInGrace = false
    this.expected.clear()
  }

  isExpected(server: string): boolean {
    return this.expected.has(server)
  }

  get expectsAny(): boolean {
    return this.expected.size > 0
  }

  isGone(server: string): boolean {
    return !(this.connections.has(server) || this.expected.has(server))
  }

  contexts(): Context[] {
    return [...this.connections.values()].map(({ context }) => context)
  }

  /** Those that resume work as soon as they connect. */
  hosts(): Context[] {
    return this.contexts().filter(({ role }) => role === 'server')
  }

  startedBy(hostPid: number): Context[] {
    return this.contexts().filter((each) => each.hostPid === hostPid)
  }

  /** Until `waiting` ends, a call of this server is about to carry these agents' notices. */
  noteWait(server: string, agentIds: string[], waiting: Promise<unknown>): void {
    const wait = { server, agentIds: new Set(agentIds) }
    const end = (): void => void this.waits.delete(wait)
    this.waits.add(wait)
    waiting.then(end, end)
  }

  awaits(server: string, agentId: string): boolean {
    return [...this.waits].some((wait) => wait.server === server && wait.agentIds.has(agentId))
  }

  /** Registers a `wake` call for a host process, in place of any earlier one. */
  beginWake(hostPid: number): { isLatest: () => boolean; end: () => void } {
    const call = {}
    const isLatest = (): boolean => this.latestWakes.get(hostPid) === call
    this.latestWakes.set(hostPid, call)
    const end = (): void => {
      if (isLatest()) this.latestWakes.delete(hostPid)
    }
    return { isLatest, end }
  }
}
