import { readFileSync } from 'node:fs'
import { delimiter, dirname, join, resolve } from 'node:path'
import which from 'which'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { isSecretName } from '../../runtime/contract/secrets.ts'
import { orElse } from '../or-else.ts'
import type { Policy, Scope } from '../policy.ts'

/** Claude reads these in a path as a pattern, and then protects something else or nothing. */
const PATTERN = /[*?[\]]/

/** Claude's sandbox has a process table of its own, which commands need. */
function hiddenPaths({ unreadable }: Policy): string[] {
  return unreadable.filter((path) => path !== '/proc')
}

/** Why Claude cannot confine a command here, and the fix. */
export function whyNoShell({ cwd }: Scope, policy: Policy, env: Record<string, string>): string | undefined {
  if (process.platform === 'win32') return 'commands cannot be confined on Windows. Use WSL, or sandbox "full-access"'
  const needed = process.platform === 'linux' ? ['bwrap', 'socat'] : []
  const missing = needed.filter((name) => !which.sync(name, { nothrow: true, path: env.PATH ?? delimiter }))
  if (missing.length > 0) return `Claude Code's sandbox needs ${missing.join(' and ')}. Install bubblewrap and socat`
  const odd = [cwd, ...hiddenPaths(policy)].find((path) => PATTERN.test(path))
  return odd && `Claude Code's sandbox would read ${odd} as a pattern. Use a path without * ? [ or ]`
}

/** The unreadable paths that a rule can keep out of Claude's searches. A rule has no exceptions. */
export function ruledOut(policy: Policy): string[] {
  return hiddenPaths(policy).filter(
    (path) => process.platform !== 'win32' && !PATTERN.test(path) && !policy.exempt.some((own) => isWithin(path, own)),
  )
}

/** Claude's OS sandbox, which holds its shell alone. `passed` are the variables that the user gave to the program. */
export function shellSandbox(
  { cwd, context }: Scope,
  policy: Policy,
  { env, passed, closed }: { env: Record<string, string>; passed: readonly string[]; closed: string[] },
): JsonObject {
  const secrets = Object.keys(env).filter(
    (name) =>
      /^[A-Za-z_]\w*$/.test(name) && (isSecretName(name) || passed.includes(name) || name.startsWith('ANTHROPIC_')),
  )
  return {
    enabled: true,
    failIfUnavailable: true,
    autoAllowBashIfSandboxed: true,
    allowUnsandboxedCommands: false,
    network: { allowedDomains: context.settings.allowedDomains, strictAllowlist: true },
    filesystem: {
      denyRead: hiddenPaths(policy),
      allowRead: policy.exempt,
      denyWrite: [...closed, ...sharedRepository(cwd)],
    },
    credentials: { envVars: [...secrets, 'CLAUDE_CODE_MESSAGING_TOKEN'].map((name) => ({ name, mode: 'deny' })) },
  }
}

/** Claude opens the repository of a linked worktree to commands. */
function sharedRepository(folder: string): string[] {
  const line = (file: string): string | undefined => orElse(undefined, () => readFileSync(file, 'utf8').trim())
  const own = line(join(folder, '.git'))?.match(/^gitdir: (.+)/)?.[1]
  if (own === undefined) return dirname(folder) === folder ? [] : sharedRepository(dirname(folder))
  return [resolve(folder, own, line(resolve(folder, own, 'commondir')) ?? '.')]
}
