// Finds the shell and the sandbox's programs, and checks that the sandbox can start on this machine.

import { spawnSync } from 'node:child_process'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { settingsPlace } from '../../../runtime/contract/extension-form.ts'
import { nativeProgram, SECCOMP } from '../../../runtime/util/build.ts'
import { errnoPrinted, errorWith, isShortage } from '../../../runtime/util/errno.ts'
import { locateProgram } from '../../../runtime/util/find-program.ts'
import { pathFolders } from '../../../runtime/util/program-folders.ts'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import type { Scope } from '../../policy.ts'
import { findWindowsShell, type WindowsShell, whyNotAllowed } from './windows/find.ts'

export interface LinuxPrograms {
  bwrap: string
  socat: string
  nsenter: string
  seccomp: string
  /** With these two, a folder that has hundreds of protected entries is quicker to protect. */
  unshare: string | null
  mount: string | null
}

export interface PosixPrograms {
  bash: string
  /** Present for a sandbox on Linux. */
  linux?: LinuxPrograms
  windows?: never
}

export type ShellPrograms = PosixPrograms | { windows: WindowsShell; linux?: never }

const PROBE_ARGS = '--unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc'.split(' ')
const PROBE_MS = 10_000

const workingBwraps = new Set<string>()
/** Cached for each connection, so that not every sandboxed child searches the PATH. */
const cache = new WeakMap<Scope['context'], ShellPrograms>()

/**
 * The programs that run this child's commands, or why there are none and the fix. Does not load the sandbox library.
 * Throws if a shortage keeps it from finding out.
 */
export function findPrograms(scope: Scope): ShellPrograms | { problem: string } {
  return process.platform === 'win32' ? findOnWindows(scope) : findOnPosix(scope)
}

function findOnWindows(scope: Scope): ShellPrograms | { problem: string } {
  const problem = whyNotAllowed(scope)
  if (problem !== undefined) return { problem }
  const windows = findWindowsShell(scope.context)
  return windows ? { windows } : { problem: 'neither Git Bash nor PowerShell was found. Install Git from git-scm.com.' }
}

function findOnPosix({ sandbox, context }: Scope): ShellPrograms | { problem: string } {
  const cached = sandbox === 'full-access' ? undefined : cache.get(context)
  if (cached) return cached
  // Only the PATH: those are the folders that the policy stops children from writing to.
  const find = (name: string): string | null => locateProgram(name, context, pathFolders(context.env)) ?? null
  const bash = find('bash')
  if (!bash) return { problem: 'bash is not on the PATH. Install it.' }
  if (sandbox === 'full-access' || process.platform === 'darwin') return { bash }

  const keys = context.settings.defaultSandbox ? '"sandbox" and "defaultSandbox"' : '"sandbox"'
  const unavailable = (cause: string, fix: string): { problem: string } => ({
    problem: `${cause}. ${fix}, or set ${keys} to "full-access" in ${settingsPlace(context)} to run commands with no sandbox.`,
  })
  if (process.platform !== 'linux') return unavailable('this system has no sandbox for commands', 'Use Linux or macOS')
  const [bwrap, socat] = [find('bwrap'), find('socat')]
  if (!bwrap || !socat) {
    const cause = `its sandbox needs ${bwrap ? 'socat' : 'bwrap'}, which is not on the PATH`
    return unavailable(cause, 'Install the packages bubblewrap and socat')
  }
  let seccomp: string
  try {
    seccomp = nativeProgram(SECCOMP)
  } catch (error) {
    if (isShortage(error)) throw error
    return unavailable(messageOf(error), 'Install subagent-mcp again')
  }
  try {
    probe(bwrap, [seccomp, bash, '-c', ''])
    const nsenter = find('nsenter')
    if (!nsenter) return unavailable('its sandbox needs nsenter, which is not on the PATH', 'Install util-linux')
    const programs = { bash, linux: { bwrap, socat, nsenter, seccomp, unshare: find('unshare'), mount: find('mount') } }
    cache.set(context, programs)
    return programs
  } catch (error) {
    const cause = `its sandbox cannot start here (${ellipsize(oneLine(messageOf(error)), 200)})`
    return unavailable(cause, 'Allow user namespaces (a container or AppArmor may forbid them)')
  }
}

/**
 * Starts an empty sandbox, since an installed bwrap may still be forbidden to work. A failure is not cached, so that a
 * fix needs no restart.
 */
function probe(bwrap: string, command: string[]): void {
  if (workingBwraps.has(bwrap)) return
  const { status, stderr, error } = spawnSync(bwrap, [...PROBE_ARGS, '--', ...command], {
    cwd: '/',
    env: {},
    encoding: 'utf8',
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: PROBE_MS,
  })
  if (status !== 0) throw error ?? errorWith(errnoPrinted(stderr), stderr || 'bwrap failed')
  workingBwraps.add(bwrap)
}
