// The environment of a child's commands.

import { join } from 'node:path'
import type { Scope } from '../runtime/contract/sandbox.ts'
import { childEnvironment } from './subprocess/environment.ts'

/** Hidden from sandboxed commands: the user's proxy URL may hold a password, and only our own proxy needs it. */
const PROXY_VARIABLE = /_PROXY$/i

/** For a command of our own shell. `temporary` is the child's $TMPDIR. */
export function environmentOf(workspace: Scope & { depth: number }, temporary: string): Record<string, string> {
  const scrubbed = childEnvironment(workspace, {})
  const unattended = { TMPDIR: temporary, TERM: 'dumb', NO_COLOR: '1', GIT_TERMINAL_PROMPT: '0' }
  if (workspace.sandbox === 'full-access') return { ...workspace.context.env, ...scrubbed, ...unattended }
  return {
    ...Object.fromEntries(Object.entries(scrubbed).filter(([name]) => !PROXY_VARIABLE.test(name))),
    ...unattended,
    GIT_OPTIONAL_LOCKS: '0',
    // npm's update check would be reported as a refused connection that the child never asked for.
    npm_config_update_notifier: 'false',
    // These tools fail outright if they cannot write to their cache in the home directory.
    npm_config_cache: join(temporary, 'npm'),
    GOCACHE: join(temporary, 'go'),
    UV_CACHE_DIR: join(temporary, 'uv'),
  }
}
