// Keeps a clone's branch and the branch of that name in the user's repository together. The user may check that one
// out, and commit to it.

import type { Worktree } from '../contract/events.ts'
import { changesBetween } from './diff.ts'
import { fastForward, uncommittedAmong } from './fast-forward.ts'
import { type Environment, type Git, gitIn, gitInRepository } from './git.ts'
import { merge } from './merge.ts'
import { commitOf, contains, tipOf } from './queries.ts'
import { readRecord, updateRecord } from './record.ts'
import { importCommit } from './transfer.ts'
import { borrowerOf, inWorktree } from './worktree.ts'

function agreeOn(path: string, ...published: string[]): void {
  updateRecord(path, () => ({ published }))
}

/** Brings what the user has done to the branch into the clone. `git` is in the clone. */
export async function takeUsersCommits(git: Git, worktree: Worktree, env: Environment): Promise<void> {
  const { path, repository, branch } = worktree
  const published = readRecord(path)?.published
  const theirs = published && (await tipOf(await gitInRepository(repository, env), branch))
  if (!published || theirs === undefined || published.includes(theirs)) return
  if ((await commitOf(git, 'HEAD')) === published[0]) await git(['reset', '--quiet', '--keep', theirs])
  else if ((await merge(git, theirs, `Merge the commits that were added to ${branch}`)).length > 0) {
    await git(['merge', '--abort'])
    throw new Error(`${branch} has gained commits that conflict with them; have the agent merge ${theirs.slice(0, 10)}`)
  }
  agreeOn(path, theirs)
}

/** Moves the branch in the user's repository to `tip`, with the files of a checkout that is on it. */
export async function publish(worktree: Worktree, tip: string, env: Environment): Promise<void> {
  const { path, repository, branch } = worktree
  const git = await gitInRepository(repository, env)
  const from = await tipOf(git, branch)
  if (from === tip) return
  await importCommit(path, tip, env)
  agreeOn(path, from ?? tip, tip)
  const checkout = await borrowerOf(worktree, git)
  if (checkout === undefined || from === undefined) await git(['update-ref', `refs/heads/${branch}`, tip, from ?? ''])
  else {
    const there = await gitIn(checkout, env)
    const isInTheWay = (await uncommittedAmong(there, checkout, await changesBetween(git, from, tip))).length > 0
    if (isInTheWay || !(await contains(git, tip, from)))
      throw new Error(`${branch} is checked out in ${checkout}, and cannot be moved there; switch to another branch`)
    await fastForward(there, { checkout, from, commit: tip })
  }
  agreeOn(path, tip)
}

/** Moves a worktree that outlives its landing, and its branch, to the landed commit. Its uncommitted files stay. */
export async function restartFrom(worktree: Worktree, commit: string, env: Environment): Promise<void> {
  await (await inWorktree(worktree, env))(['reset', '--quiet', '--keep', commit])
  await publish(worktree, commit, env)
}
