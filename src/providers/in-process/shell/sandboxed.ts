import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { isWithin } from '../../../runtime/util/paths.ts'
import { ellipsize } from '../../../runtime/util/text.ts'
import { realPathOrSelf } from '../../real-path.ts'
import type { Call, Workspace } from '../workspace/define.ts'
import { changedFiles, notIgnored, refusedWrites } from './changes.ts'
import { type Bounds, confine } from './confine.ts'
import type { Programs } from './programs.ts'
import { openProxy } from './proxy.ts'
import { identityOf, type Swept, sweep } from './review.ts'
import { type Ending, quoted, type Run, run } from './run.ts'
import { type Survey, survey } from './survey.ts'
import { observeWrites, type Writes } from './writes.ts'

export interface Command {
  /** Shell code that runs it. */
  script: string
  /** When it began, by the clock that stamps files. */
  sinceMs: number
  /** A private folder for this command alone. */
  folder: string
  temporary: string
  programs: Programs
  how: Run
}

export interface Ran {
  ending: Ending
  /** What the model must know besides the output. */
  remarks: string[]
}

const MAX_LISTED = 10
const MAX_CHANGED = 1000

export async function runSandboxed(command: Command, workspace: Workspace, call: Call): Promise<Ran> {
  const { folder, temporary, programs, how } = command
  const { cwd, context } = workspace
  const { policy } = call
  if (call.permit('read', '.') !== cwd) throw new Error(`${cwd} has been replaced by a link. Say so in your answer.`)
  // Its directory may itself lie in a protected one. The name is one that no link there can have.
  const root = policy.write(join(cwd, randomUUID())).why === undefined ? cwd : undefined
  const hidden = policy.unreadable
  const before = root === undefined ? undefined : await survey(root, hidden, how.signal)
  const further = [...(before?.guarded.keys() ?? [])].filter((path) => existsSync(path))
  const guarded = root === undefined ? [] : [...policy.protectedPaths(), ...further].map(realPathOrSelf)
  const readOnly = [...new Set(guarded)].filter((path) => isWithin(cwd, path))
  const bounds: Bounds = { root, temporary, readOnly, hidden, exempt: policy.exempt }

  const sockets = { proxy: join(folder, 'proxy'), writes: join(folder, 'writes') }
  const undo: (() => unknown)[] = []
  try {
    const proxy = await openProxy(context, programs.linux && sockets.proxy)
    undo.push(() => proxy.close())
    const observer = programs.linux && (await observeWrites(sockets.writes))
    undo.push(() => observer?.finish())
    // The library points TMPDIR at a folder that all children would share.
    const script = `export TMPDIR=${quoted(temporary)}; ${command.script}`
    const line = await confine(script, { scope: workspace, programs, bounds, proxy, sockets }, (each) =>
      undo.push(each),
    )
    const mounted = new Map(readOnly.map((path) => [path, identityOf(path)]))
    const ending = await run(line, how)
    const writes = await observer?.finish()

    const remarks = [
      ...refuseWrites(writes ? refusedWrites(writes, bounds) : [], ending, call),
      ...refuseHosts([...proxy.refused], workspace, call),
    ]
    if (root !== undefined && before) {
      const swept = await sweep(root, hidden, before, writes && { writes, mounted })
      remarks.push(...reportSweep(swept, workspace, call))
      if (writes) await recordChanges({ before, after: swept.after, writes }, command, workspace)
    }
    return { ending, remarks }
  } finally {
    for (const each of undo) await each()
  }
}

function refuseWrites(paths: string[], ending: Ending, call: Call): string[] {
  // `git diff` tries to refresh the index, and does without.
  const meant = paths.filter((path) => ending !== 0 || basename(path) !== 'index.lock')
  const [first] = meant
  if (first === undefined) return []
  for (const path of meant.slice(0, MAX_LISTED)) call.denied(call.show(path))
  const more = meant.length > 1 ? ` and ${meant.length - 1} more` : ''
  const why = call.policy.write(first).why ?? 'it is protected from commands.'
  return [`You may not write ${ellipsize(call.show(first), 200)}${more}: ${why}`]
}

function refuseHosts(hosts: string[], { context }: Workspace, call: Call): string[] {
  const listed = hosts.slice(0, MAX_LISTED)
  if (listed.length === 0) return []
  for (const host of listed) call.denied(`network ${host}`)
  return [
    `You may not reach ${ellipsize(listed.join(', '), 200)}. The user can add a host to allowedDomains in ${context.settingsFile}.`,
  ]
}

function reportSweep({ renamed, left }: Swept, workspace: Workspace, call: Call): string[] {
  if (left.length > 0) {
    const names = ellipsize(left.map((path) => call.show(path)).join(', '), 500)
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
  { before, after, writes }: { before: Survey; after: Survey; writes: Writes },
  { sinceMs, how }: Command,
  workspace: Workspace,
): Promise<void> {
  const files = await notIgnored(changedFiles(before, after, writes, sinceMs), workspace.cwd, how.env)
  if (files.length > 0) workspace.record({ type: 'changed', files: files.slice(0, MAX_CHANGED) })
  if (files.length <= MAX_CHANGED) return
  workspace.record({
    type: 'note',
    text: `A command changed ${files.length} files, of which ${MAX_CHANGED} are listed.`,
  })
}
