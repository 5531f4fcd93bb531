import type { Child, Provider, Tool } from '../contract/provider.ts'
import type { Sandboxes } from '../contract/sandbox.ts'
import type { AgentDefinition, Context, Sandbox } from '../contract/settings.ts'
import type { Registry } from '../extensions/registry.ts'
import type { Agents } from '../store/agents.ts'
import type { Delivery } from './delivery.ts'
import type { LiveAgents } from './live-agents.ts'
import type { Servers } from './servers.ts'
import type { Spending } from './spending.ts'
import type { Topics } from './topics.ts'
import type { CeilingNow } from './tree-contexts.ts'

/** What the runtime is given by the layers that it may not import. */
export interface Ports {
  /** Our tools as a child sees them, with its filter applied. */
  childTools: (child: Child, sandbox: Sandbox) => Promise<Tool[]>
  /** The names of those tools, for checking a filter. */
  toolNames: (context: Context) => string[]
  /** The named agents on offer: those of the settings, then those of agent files. */
  namedAgents: (context: Context) => Promise<ReadonlyMap<string, AgentDefinition>>
  /** Finds a named agent, or refuses with the reason why it is missing. */
  namedAgent: (context: Context, name: string) => Promise<AgentDefinition>
  /** The provider for a start that names none. `model` is the call's, or else its parent's. */
  defaultProvider: (context: Context, offered: Provider[], model: string | undefined) => string
  ceilingNow: CeilingNow
  sandboxes: Sandboxes
  /** For faults that no caller can be told about. */
  warn: (error: unknown) => void
}

interface Parts {
  agents: Agents
  live: LiveAgents
  delivery: Delivery
  registry: Registry
  servers: Servers
  spending: Spending
  topics: Topics
  ports: Ports
  /** Aborts when the runtime begins to close. */
  closing: AbortSignal
}

/** Some of the runtime's parts. A function names those that it uses, so its signature shows what it can touch. */
export type Core<Uses extends keyof Parts> = Readonly<Pick<Parts, Uses>>

/** For the one who builds the parts and hands them to the calls. */
export type WholeCore = Core<keyof Parts>
