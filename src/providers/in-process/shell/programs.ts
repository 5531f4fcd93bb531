import { spawnSync } from 'node:child_process'
import { createRequire } from 'node:module'
import { delimiter, isAbsolute } from 'node:path'
import which from 'which'
import { messageOf } from '../../../runtime/contract/errors.ts'
import { ellipsize, oneLine } from '../../../runtime/util/text.ts'
import type { Scope } from '../../policy.ts'
import { pathVariableIn } from '../../subprocess/find.ts'

export interface Programs {
  bash: string
  /** Present for a sandbox on Linux. */
  linux?: { bwrap: string; socat: string; seccomp: string }
}

const PROBE = '--unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc'.split(' ')
const PROBE_MS = 10_000

const working = new Set<string>()
/** What was found for a connection's sandboxed children, so that each of them need not search the PATH. */
const found = new WeakMap<Scope['context'], Programs>()

/** What runs this child's commands, or why nothing can and the fix. It does not load the sandbox library. */
export function findPrograms({ sandbox, context }: Scope): Programs | { problem: string } {
  const known = sandbox === 'full-access' ? undefined : found.get(context)
  if (known) return known
  // Only in the folders that the policy keeps children from writing to.
  const folders = (context.env[pathVariableIn(context.env)] ?? '').split(delimiter).filter((each) => isAbsolute(each))
  const path = folders.join(delimiter) || '/usr/bin:/bin'
  const find = (name: string): string | null => which.sync(name, { path, nothrow: true })
  const bash = find('bash')
  if (!bash) return { problem: 'bash is not on the PATH. Install it.' }
  if (sandbox === 'full-access' || process.platform === 'darwin') return { bash }

  const lacking = (cause: string, fix: string): { problem: string } => ({
    problem: `${cause}. ${fix}, or set "sandbox" to "full-access" in ${context.settingsFile} to run commands with no sandbox.`,
  })
  if (process.platform !== 'linux') return lacking('this system has no sandbox for commands', 'Use Linux or WSL 2')
  const [bwrap, socat] = [find('bwrap'), find('socat')]
  if (!bwrap || !socat) {
    const cause = `its sandbox needs ${bwrap ? 'socat' : 'bwrap'}, which is not on the PATH`
    return lacking(cause, 'Install the packages bubblewrap and socat')
  }
  try {
    const seccomp = createRequire(import.meta.url).resolve(
      `@anthropic-ai/sandbox-runtime/vendor/seccomp/${process.arch}/apply-seccomp`,
    )
    probe(bwrap, [seccomp, bash, '-c', ''])
    // The library runs it, from the PATH of this process.
    if (!which.sync('which', { nothrow: true })) return lacking('its sandbox needs the program which', 'Install it')
    const programs = { bash, linux: { bwrap, socat, seccomp } }
    found.set(context, programs)
    return programs
  } catch (error) {
    const cause = `its sandbox cannot start here (${ellipsize(oneLine(messageOf(error)), 200)})`
    return lacking(cause, 'Allow user namespaces (a container or AppArmor may forbid them)')
  }
}

/** Being installed proves little. A failure is not remembered, so that a fix needs no restart. */
function probe(bwrap: string, command: string[]): void {
  if (working.has(bwrap)) return
  const { status, stderr, error } = spawnSync(bwrap, [...PROBE, '--', ...command], {
    cwd: '/',
    env: {},
    encoding: 'utf8',
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: PROBE_MS,
  })
  if (status !== 0) throw error ?? new Error(stderr || 'bwrap failed')
  working.add(bwrap)
}
