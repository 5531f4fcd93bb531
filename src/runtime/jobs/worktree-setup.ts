// Makes a fresh clone ready for work: its submodules, filtered files, dependencies and the user's setup command.

import type { Worktree } from '../contract/events.ts'
import type { Wait } from '../contract/now.ts'
import type { CommandOutcome, Grants, Invocation, Sandboxes } from '../contract/sandbox.ts'
import { type Context, isWider, narrower, type Sandbox } from '../contract/settings.ts'
import { exclude, tidyClone } from '../git/clone.ts'
import { type Git, inputOf } from '../git/git.ts'
import { editedFiles } from '../git/queries.ts'
import { readRecord, updateRecord } from '../git/record.ts'
import { readable, untrackedIn } from '../git/stage.ts'
import { filteredFiles, storedFormNotes } from '../git/stored-form.ts'
import { checkOutSubmodules } from '../git/submodules.ts'
import { isCheckedOut, isClone } from '../git/worktree.ts'
import { makeWayTo } from '../ready/files.ts'
import { provide } from '../ready/provide.ts'
import { rm } from '../util/busy-files.ts'
import { listed } from '../util/text.ts'

/** For whom commands run, and what stops them. */
export interface Site {
  context: Context
  sandbox: Sandbox
  /** For its check. */
  grants?: Grants
  depth: number
  signal: AbortSignal
  /** Shows `wait` to those who watch until `work` ends, with what `work` prints. */
  during<Result>(wait: Wait, work: (print: (text: string) => void) => Promise<Result>): Promise<Result>
  /** Runs `work` in one of the `maxExternal` slots. */
  inSlot<Result>(work: () => Promise<Result>): Promise<Result>
}

export interface CommandSite extends Site {
  sandboxes: Sandboxes
}

/** At the top of a worktree, where even a read-only child's setup must write. */
async function runAtTop(
  path: string,
  command: string | Invocation,
  site: CommandSite,
  print?: (text: string) => void,
): Promise<CommandOutcome> {
  const { sandboxes, context, depth, signal } = site
  const wanted = isWider(site.sandbox, 'workspace-write') ? site.sandbox : 'workspace-write'
  const scope = { cwd: path, sandbox: narrower(context.settings.sandbox, wanted), context }
  const problem = sandboxes.whyNoCommands(scope)
  if (problem !== undefined) return { passed: false, output: `No command can run, because ${problem}` }
  // It counts towards the silence of the turn that waits for it.
  const seconds = context.settings.limits.maxSilentSeconds / 2
  return sandboxes.run({ ...scope, command, depth, seconds, signal, print })
}

/** For our own git commands that must not have full access, such as those that run a filter of the repository. */
export function runConfined(path: string, command: Invocation, site: CommandSite): Promise<CommandOutcome> {
  return runAtTop(path, command, { ...site, sandbox: 'workspace-write' })
}

async function smudge(git: Git, path: string, site: CommandSite): Promise<string[]> {
  const filtered = await filteredFiles(git)
  const files = [...filtered].filter(([, name]) => git.filters.smudging.includes(name)).map(([file]) => file)
  const notes = storedFormNotes(path, [...filtered.keys()])
  if (files.length === 0) return notes
  // Git skips a file that looks up to date.
  for (const file of files) await rm(await makeWayTo(path, file), { force: true })
  const checkOut: Invocation = { args: ['git', 'checkout-index', '-u', '-z', '--stdin'], input: inputOf(files) }
  const { passed, output } = await runConfined(path, checkOut, site)
  tidyClone(path)
  if (passed) return notes
  await git(['checkout-index', '-fu', '-z', '--stdin'], inputOf(files))
  return [
    ...notes,
    `The repository's git filter failed, so these files are as git stores them: ${listed(files)}.\n${output}`,
  ]
}

/** What the command leaves is no more the child's work than its dependencies are. */
async function runSetup(git: Git, path: string, site: CommandSite): Promise<{ provided: string[]; notes: string[] }> {
  const { setup } = site.context.settings.worktree
  if (setup === undefined) return { provided: [], notes: [] }
  const { passed, output } = await site.during({ for: 'setup', command: setup }, (print) =>
    runAtTop(path, setup, site, print),
  )
  tidyClone(path)
  const edited = await editedFiles(git)
  if (edited.length > 0) await git(['read-tree', '--reset', '-u', 'HEAD'])
  const left = await untrackedIn(git, path, '--directory', '--no-empty-directory')
  return {
    provided: left.map((name) => readable(name).replace(/\/$/, '')),
    notes: [
      ...(passed ? [] : [`worktree.setup in ${site.context.settingsFile} failed:\n${output}`]),
      ...(edited.length > 0 ? [`worktree.setup changed tracked files, which were restored: ${listed(edited)}.`] : []),
    ],
  }
}

export function addProvided(path: string, more: string[]): void {
  if (more.length === 0) return
  exclude(path, more)
  updateRecord(path, ({ provided }) => ({ provided: [...provided, ...more] }))
}

/** Its dependencies come from the first of `source`, the parent's checkout and the user's that is still there. */
export async function makeReady(git: Git, worktree: Worktree, site: CommandSite): Promise<void> {
  const { path, source, checkout } = worktree
  const { context, signal } = site
  const origin = readRecord(path)?.origin ?? path
  const from =
    [source, checkout].find((each) => each && isClone(each, worktree) && isCheckedOut({ ...worktree, path: each })) ??
    origin
  const missing = [...(await checkOutSubmodules(git, path, origin, context.env)), ...(await smudge(git, path, site))]
  const dependencies = await provide({ path, source: from, context, signal })
  addProvided(path, dependencies.provided)
  const setup = await runSetup(git, path, site)
  addProvided(path, setup.provided)
  updateRecord(path, () => ({ isReady: true, notes: [...missing, ...dependencies.notes, ...setup.notes] }))
}
