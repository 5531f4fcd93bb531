// A dialect holds what ACP leaves open, for an agent that we have tested: how to configure it, and how to read its
// updates.

import type { Usage } from '../../runtime/contract/notice.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import type { Program } from '../subprocess/program.ts'

/** The name under which an agent knows our MCP server. */
export const TOOL_SERVER_NAME = 'sub'

export interface ConfigureInput {
  launch: Launch
  /** The arguments and the environment that the agent would get. */
  args: string[]
  env: Record<string, string>
  /** The part of `env` that the provider's settings give. */
  providerEnv: Record<string, string>
  /** Writes a file that lasts until the agent's session is open, and returns its path. */
  write: (name: string, text: string) => string
}

/** What an agent reports about a prompt outside the protocol. */
export interface PromptReport {
  usage: Usage
  /** Its last response ended at the output limit. */
  cutOff: boolean
}

/** What a dialect adds to the agent's command, and what follows from that. */
export interface AgentConfig {
  args: string[]
  env: Record<string, string>
  /** Set if it will not connect to our tools: a note for the child's results that says why. */
  noToolsNote?: string
  /** Asks the agent, outside the protocol, about the prompt that was sent at the time `since`. */
  fetchReport?: (sessionId: string, since: number) => Promise<PromptReport>
}

export interface Dialect {
  /** The name that the agent gives in the handshake. */
  agent: string
  /** The oldest version on which `configure` was seen to work. */
  minVersion: string
  /** Completes "To log in, …". */
  login: string
  /** Variables that stop it from starting anything while we only ask which features it has. */
  handshakeEnv(): Record<string, string>
  /** Throws a `Refusal` for a folder from which it would run code that `configure` cannot turn off. */
  checkFolder?(cwd: string, program: Program, context: Context): void
  /**
   * Turns off its own subagents, the user's MCP servers and the repository's hooks, and makes it ask before it acts.
   */
  configure(input: ConfigureInput): AgentConfig | Promise<AgentConfig>
  /** True if `configure` sets the model. Otherwise the model is set as an option of the session. */
  configuresModel?: boolean
  /** It sends a `usage_update` after each complete model response, with the tokens of that request in `used`. */
  reportsEachResponse?: boolean
  /** Its stop reason `max_tokens` means that the context is full, not that an answer was cut off. */
  maxTokensIsContext?: boolean
  /** Matches the result of a call that it refused by its own rules, without asking us. */
  ownRefusal: RegExp
  /** The first title of a tool call is the tool's name. */
  titlesAreNames?: boolean
  /** Tools that change nothing and are always allowed, although their ACP kind does not say so. */
  harmlessTools?: string[]
}
