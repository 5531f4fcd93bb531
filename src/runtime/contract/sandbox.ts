import type { Context, Sandbox } from './settings.ts'

export const REQUEST_ACCESS = 'request_access'

/** What a child asks a person for: to write in one folder, or to reach one host. */
export type Access = { write: string } | { domain: string }

export function targetOf(access: Access): string {
  return 'write' in access ? access.write : access.domain
}

/** What a person has opened for one child, in the form that `Sandboxes.grantable` gave. */
export interface Grants {
  write: string[]
  domains: string[]
}

/** Where a child works, and with what rights. */
export interface Scope {
  /** A real path. */
  cwd: string
  sandbox: Sandbox
  context: Context
  grants?: Grants
  /** It has `request_access`, so a refusal that a grant would lift points there. */
  mayAsk?: boolean
}

/** A command of our own. It has no shell code, since the shell may be PowerShell. */
export interface Invocation {
  args: [program: string, ...string[]]
  input?: Uint8Array
}

export interface CommandRequest extends Scope {
  /** Text is for the shell. */
  command: string | Invocation
  /** The depth of the child for which it runs. */
  depth: number
  seconds: number
  signal: AbortSignal
  /** Takes its output while it runs. */
  print?: (text: string) => void
}

export interface ReadRequest extends Scope {
  path: string
  maxBytes: number
  /** Reaches past the folders that a child may read, to any file that is not hidden. */
  anywhere: boolean
}

export interface CommandOutcome {
  passed: boolean
  /** The end of what it printed, then why it failed and what the sandbox refused. A few thousand characters. */
  output: string
}

/** The sandbox as the runtime uses it, whatever a child's provider: for checks, setups and landings. */
export interface Sandboxes {
  /** Why no command can run there, and the fix. */
  whyNoCommands(scope: Scope): string | undefined
  /** Resolves when nothing of it runs any more. Rejects only if `signal` aborts. */
  run(request: CommandRequest): Promise<CommandOutcome>
  /** Throws why it cannot read the file, and the fix. */
  read(request: ReadRequest): Promise<{ path: string; bytes: Buffer }>
  /** The first of these absolute paths that may not be written, if any. */
  firstUnwritable(scope: Scope, paths: readonly string[]): { path: string; why: string } | undefined
  /**
   * What a person would be granting: the real path, or the host's normal name. Nothing if the child has it already.
   * Throws a `Refusal` for what no grant opens.
   */
  grantable(scope: Scope, access: Access): Access | undefined
}
