import type { Activation } from './activation.ts'
import type { Agents } from '../store/agents.ts'
import type { Service } from '../contract/api.ts'
import type { Slots } from './budget.ts'
import type { Lifecycle } from '../extensions/lifecycle.ts'
import type { Child, Provider, Tool } from '../contract/provider.ts'
import type { Registry } from '../extensions/registry.ts'
import type { Servers } from './servers.ts'
import type { AgentDefinition, Context } from '../contract/settings.ts'
import type { Setups } from '../extensions/setups.ts'
import type { Topics } from './topics.ts'

/** What the runtime is given from outside. */
export interface Ports {
  /** Our tools as a child sees them, with its filter applied. */
  childTools: (child: Child) => Tool[]
  /** The names of those tools, for checking a filter. */
  toolNames: (context: Context) => string[]
  /** The named agents on offer: those of the settings, then those of agent files. */
  namedAgents: (context: Context) => Promise<ReadonlyMap<string, AgentDefinition>>
  /** One of them. Refuses with the reason where there is none. */
  namedAgent: (context: Context, name: string) => Promise<AgentDefinition>
  /** The provider for a start that names none. `model` is the call's, or else its parent's. */
  defaultProvider: (context: Context, offered: Provider[], model: string | undefined) => string
  /** For faults that no caller can be told about. */
  warn: (error: unknown) => void
}

/** The runtime's parts, as they see each other. */
export interface Core extends Ports {
  agents: Agents
  /** Each live agent's latest activation. */
  live: Map<string, Activation>
  registry: Registry
  setups: Setups
  lifecycle: Lifecycle
  slots: Slots
  servers: Servers
  topics: Topics
  /** Aborts when the runtime begins to close. */
  closing: AbortSignal
  serviceFor: (caller: Caller) => Service
}

/** The root of a workspace, or with `activation` an agent. */
export interface Caller {
  readonly context: Context
  readonly activation?: Activation
}
