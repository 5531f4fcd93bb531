import type { Child, Provider, Tool } from '../contract/provider.ts'
import type { Sandboxes } from '../contract/sandbox.ts'
import type { AgentDefinition, Context, Sandbox } from '../contract/settings.ts'
import type { Scripts } from '../contract/workflow.ts'
import type { Registry } from '../extensions/registry.ts'
import type { Setups } from '../extensions/setups.ts'

/** What jobs are given by the layers that they may not import. */
export interface JobPorts {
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
  sandboxes: Sandboxes
  scripts: Scripts
}

/** What a job finds in the process in which it runs. */
export interface Toolkit extends JobPorts {
  registry: Registry
  setups: Setups
}
