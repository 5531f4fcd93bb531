// Expresses our path policy as settings for Claude Code's own sandbox.

import { readFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import type { JsonObject } from '../../runtime/contract/events.ts'
import { isSecretName } from '../../runtime/contract/secrets.ts'
import { locateProgram } from '../../runtime/util/find-program.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { pathFolders } from '../../runtime/util/program-folders.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { domainsOf } from '../domains.ts'
import type { Policy, Scope } from '../policy.ts'

/** Claude Code reads a path with these characters as a glob, and then protects something else or nothing. */
const GLOB_CHARACTERS = /[*?[\]]/

/** Leaves out /proc: the sandbox mounts its own, which commands need. */
function hiddenPaths({ unreadable }: Policy): string[] {
  return unreadable.filter((path) => path !== '/proc')
}

/** Why Claude Code cannot confine a command here, and the fix. */
export function whyNoShell({ cwd, context }: Scope, policy: Policy, env: Record<string, string>): string | undefined {
  const needed = process.platform === 'linux' ? ['bwrap', 'socat'] : []
  const missing = needed.filter((name) => !locateProgram(name, context, pathFolders(env)))
  if (missing.length > 0) return `Claude Code's sandbox needs ${missing.join(' and ')}. Install bubblewrap and socat`
  const globLike = [cwd, ...(policy.writeRoots ?? []), ...hiddenPaths(policy)].find((path) =>
    GLOB_CHARACTERS.test(path),
  )
  return globLike && `Claude Code's sandbox would read ${globLike} as a pattern. Use a path without * ? [ or ]`
}

/**
 * The unreadable paths that a deny rule can hide from Claude Code's searches. A rule allows no exceptions, so it cannot
 * cover a folder that has an exempt one inside.
 */
export function deniedByRule(policy: Policy): string[] {
  return hiddenPaths(policy).filter(
    (path) =>
      process.platform !== 'win32' &&
      !GLOB_CHARACTERS.test(path) &&
      !policy.exempt.some((inner) => isWithin(path, inner)),
  )
}

interface SandboxInputs {
  env: Record<string, string>
  /** The variables that the user passes to the program, which its commands must not see. */
  passEnv: readonly string[]
  readOnlyPaths: string[]
  temporary?: string
}

/** The settings of Claude Code's sandbox, which confines only its shell. */
export function shellSandbox(
  scope: Scope,
  policy: Policy,
  { env, passEnv, readOnlyPaths, temporary }: SandboxInputs,
): JsonObject {
  const secrets = Object.keys(env).filter(
    (name) =>
      /^[A-Za-z_]\w*$/.test(name) && (isSecretName(name) || passEnv.includes(name) || name.startsWith('ANTHROPIC_')),
  )
  return {
    enabled: true,
    failIfUnavailable: true,
    autoAllowBashIfSandboxed: true,
    allowUnsandboxedCommands: false,
    // Unless it is strict, it asks us about any other host.
    network: { allowedDomains: domainsOf(scope), strictAllowlist: !scope.mayAsk },
    filesystem: {
      denyRead: hiddenPaths(policy),
      allowRead: policy.exempt,
      allowWrite: [...(policy.writeRoots ?? []), ...(temporary ? [temporary] : [])],
      denyWrite: [...readOnlyPaths, ...(policy.gitDirectory ? [] : sharedRepository(scope.cwd))],
    },
    credentials: { envVars: [...secrets, 'CLAUDE_CODE_MESSAGING_TOKEN'].map((name) => ({ name, mode: 'deny' })) },
  }
}

/**
 * The main repository of the linked worktree that `folder` is in. Claude Code would otherwise let commands write to it.
 */
function sharedRepository(folder: string): string[] {
  const readTrimmed = (file: string): string | undefined => orElse(undefined, () => readFileSync(file, 'utf8').trim())
  const gitDir = readTrimmed(join(folder, '.git'))?.match(/^gitdir: (.+)/)?.[1]
  if (gitDir === undefined) return dirname(folder) === folder ? [] : sharedRepository(dirname(folder))
  return [resolve(folder, gitDir, readTrimmed(resolve(folder, gitDir, 'commondir')) ?? '.')]
}
