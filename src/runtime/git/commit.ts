// Ends an activation's work in its worktree: commits what is left over, and publishes the branch.

import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import type { CommandOutcome, Invocation } from '../contract/sandbox.ts'
import { ellipsize, listed, oneLine } from '../util/text.ts'
import { tidyClone } from './clone.ts'
import { type Environment, type Git, gitInRepository, inputOf } from './git.ts'
import { offTheBranch } from './left-out.ts'
import { filesWithMarkers, seriesIn, undecidedFiles } from './merge.ts'
import { publish, takeUsersCommits } from './publish.ts'
import { commitOf, contains, currentBranch, gitDirectory, tipOf } from './queries.ts'
import { readRecord } from './record.ts'
import { commitIndex, type Staged, stage } from './stage.ts'
import { inWorktree } from './worktree.ts'

export interface Work {
  message: string
  /** Absolute paths of the files that the child is known to have written. */
  written: ReadonlySet<string>
  /** Runs a command at the top of the worktree, in the sandbox. */
  sandboxed(command: Invocation): Promise<CommandOutcome>
}

export interface Commit {
  /** The branch's commit, which the user's repository now has. */
  tip: string
  /** Why nothing more was committed. */
  unfinished?: string
  /** A note for each piece of work that is in the worktree alone. */
  leftOut: string[]
  notes: string[]
}

/** Puts HEAD back on the child's branch, taking along what it did on another. False if that would drop commits. */
async function returnToBranch(git: Git, { branch, base }: Worktree): Promise<boolean> {
  if ((await currentBranch(git)) === branch) return true
  const [head, own = base] = await Promise.all([commitOf(git, 'HEAD'), tipOf(git, branch)])
  if (own !== base && !(await contains(git, head, own))) return false
  await git(['update-ref', `refs/heads/${branch}`, head])
  await git(['symbolic-ref', 'HEAD', `refs/heads/${branch}`])
  return true
}

async function whyUnfinished(git: Git, worktree: Worktree, directory: string): Promise<string | undefined> {
  const series = seriesIn(directory)
  if (series) return `It stopped in the middle of ${series}`
  const marked = await filesWithMarkers(git, worktree.path, worktree.base)
  if (marked.length > 0) return `It left conflict markers in ${listed(marked)}`
  const undecided = await undecidedFiles(git, worktree.path, directory)
  if (undecided.length > 0) return `It left the conflict in ${listed(undecided)} undecided`
  return (await returnToBranch(git, worktree)) ? undefined : `It left its branch ${worktree.branch} for another commit`
}

/** A filter that the repository names runs in the sandbox, or its files stay off the branch. */
async function stageFiltered(git: Git, { path }: Worktree, { filtered }: Staged, work: Work): Promise<string[]> {
  const runnable = [...filtered].filter(([, name]) => git.filters.sandboxed.includes(name)).map(([file]) => file)
  const { passed, output } =
    runnable.length > 0 && readRecord(path)
      ? await work.sandboxed({
          args: ['git', '--literal-pathspecs', 'add', '--pathspec-from-file=-', '--pathspec-file-nul'],
          input: inputOf(runnable),
        })
      : { passed: false, output: '' }
  tidyClone(path)
  const left = [...filtered].filter(([file]) => !(passed && runnable.includes(file)))
  if (left.length === 0) return []
  const names = [...new Set(left.map(([, name]) => `"${name}"`))].join(', ')
  const cause = runnable.length > 0 && !passed ? ellipsize(oneLine(output), 300) : ''
  return [
    `${listed(left.map(([file]) => join(path, file)))} must pass through the git filter ${names}, which could not run (${cause || 'it is not installed, or locked'}). That work is not on the branch.`,
  ]
}

async function commitLeftovers(
  git: Git,
  worktree: Worktree,
  directory: string,
  work: Work,
): Promise<Omit<Commit, 'tip'>> {
  const staged = await stage(git, worktree)
  const unfiltered = await stageFiltered(git, worktree, staged, work)
  const head = await commitOf(git, 'HEAD')
  const mergeHead = join(directory, 'MERGE_HEAD')
  const merged = existsSync(mergeHead) ? (readFileSync(mergeHead, 'utf8').match(/^[\da-f]{40,64}$/gm) ?? []) : []
  const message =
    merged.length > 0
      ? `Merge ${merged.map((each) => each.slice(0, 10)).join(', ')} into ${worktree.branch}`
      : work.message
  const tip = await commitIndex(git, [head, ...merged], message)
  if (tip !== head) await git(['update-ref', '-m', 'commit', 'HEAD', tip, head])
  if (merged.length > 0) await git(['merge', '--quit'])
  if (['CHERRY_PICK_HEAD', 'REVERT_HEAD'].some((name) => existsSync(join(directory, name))))
    await git(['cherry-pick', '--quit'])
  const links =
    staged.links.length > 0
      ? [`${listed(staged.links)} links into its parent's checkout or a worktree, so it is not on the branch.`]
      : []
  return { leftOut: unfiltered, notes: links }
}

/** It never drops work: what it cannot commit stays in the worktree, and is named. */
export async function commitWorktree(worktree: Worktree, work: Work, env: Environment): Promise<Commit> {
  const { path, repository, branch, base } = worktree
  tidyClone(path)
  const git = await inWorktree(worktree, env)
  const directory = await gitDirectory(git)
  const unfinished = await whyUnfinished(git, worktree, directory)
  if (unfinished !== undefined) {
    const tip = (await tipOf(await gitInRepository(repository, env), branch)) ?? base
    return { tip, unfinished, leftOut: [], notes: [] }
  }
  const { leftOut, notes } = await commitLeftovers(git, worktree, directory, work)
  await takeUsersCommits(git, worktree, env)
  const tip = await commitOf(git, 'HEAD')
  await publish(worktree, tip, env)
  return { tip, leftOut: [...leftOut, ...(await offTheBranch(git, worktree, work.written, env))], notes }
}
