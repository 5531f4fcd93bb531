import { setMaxListeners } from 'node:events'
import { dispatch } from './calls/dispatch.ts'
import { type Connection, type Service, serviceOf, takesEffect } from './contract/api.ts'
import { Refusal, RuntimeClosing } from './contract/errors.ts'
import { RunnerLost } from './contract/runner.ts'
import { type Context, isWider } from './contract/settings.ts'
import { ownDescendant } from './engine/authority.ts'
import type { Caller } from './engine/caller.ts'
import { closeDrivers } from './engine/closing.ts'
import type { Ports, WholeCore } from './engine/core.ts'
import { Delivery } from './engine/delivery.ts'
import { LiveAgents } from './engine/live-agents.ts'
import { letCallsEnd, type Patience, pauseAtStepEnds } from './engine/pause.ts'
import { recover } from './engine/recovery.ts'
import { Runners } from './engine/runners.ts'
import { Servers } from './engine/servers.ts'
import { Slots } from './engine/slots.ts'
import { Spending } from './engine/spending.ts'
import { Takeovers } from './engine/takeovers.ts'
import { SERVERS, Topics } from './engine/topics.ts'
import { Lifecycle } from './extensions/lifecycle.ts'
import { Registry } from './extensions/registry.ts'
import { Setups } from './extensions/setups.ts'
import { runnerOf } from './jobs/jobs.ts'
import type { LibraryBackend } from './library.ts'
import { Plugins } from './plugins.ts'
import { Agents } from './store/agents.ts'
import { finishMove } from './store/move.ts'
import type { Store } from './store/store.ts'
import { boundTo } from './util/bound-to.ts'

const RECONNECT_GRACE_MS = 5000
/** How long running tool calls get to end when the work is suspended. */
const SUSPEND_GRACE_MS = 3000
const STOPPED = 'The runtime was stopped. Send a message to go on.'

/** Owns one data directory. Whoever builds it must hold that directory's lock. */
export class Runtime implements LibraryBackend {
  readonly lifecycle: Lifecycle
  readonly registry: Registry
  readonly setups: Setups
  private readonly core: WholeCore
  private readonly closing = new AbortController()
  private readonly slots = new Slots()
  private isSuspended = false
  private endPause?: () => void
  private endGrace?: () => void
  private closed?: Promise<void>

  constructor(store: Store, given: Ports) {
    // A sealed store refuses the writes of all that is being stopped, which is no fault. A lost runner is logged once.
    const ports: Ports = {
      ...given,
      warn: (error) => (error instanceof RuntimeClosing || error instanceof RunnerLost ? undefined : given.warn(error)),
    }
    this.lifecycle = new Lifecycle(ports.warn)
    this.registry = new Registry(this.lifecycle)
    this.setups = new Setups(ports.warn)
    setMaxListeners(Infinity, this.closing.signal)
    const { lifecycle, registry, setups } = this
    const closing = this.closing.signal
    const agents = new Agents(store)
    const spending = new Spending(store, ports.warn)
    const topics = new Topics()
    const servers = new Servers()
    const runners = new Runners({
      ...boundTo(this, 'rootService', 'agentService'),
      own: { ...runnerOf({ ...ports, registry, setups }), ...boundTo(new Plugins(this), 'load') },
      launcher: ports.launcher,
      warn: ports.warn,
      keptContexts: () => [
        ...servers.contexts().filter(({ settings }) => settings.plugins.length > 0),
        ...live.tops().flatMap(({ tree }) => tree.contexts.all()),
      ],
    })
    for (const name of ['subagent/start', 'subagent/end'] as const)
      lifecycle.on(name, (event) => runners.emit(name, event))
    ports.launcher?.onOffer(() => live.all().forEach((each) => each.wake()))
    const delivery = new Delivery(agents, topics, (id) => live.get(id)?.wake())
    const live: LiveAgents = new LiveAgents({
      runners,
      lifecycle,
      topics,
      servers,
      delivery,
      closing,
      slots: this.slots,
      spending,
      ceilingNow: ports.ceilingNow,
      isUsable: (context) => runners.canServe(context),
      warn: ports.warn,
      onNeedsServer: ({ top }) => takeovers.review(top),
      serviceFor: (activation) =>
        this.serviceFor({
          activation,
          get context() {
            return activation.context
          },
        }),
    })
    const takeovers = new Takeovers({ store, live, servers, runners, closing, warn: ports.warn })
    this.core = { agents, live, delivery, runners, servers, spending, takeovers, topics, ports, closing }
  }

  /** Once, before the first connection. */
  async recover(graceMs = RECONNECT_GRACE_MS): Promise<void> {
    await finishMove(this.core.agents).catch(this.core.ports.warn)
    this.endGrace = await recover(this.core, graceMs)
  }

  get liveAgents(): number {
    return this.core.live.count
  }

  /** The live agents but those that only wait for a server, which lose nothing if the runtime is suspended. */
  get workingAgents(): number {
    return this.core.live.all().filter(({ isWaitingForServer }) => !isWaitingForServer).length
  }

  async connect(context: Context): Promise<Connection> {
    const { core } = this
    const load = (next: Context): Promise<void> => this.retryableIfLeaving(core.runners.load(next))
    await load(context)
    core.agents.store.checkOpen()
    const caller = { context }
    const configure = (next: Context): void => {
      caller.context = next
      core.servers.update(next)
      core.takeovers.arrived(next)
    }
    core.servers.join(context)
    configure(context)
    core.topics.raise(SERVERS)
    return {
      service: this.serviceFor(caller),
      configure: (next) => load(next).then(() => configure(next)),
      close: () => core.servers.leave(context.server),
    }
  }

  rootService(context: Context): Service {
    return this.serviceFor({ context })
  }

  agentService(context: Context, id: string): Service {
    const activation = this.core.live.get(ownDescendant(this.core.agents, { context }, id).id)
    if (activation) return activation.service
    throw new Refusal('UNAUTHORIZED', `${id} is not live, so nothing can be done in its name. Send it a message first.`)
  }

  /** Admits nothing new, stops every tree from the top, and resolves when each agent has settled. */
  close(): Promise<void> {
    this.closed ??= this.stopAll()
    return this.closed
  }

  /**
   * Admits nothing new, gives running tool calls `graceMs` to end, and stops all work without logging an end, so that
   * the next runtime goes on with it. Resolves when nothing of it runs any more.
   */
  suspend(graceMs = SUSPEND_GRACE_MS): Promise<void> {
    this.closed ??= this.suspendAll(graceMs)
    return this.closed
  }

  /** Holds all work at its steps' ends, and runs `prepare`. If true, call `suspend` at once. If not, the work goes on. */
  async pause(prepare: () => Promise<boolean>, patience?: Patience): Promise<boolean> {
    const { slots, core } = this
    this.endPause = await pauseAtStepEnds({ live: core.live, slots, isLeaving: () => !!this.closed }, prepare, patience)
    return this.endPause !== undefined
  }

  /** The keys and settings that live work runs on: for each server, those with the lowest ceiling. */
  contextsInUse(): Context[] {
    const trees = new Set(this.core.live.all().map(({ tree }) => tree))
    const byServer = new Map<string, Context>()
    for (const context of [...trees].flatMap(({ contexts }) => contexts.all())) {
      const { settings } = byServer.get(context.server) ?? context
      if (!isWider(context.settings.sandbox, settings.sandbox)) byServer.set(context.server, context)
    }
    return [...byServer.values()]
  }

  private async suspendAll(graceMs: number): Promise<void> {
    const { live, agents } = this.core
    this.isSuspended = true
    // First, since the process may be killed before it is done.
    agents.store.suspendRun()
    const resume = this.slots.pause()
    if (graceMs > 0) await letCallsEnd(live, graceMs)
    agents.store.seal()
    const stopped = this.stopAll()
    resume()
    this.endPause?.()
    await stopped
  }

  private async stopAll(): Promise<void> {
    const { live, agents } = this.core
    const { warn } = this.core.ports
    this.closing.abort()
    this.endGrace?.()
    const activations = live.all().sort((a, b) => a.agent.session.header.depth - b.agent.session.header.depth)
    for (const activation of activations) activation.interrupt(STOPPED, false).catch(warn)
    await Promise.all(activations.map(({ done }) => done))
    await agents.flush()
    await Promise.all([closeDrivers(this.registry, warn), this.core.runners.close()])
  }

  private serviceFor(caller: Caller): Service {
    return serviceOf(async (method, request, signal) => {
      // A child's call is served to the last, since its model would be told of a refusal.
      if (this.isSuspended && !caller.activation && takesEffect(request)) throw new RuntimeClosing()
      const reply = dispatch(this.core, caller, method, request, signal)
      return caller.activation ? reply : this.retryableIfLeaving(reply)
    })
  }

  /** Where a runner was ended with this runtime, the next runtime can do the work. */
  private retryableIfLeaving<Result>(work: Promise<Result>): Promise<Result> {
    return work.catch((error) => {
      const isLeaving = this.isSuspended || this.closing.signal.aborted
      throw error instanceof RunnerLost && isLeaving ? new RuntimeClosing() : error
    })
  }
}
