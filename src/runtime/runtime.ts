import { setMaxListeners } from 'node:events'
import { Agents } from './store/agents.ts'
import { type Connection, type Method, type Replies, type Request, type Service, serviceOf } from './contract/api.ts'
import { ownDescendant } from './engine/authority.ts'
import { Slots } from './engine/budget.ts'
import type { Caller, Core, Ports } from './engine/core.ts'
import { Refusal } from './contract/errors.ts'
import { Lifecycle } from './extensions/lifecycle.ts'
import { definitions, list } from './calls/list.ts'
import { interrupt, send, start } from './calls/start.ts'
import type { Settlement } from './contract/notice.ts'
import { collect, markRead, ownedBy, report } from './engine/delivery.ts'
import { events, survey } from './calls/survey.ts'
import { Plugins } from './plugins.ts'
import { read } from './calls/read.ts'
import { recover } from './engine/recovery.ts'
import { Registry } from './extensions/registry.ts'
import { remove } from './calls/remove.ts'
import { Servers } from './engine/servers.ts'
import type { Context } from './contract/settings.ts'
import { Setups } from './extensions/setups.ts'
import { DamagedLog } from './store/format.ts'
import type { Store } from './store/store.ts'
import { SERVERS, Topics } from './engine/topics.ts'
import { wait } from './calls/wait.ts'
import { wake } from './calls/wake.ts'
import { closeInTime } from './engine/worker.ts'

const RECONNECT_GRACE_MS = 5000
const STOPPED = 'The runtime was stopped. Send a message to go on.'

type Handlers = {
  [Name in Method]: (
    core: Core,
    caller: Caller,
    request: Request<Name>,
    signal?: AbortSignal,
  ) => Replies[Name] | Promise<Replies[Name]>
}
const handlers: Handlers = {
  start,
  send,
  interrupt,
  report,
  wait,
  collect,
  markRead,
  wake,
  list,
  definitions,
  read,
  survey,
  events,
  remove,
}

function refusalFor({ damage, message }: DamagedLog): Refusal {
  if (damage === 'unavailable')
    return new Refusal('UNAVAILABLE', `${message}. Check the disk and the file, and try again.`)
  const fix = damage === 'unsupported' ? 'Update subagent-mcp' : 'Restore the file from a backup'
  return new Refusal('NOT_RESUMABLE', `${message}, and was left as it is. ${fix}, or start a new agent.`)
}

/** Owns one data directory. Whoever builds it must hold that directory's lock. */
export class Runtime {
  readonly lifecycle: Lifecycle
  readonly registry: Registry
  readonly setups: Setups
  private readonly core: Core
  private readonly closing = new AbortController()
  private readonly plugins = new Plugins(this)
  private endGrace?: () => void
  private closed?: Promise<void>

  constructor(store: Store, ports: Ports) {
    this.lifecycle = new Lifecycle(ports.warn)
    this.registry = new Registry(this.lifecycle)
    this.setups = new Setups(ports.warn)
    setMaxListeners(0, this.closing.signal)
    this.core = {
      ...ports,
      agents: new Agents(store),
      live: new Map(),
      registry: this.registry,
      setups: this.setups,
      lifecycle: this.lifecycle,
      slots: new Slots(),
      servers: new Servers(),
      topics: new Topics(),
      closing: this.closing.signal,
      serviceFor: (caller) => this.serviceFor(caller),
    }
  }

  /** Once, before the first connection. */
  async recover(graceMs = RECONNECT_GRACE_MS): Promise<void> {
    this.endGrace = await recover(this.core, graceMs)
  }

  get liveAgents(): number {
    return this.core.live.size
  }

  async connect(context: Context): Promise<Connection> {
    const { core } = this
    await this.plugins.load(context)
    const caller = { context }
    const configure = (next: Context): void => {
      caller.context = next
      for (const { id } of ownedBy(core, caller)) core.live.get(id)?.resume(next)
    }
    core.servers.join(context)
    configure(context)
    core.topics.raise(SERVERS)
    return {
      service: this.serviceFor(caller),
      configure: (next) => this.plugins.load(next).then(() => configure(next)),
      close: () => core.servers.leave(context.server),
    }
  }

  /** A root service that no server stands behind, for code inside the runtime's process. */
  rootService(context: Context): Service {
    return this.serviceFor({ context })
  }

  /** Lets code inside the runtime's process act as a live agent of its workspace. */
  agentService(context: Context, id: string): Service {
    const activation = this.core.live.get(ownDescendant(this.core, { context }, id).id)
    if (activation) return activation.service
    throw new Refusal('UNAUTHORIZED', `${id} is not live, so nothing can be done in its name. Send it a message first.`)
  }

  /** How an agent ended, once it has. */
  async settlementOf(context: Context, id: string): Promise<Settlement> {
    const activation = this.core.live.get(id)
    await activation?.done
    const settlement = activation
      ? activation.settlement
      : ownDescendant(this.core, { context }, id).session.lastSettlement
    if (settlement) return settlement
    throw (
      activation?.fault ??
      new Refusal('UNAVAILABLE', `${id} could not be settled. runtime.log in the data directory says why.`)
    )
  }

  /** Admits nothing new, stops every tree from the top, and resolves when each agent has settled. */
  close(): Promise<void> {
    this.closed ??= this.settleAll()
    return this.closed
  }

  private async settleAll(): Promise<void> {
    const { live, agents, warn } = this.core
    this.closing.abort()
    this.endGrace?.()
    const activations = [...live.values()].sort((a, b) => a.agent.session.header.depth - b.agent.session.header.depth)
    for (const activation of activations) activation.interrupt(STOPPED, false).catch(warn)
    await Promise.all(activations.map(({ done }) => done))
    await agents.flush()
    const closings = this.registry
      .allDrivers()
      .map((driver) => closeInTime(`The driver "${driver.name}"`, () => driver.close?.()).catch(warn))
    await Promise.all(closings)
  }

  private serviceFor(caller: Caller): Service {
    return serviceOf(async (method, request, signal) => {
      try {
        return await handlers[method](this.core, caller, request, signal)
      } catch (error) {
        throw error instanceof DamagedLog ? refusalFor(error) : error
      }
    })
  }
}
