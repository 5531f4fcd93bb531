import { safeDiagnostic } from '../contract/diagnostic.ts'
import { asRefusal } from '../contract/errors.ts'
import { MAX_UNASKED_MS } from '../contract/fingerprint.ts'
import type { Context } from '../contract/settings.ts'
import { openRequests } from '../session/access.ts'
import { serverOf } from '../session/inbox.ts'
import { type Store, workspaceKeyOf } from '../store/store.ts'
import type { Activation } from './activation.ts'
import type { LiveAgents } from './live-agents.ts'
import type { Runners } from './runners.ts'
import type { Servers } from './servers.ts'
import { logSignOfLife } from './sign-of-life.ts'
import { termsOf, unservedIn } from './unserved.ts'

/** Finds work that has grown too old, and tries again where a program was missing. */
const REVIEW_MS = 60_000

const GONE = 'It was cut off, and the server that started it did not come back.'
const TOO_OLD = `${GONE} Work that has stood still for over an hour is not restarted unasked. Send a message to go on.`
const ORPHANED = 'It was cut off, and its parent could not be restored. Start a new agent.'

interface TakeoverDeps {
  store: Store
  live: LiveAgents
  servers: Servers
  runners: Runners
  closing: AbortSignal
  warn: (error: unknown) => void
}

interface Waiter {
  context: Context
  tops: Set<Activation>
}

/** The agents of one tree that have work for a server which is gone. */
interface Unserved {
  top: Activation
  server: string
  agents: Activation[]
}

function isTooOld({ agents }: Unserved): boolean {
  return agents.every(({ agent }) => Date.now() - agent.session.updatedAt > MAX_UNASKED_MS)
}

/** A person may take hours to answer, and the answer makes the work new. */
function waitsForPerson({ top, agents }: Unserved): boolean {
  return top.question !== undefined || agents.some(({ agent }) => openRequests(agent.session).length > 0)
}

/** Decides about work whose server is gone: another server resumes it, it waits on, or it is given up. */
export class Takeovers {
  private readonly waiters = new Set<Waiter>()
  /** A tree's reviews run one at a time. `next` has the waiters of the one that has yet to begin. */
  private readonly reviews = new WeakMap<Activation, { done: Promise<void>; next?: Set<Context> }>()

  constructor(private readonly deps: TakeoverDeps) {
    const timer = setInterval(() => {
      deps.live.all().forEach(logSignOfLife)
      this.reviewAll()
    }, REVIEW_MS).unref()
    deps.closing.addEventListener('abort', () => clearInterval(timer))
  }

  /** A server has connected, or has new settings. */
  arrived(context: Context): void {
    const { server, workspace, role } = context
    for (const top of this.deps.live.tops()) {
      const { workspaceKey, parentId, session } = top.agent
      if (workspaceKey !== workspaceKeyOf(workspace) || parentId !== undefined) continue
      if (session.listeners.has(server) || top.tree.contexts.has(server)) top.resume(context)
      if (role === 'server') this.review(top)
    }
  }

  /** Has this server resume these agents' trees, or give them up, for as long as it waits for them. */
  watch(context: Context, ids: string[], waiting: Promise<unknown>): void {
    const waiter = { context, tops: new Set(ids.flatMap((id) => this.deps.live.get(id)?.top ?? [])) }
    this.waiters.add(waiter)
    for (const top of waiter.tops) this.review(top)
    const end = (): void => void this.waiters.delete(waiter)
    waiting.then(end, end)
  }

  reviewAll(): void {
    for (const top of this.deps.live.tops()) this.review(top)
  }

  /** Looks at a tree again, after anything that may have changed what it has or who could give it more. */
  review(top: Activation): void {
    if (unservedIn(top).size === 0) return
    const reviews = this.reviews.get(top) ?? { done: Promise.resolve() }
    this.reviews.set(top, reviews)
    const waiters = reviews.next ?? new Set<Context>()
    // Noted now, so that a wait which only checks counts too.
    for (const { context, tops } of this.waiters) if (tops.has(top)) waiters.add(context)
    if (reviews.next) return
    reviews.next = waiters
    reviews.done = reviews.done
      .then(async () => {
        reviews.next = undefined
        for (const [server, agents] of unservedIn(top)) await this.decide({ top, server, agents }, [...waiters])
      })
      .catch(this.deps.warn)
  }

  private async decide(work: Unserved, waiters: Context[]): Promise<void> {
    const { servers } = this.deps
    const { top, server } = work
    if (top.agent.parentId !== undefined) return this.giveUp(work, ORPHANED)
    if (!this.isOpen(work)) return
    if (isTooOld(work)) return waitsForPerson(work) ? undefined : this.giveUp(work, TOO_OLD)

    const hosts = servers.hosts().filter(({ workspace }) => workspaceKeyOf(workspace) === top.agent.workspaceKey)
    let refusal: string | undefined
    for (const context of new Set([...waiters, ...hosts])) {
      const cause = await this.whyNot(context, work)
      if (!this.isOpen(work)) return
      if (cause === undefined) {
        const current = servers.contextOf(context.server) ?? context
        top.tree.contexts.standIn(server, current)
        return top.resume(current)
      }
      if (waiters.includes(context) && context.role !== 'command')
        refusal ??= safeDiagnostic(
          `${GONE} This server ${cause}. Send a message to go on with this server's keys and rights.`,
          context,
        )
    }
    // A question to the root needs no server until it is answered, and the answer brings one.
    if (refusal && !servers.isInGrace && !top.question) await this.giveUp(work, refusal)
  }

  /** Whether it is still for another server to take. */
  private isOpen({ top, server }: Unserved): boolean {
    const { closing, servers } = this.deps
    return !closing.aborted && !servers.isExpected(server) && !top.tree.contexts.of(server)
  }

  private async whyNot(context: Context, { server, agents }: Unserved): Promise<string | undefined> {
    const { runners, store } = this.deps
    try {
      for (const { session, fingerprints } of agents.flatMap((activation) => termsOf(activation, server))) {
        // A log of release 0.1.0 needs no salt, and the disk may have no room for one.
        const salt = fingerprints.length > 0 ? await store.salt() : ''
        const work = { context, descriptor: session.descriptor, salt, sandbox: session.rights.sandbox, fingerprints }
        const cause = await runners.run('whyNotResume', work)
        if (cause !== undefined) return cause
      }
      return undefined
    } catch (error) {
      return `cannot run it (${asRefusal(error).detail})`
    }
  }

  /** Leaves alone an agent that only has a message of this server in its queue. */
  private async giveUp({ server, agents }: Unserved, diagnostic: string): Promise<void> {
    const stuck = agents.filter(
      ({ hasContext, agent }) => !hasContext && (serverOf(agent.session) ?? server) === server,
    )
    if (this.deps.closing.aborted || !stuck.some(({ needsServer }) => needsServer)) return
    const unstopped = stuck.filter(({ needsServer, agent }) => needsServer || agent.session.parked === undefined)
    await Promise.all(unstopped.map((activation) => activation.interrupt(diagnostic, false)))
  }
}
