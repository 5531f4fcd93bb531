import type { RunnerLauncher } from '../contract/runner.ts'
import type { JobPorts } from '../jobs/toolkit.ts'
import type { Agents } from '../store/agents.ts'
import type { Delivery } from './delivery.ts'
import type { LiveAgents } from './live-agents.ts'
import type { Runners } from './runners.ts'
import type { Servers } from './servers.ts'
import type { Spending } from './spending.ts'
import type { Takeovers } from './takeovers.ts'
import type { Topics } from './topics.ts'
import type { CeilingNow } from './tree-contexts.ts'

/** What the runtime is given by the layers that it may not import. */
export interface Ports extends JobPorts {
  ceilingNow: CeilingNow
  /** Without one, every job runs in the runtime's own process. */
  launcher?: RunnerLauncher
  /** For faults that no caller can be told about. */
  warn: (error: unknown) => void
}

interface Parts {
  agents: Agents
  live: LiveAgents
  delivery: Delivery
  runners: Runners
  servers: Servers
  spending: Spending
  takeovers: Takeovers
  topics: Topics
  ports: Omit<Ports, keyof JobPorts>
  /** Aborts when the runtime begins to close. */
  closing: AbortSignal
}

/** Some of the runtime's parts. A function names those that it uses, so its signature shows what it can touch. */
export type Core<Uses extends keyof Parts> = Readonly<Pick<Parts, Uses>>

/** For the one who builds the parts and hands them to the calls. */
export type WholeCore = Core<keyof Parts>
