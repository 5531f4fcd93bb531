// What the user would lose with an agent's worktree and branch.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import { unlessShortage } from '../util/shortage.ts'
import { tidyClone } from './clone.ts'
import { type Environment, gitInRepository } from './git.ts'
import { offTheBranch } from './left-out.ts'
import { commitOf, editedFiles } from './queries.ts'
import { USERS_BRANCHES } from './span.ts'
import { untrackedIn } from './stage.ts'
import { importCommit } from './transfer.ts'
import { borrowerOf, inWorktree, isCheckedOut, isOrphaned, linkedDirectoryOf } from './worktree.ts'

/** Why this worktree or its branch must not be deleted, even when forced. */
export async function removalBlocker(
  worktree: Worktree,
  env: Environment,
): Promise<{ why: string; fix: string } | undefined> {
  const { repository, path } = worktree
  if (!existsSync(repository)) return undefined
  if (existsSync(join(linkedDirectoryOf(worktree), 'locked')))
    return { why: 'has a locked worktree', fix: `Run "git worktree unlock" on ${path}` }
  const elsewhere = await borrowerOf(worktree, await gitInRepository(repository, env))
  if (elsewhere === undefined) return undefined
  return { why: `has its branch checked out in ${elsewhere}`, fix: 'Switch to another branch there' }
}

/** Commits that are on no branch but those of agents, or files that no commit has. `written` are the agent's own. */
export async function hasUnmergedWork(
  worktree: Worktree,
  written: Iterable<string>,
  env: Environment,
): Promise<boolean> {
  const { repository, path, branch } = worktree
  // The folder is then all that is left of the work.
  if (isOrphaned(worktree)) return true
  if (!existsSync(repository)) return false
  const shared = await gitInRepository(repository, env)
  // On Windows git takes this folder for a checkout, so without `--` a branch's own file makes its name ambiguous.
  const isUnmerged = async (commit: string): Promise<boolean> =>
    (await shared(['rev-list', '--ignore-missing', '-n1', commit, '--not', ...USERS_BRANCHES, '--'])).length > 0
  if (await isUnmerged(`refs/heads/${branch}`)) return true
  if (!isCheckedOut(worktree)) return false
  tidyClone(path)
  const git = await inWorktree(worktree, env)
  // A repository that was cloned anew may lack the objects that the worktree borrowed.
  const head = await commitOf(git, 'HEAD').catch(unlessShortage(undefined))
  if (head === undefined) return true
  await importCommit(path, head, env)
  const [isAhead, ...leftovers] = await Promise.all([
    isUnmerged(head),
    editedFiles(git),
    untrackedIn(git, path),
    offTheBranch(git, worktree, written, env),
  ])
  return isAhead || leftovers.some(({ length }) => length > 0)
}
