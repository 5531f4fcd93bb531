// A dialect holds what ACP leaves open, for an agent that we have tested: how to configure it, and how to read its
// updates.

import type { Conversation } from '../../runtime/contract/conversation.ts'
import type { Descriptor, EventOf, JsonObject } from '../../runtime/contract/events.ts'
import type { Context, Sandbox } from '../../runtime/contract/settings.ts'
import type { Program } from '../subprocess/program.ts'
import type { AgentConnection } from './connection.ts'

/** The name under which an agent knows our MCP server. */
export const TOOL_SERVER_NAME = 'sub'

export interface ConfigureInput {
  child: { descriptor: Pick<Descriptor, 'cwd' | 'provider' | 'model'>; sandbox: Sandbox; context: Context }
  /** The arguments and the environment that the agent would get. */
  args: string[]
  env: Record<string, string>
  /** The part of `env` that the provider's settings give. */
  providerEnv: Record<string, string>
  /** Writes a file that lasts until the agent's session is open, and returns its path. */
  write: (name: string, text: string) => string
}

export type Spent = Pick<EventOf<'usage'>, 'usage' | 'cacheWriteTokens'>

/** One response of the model, as the agent has recorded it. */
export interface ModelResponse {
  id: string
  model?: string
  spent: Spent
  /** It ended at the output limit. */
  cutOff?: boolean
}

/** The responses from the time `since` on, oldest first. Until `isFinal`, the latest few will do. */
export type ResponseReader = (sessionId: string, which: { since: number; isFinal: boolean }) => Promise<ModelResponse[]>

/** What an agent's configuration says of a model. */
export interface ModelDetails {
  inputs: { image: boolean; pdf: boolean }
  contextTokens?: number
  /** Empty if it has none. */
  baseUrl: string
}

/** Who is sent a child's conversation, and how much of it fits. Each is absent unless it is certain. */
export interface Destination {
  vendor?: string
  contextTokens?: number
}

export interface DestinationInput extends Pick<ConfigureInput, 'env' | 'providerEnv'> {
  cwd: string
  model?: string
  /** Starts the agent to ask about the model, unless it was asked under the same `stamp`. */
  describe: (stamp: string) => Promise<{ name?: string; details?: ModelDetails }>
}

/**
 * Makes a session that has the history which `Conversation.native` names, and that is yet to be loaded. `cost` is the
 * dollars that the agent counts for that history. Undefined if the history is gone.
 */
export type NativeFork = (
  native: JsonObject,
  agent: { connection: AgentConnection; cwd: string; signal: AbortSignal },
) => Promise<{ sessionId: string; cost?: number } | undefined>

/** What a dialect adds to the agent's command, and what follows from that. */
export interface AgentConfig {
  args: string[]
  env: Record<string, string>
  /** Set if it will not connect to our tools: a note for the child's results that says why. */
  noToolsNote?: string
  /** It will not read the project's instructions, so we must send them. */
  skipsProjectInstructions: boolean
  /** For a child with no effort: the first of these levels that its model has. Otherwise the agent chooses. */
  usualLevels?: string[]
  readResponses: ResponseReader
  /** For an agent that serves any vendor's models, and leaves out an attachment which it believes one cannot take. */
  readDetails?: (model: string) => Promise<ModelDetails | undefined>
  fork: NativeFork
  /** The mode that has the child's rights, if that is not "default". A forked session has its source's. */
  mode?: string
}

export interface Dialect {
  /** The name that the agent gives in the handshake. */
  agent: string
  /** The oldest version on which `configure` was seen to work. */
  minVersion: string
  /** An older version can lose a session when it loads it, so its children take no follow-ups. */
  resumesFrom?: string
  /** The version on which all of our tests run. */
  testedVersion: string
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
  /** Whether a native fork of this source can work in `cwd`. Default: in any folder. */
  canForkIn?: (native: JsonObject, cwd: string) => boolean
  destination(input: DestinationInput): Destination | Promise<Destination>
  /** For an agent whose updates leave out much of what its model sees: its own record, up to the time `before`. */
  readChild?: (session: {
    sessionId: string
    before: number
    env: Record<string, string>
    signal: AbortSignal
  }) => Promise<Pick<Conversation, 'entries' | 'native'> | undefined>
  /** True if `configure` sets the model. Otherwise the model and the effort are options of the session. */
  configuresModel?: boolean
  /** It passes on a PDF that is sent as an image. Gemini drops the images of a prompt that embeds a resource. */
  takesPdf?: boolean
  /** From this version on, it sends a `usage_update` after each complete response, with its tokens in `used`. */
  reportsEachResponseFrom?: string
  /** Its stop reason `max_tokens` means that the context is full, not that an answer was cut off. */
  maxTokensIsContext?: boolean
  /** Matches the result of a call that it refused by its own rules, without asking us. */
  ownRefusal: RegExp
  /** A cancel makes it forget the whole turn, its prompt included, so its process is ended instead. */
  forgetsCancelled?: boolean
  /** It forgets a prompt whose first model request fails. */
  forgetsFailed?: boolean
  /** How long a call to one of our tools may take, where it has a timeout that progress does not extend. */
  maxCallSeconds?: number
  /** It asks us before each write and fetch, wherever that leads, so a grant can open a folder or a host to it. */
  takesGrants?: boolean
  /** The first title of a tool call is the tool's name. */
  titlesAreNames?: boolean
  /** Tools that change nothing and are always allowed, although their ACP kind does not say so. */
  harmlessTools?: string[]
}
