// Runs one command in the sandbox, then reports what was refused and what changed.

import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { gitDirectoryOf, worktreeAround } from '../../../runtime/git/layout.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { realPathOrSelf } from '../../real-path.ts'
import type { ToolContext, Workspace } from '../workspace/define.ts'
import { changedFiles, notIgnored, refusedWrites } from './changes.ts'
import { confine, type PathRules } from './confine.ts'
import type { ShellPrograms } from './programs.ts'
import { openProxy } from './proxy.ts'
import { identityOf, type Quarantine, quarantineNewEntries } from './quarantine.ts'
import { type ExitStatus, type RunOptions, runCommandLine, shellQuote } from './run.ts'
import { type DirectoryScan, scanDirectory } from './scan.ts'
import { observeWrites, type Writes } from './writes.ts'

export interface ShellCommand {
  /** The shell code that runs the command. */
  script: string
  /** When the command began, by the file system's clock, so that it compares with the times of files. */
  sinceMs: number
  /** A private folder for this command alone. */
  folder: string
  /** The child's $TMPDIR, which lasts between commands. */
  temporary: string
  programs: ShellPrograms
  runOptions: RunOptions
}

export interface CommandResult {
  exitStatus: ExitStatus
  /** What the model must know besides the output. */
  notes: string[]
}

const MAX_LISTED = 10
const MAX_CHANGED = 1000

export async function runSandboxed(
  command: ShellCommand,
  workspace: Workspace,
  call: ToolContext,
): Promise<CommandResult> {
  const { folder, temporary, programs, runOptions } = command
  const { cwd, context } = workspace
  const { policy } = call
  if (call.permit('read', '.') !== cwd) throw new Error(`${cwd} has been replaced by a link. Say so in your answer.`)
  const worktree = worktreeAround(cwd, realPathOrSelf(context.dataDir))
  const ownGit = worktree && gitDirectoryOf(worktree)
  // Nothing is writable in a root that lies in a protected folder. A random name tests that, since no link can have it.
  const roots = (policy.writeRoots ?? []).filter(
    (root) => existsSync(root) && (root === ownGit || policy.write(join(root, randomUUID())).why === undefined),
  )
  const hidden = policy.unreadable
  const scans = new Map<string, DirectoryScan>()
  for (const root of roots.filter((each) => each !== ownGit))
    scans.set(root, await scanDirectory(root, hidden, runOptions.signal))
  const nested = [...scans.values()].flatMap((scan) => [...scan.protectedEntries.keys()]).filter(existsSync)
  const readOnly = [...new Set([...policy.protectedPaths(), ...nested].map(realPathOrSelf))].filter((path) =>
    roots.some((root) => isWithin(root, path)),
  )
  const rules: PathRules = { roots, temporary, readOnly, hidden, exempt: policy.exempt }

  const sockets = { proxy: join(folder, 'proxy'), writes: join(folder, 'writes') }
  const cleanups: (() => unknown)[] = []
  try {
    const proxy = await openProxy(context, programs.linux && sockets.proxy)
    cleanups.push(() => proxy.close())
    const observer = programs.linux && (await observeWrites(sockets.writes))
    cleanups.push(() => observer?.finish())
    // The library points TMPDIR at a folder that all children would share.
    const script = `export TMPDIR=${shellQuote(temporary)}; ${command.script}`
    const line = await confine(script, { scope: workspace, programs, rules, proxy, sockets }, (each) =>
      cleanups.push(each),
    )
    const mounted = new Map(readOnly.map((path) => [path, identityOf(path)]))
    const exitStatus = await runCommandLine(line, runOptions)
    const writes = await observer?.finish()

    const notes = [
      ...reportRefusedWrites(writes ? refusedWrites(writes, rules) : [], exitStatus, call),
      ...reportRefusedAddresses([...proxy.refused], workspace, call),
    ]
    for (const [root, before] of scans) {
      const quarantine = await quarantineNewEntries(root, hidden, before, writes && { writes, mounted })
      notes.push(...reportQuarantine(quarantine, workspace, call))
      if (writes && root === cwd) await recordChanges({ before, after: quarantine.after, writes }, command, workspace)
    }
    return { exitStatus, notes }
  } finally {
    for (const each of cleanups) await each()
  }
}

function reportRefusedWrites(paths: string[], exitStatus: ExitStatus, call: ToolContext): string[] {
  // `git diff` tries to refresh the index and succeeds without, so that refusal is not worth reporting.
  const reportable = paths.filter((path) => exitStatus !== 0 || basename(path) !== 'index.lock')
  const [first] = reportable
  if (first === undefined) return []
  for (const path of reportable.slice(0, MAX_LISTED)) call.denied(call.show(path))
  const more = reportable.length > 1 ? ` and ${reportable.length - 1} more` : ''
  const why = call.policy.write(first).why ?? 'it is protected from commands.'
  return [`You may not write ${ellipsize(call.show(first), 200)}${more}: ${why}`]
}

function reportRefusedAddresses(addresses: string[], { context }: Workspace, call: ToolContext): string[] {
  const listed = addresses.slice(0, MAX_LISTED)
  if (listed.length === 0) return []
  for (const address of listed) call.denied(`network ${address}`)
  return [
    `You may not reach ${ellipsize(listed.join(', '), 200)}. The user can add a host to allowedDomains in ${context.settingsFile}.`,
  ]
}

function reportQuarantine({ renamed, remaining }: Quarantine, workspace: Workspace, call: ToolContext): string[] {
  if (remaining.length > 0) {
    const names = ellipsize(remaining.map((path) => call.show(path)).join(', '), 500)
    const text = `Configuration from which git, a host, an agent or a shell runs commands appeared while one of its commands ran: ${names}. If it is not yours, check it before you use that folder.`
    workspace.record({ type: 'note', text })
  }
  const moves = [...renamed].slice(0, MAX_LISTED).map(([from, to]) => `${call.show(from)} (renamed to ${basename(to)})`)
  for (const move of moves) call.denied(move)
  if (moves.length === 0) return []
  return [
    `You may not create ${ellipsize(moves.join(', '), 300)}: git, a host, an agent or a shell would run commands from it. For a test, use $TMPDIR.`,
  ]
}

async function recordChanges(
  { before, after, writes }: { before: DirectoryScan; after: DirectoryScan; writes: Writes },
  { sinceMs, runOptions }: ShellCommand,
  workspace: Workspace,
): Promise<void> {
  const files = await notIgnored(changedFiles(before, after, writes, sinceMs), workspace.cwd, runOptions.env)
  if (files.length > 0) workspace.record({ type: 'changed', files: files.slice(0, MAX_CHANGED) })
  if (files.length <= MAX_CHANGED) return
  workspace.record({
    type: 'note',
    text: `A command changed ${files.length} files, of which ${MAX_CHANGED} are listed.`,
  })
}
