import type { Usage } from '../../runtime/contract/notice.ts'
import type { Launch } from '../../runtime/contract/provider.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import type { Program } from '../subprocess/program.ts'

/** The name under which an agent is given our tools. */
export const SERVER = 'sub'

export interface Start {
  launch: Launch
  /** The arguments and the environment that the agent would get. */
  args: string[]
  env: Record<string, string>
  /** The part of `env` that the provider's settings give. */
  given: Record<string, string>
  /** Writes a file that lasts until the agent's session is open, and returns its path. */
  write: (name: string, text: string) => string
}

/** What one prompt came to. */
export interface Account {
  usage: Usage
  /** Its last reply ended at the output limit. */
  cutOff: boolean
}

export interface Tuning {
  args: string[]
  env: Record<string, string>
  /** Why it will not connect to our tools, for the child's results. */
  withoutTools?: string
  /** Asks it, outside the protocol, about the prompt that was sent at the time `since`. */
  account?: (sessionId: string, since: number) => Promise<Account>
}

/** What the protocol leaves open, for an agent that we have tried. */
export interface Dialect {
  /** As it names itself in the handshake. */
  agent: string
  /** The oldest version on which `tune` was seen to work. */
  least: string
  /** Completes "To log in, …". */
  login: string
  /** Keeps it from starting anything while it is only asked what it offers. */
  handshakeEnv(): Record<string, string>
  /** Refuses a folder from which it would run code that `tune` cannot turn off. */
  checkFolder?(cwd: string, program: Program, context: Context): void
  /** Turns off its own subagents, inherited servers and the repository's hooks, and has it ask before it acts. */
  tune(start: Start): Tuning | Promise<Tuning>
  /** `tune` sets the model. Otherwise it is an option of the session. */
  tunesModel?: boolean
  /** Each whole reply of its model is followed by a `usage_update`, whose `used` is the tokens of that request. */
  marksReplies?: boolean
  /** Its stop reason `max_tokens` says that the next request would not fit, and nothing of an answer. */
  maxTokensIsContext?: boolean
  /** Matches the result of a call that it refused by its own rules, without asking us. */
  ownRefusal: RegExp
  /** The first title of a tool call is the tool's name. */
  titlesAreNames?: boolean
  /** Its tools that touch nothing, though their kind does not say so. */
  harmless?: string[]
}
