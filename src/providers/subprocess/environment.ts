// Builds the environment of a process that a child runs in or starts.

import { delimiter } from 'node:path'
import { embedsSecret, endpointKeyNames, isSecretName } from '../../runtime/contract/secrets.ts'
import type { Context, Sandbox } from '../../runtime/contract/settings.ts'
import { withFoldedNames } from '../../runtime/util/environment.ts'
import { programFolders } from '../../runtime/util/program-folders.ts'

/** Variables that tie a process to the host's session or directory. A child has its own. */
export const HOST_SESSION = new RegExp(
  `^(${[
    'CLAUDECODE|CLAUDE_PID|CLAUDE_PROJECT_DIR|CLAUDE_ENV_FILE|CLAUDE_PLUGIN_\\w+|CLAUDE_AGENT_SDK_\\w+|AI_AGENT',
    'CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SSE_PORT|\\w*SESSION\\w*|(MESSAGING|CHILD|PERSONS|STARTER|SDK)_\\w+)',
    'CODEX_(CI|THREAD_ID|SESSION_ID|SANDBOX\\w*|INTERNAL_\\w+)',
    'GEMINI_CLI|GEMINI_CLI_IDE_\\w+|OPENCODE|OPENCODE_(PID|CLIENT)|CURSOR_(AGENT|TRACE_ID)|VSCODE_\\w+',
    'SUBAGENT_(WORKSPACE|SETTINGS|EXTENSION|LEAVE_JOB)|PWD|OLDPWD',
  ].join('|')})$`,
  'i',
)

/**
 * Git settings given as variables. A value may hold a token. Also, GIT_CONFIG_KEY_n is already withheld because its name
 * looks secret, and git fails if it gets the count without the keys.
 */
const GIT_SETTINGS = /^GIT_CONFIG_(COUNT|VALUE_\d+)$/i

export interface ChildRights {
  context: Context
  /** The child's depth, not its parent's. */
  depth: number
  sandbox: Sandbox
}

export interface ProviderEnv {
  /** The names of the connection's variables to pass on although they look like secrets. */
  passEnv?: readonly string[]
  env?: Record<string, string>
}

/** The connection's environment without secrets and the host's session, plus what the provider's settings pass. */
export function childEnvironment(
  { context, depth, sandbox }: ChildRights,
  { passEnv, env }: ProviderEnv,
): Record<string, string> {
  const keyNames = endpointKeyNames(context.settings)
  const isSecret = (name: string, value: string): boolean =>
    isSecretName(name) ||
    GIT_SETTINGS.test(name) ||
    keyNames.includes(name) ||
    (embedsSecret(value) && !/_PROXY$/i.test(name))
  const inherited = Object.entries(context.env).filter(
    ([name, value]) => passEnv?.includes(name) || !(isSecret(name, value) || HOST_SESSION.test(name)),
  )
  const all = withFoldedNames({ ...Object.fromEntries(inherited), ...env })
  return {
    ...all,
    // A desktop app's PATH has neither Homebrew nor the `node` with which a program from npm starts.
    PATH: programFolders(all).join(delimiter),
    // A child that starts our server again gains neither depth nor rights.
    SUBAGENT_PARENT_DEPTH: String(depth),
    SUBAGENT_SANDBOX: sandbox,
  }
}

/**
 * Adds loopback to the proxy's exceptions: a proxy cannot reach our tool server there, and must not see its token. Both
 * spellings are set, because programs differ in which they read first.
 */
export function proxyBypassEnv(env: Record<string, string>): Record<string, string> {
  const given = [env.no_proxy, env.NO_PROXY].flatMap((list) => list?.split(/[\s,]+/) ?? []).filter(Boolean)
  // Many programs read "*" as "every address" only if it is the whole value.
  const direct = given.includes('*') ? '*' : [...new Set([...given, '127.0.0.1'])].join(',')
  return withFoldedNames({ no_proxy: direct, NO_PROXY: direct })
}
