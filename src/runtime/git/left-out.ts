// Finds the work that is in a worktree and not on its branch.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import { isWithin } from '../util/paths.ts'
import { listed } from '../util/text.ts'
import { type Environment, fieldsOf, type Git, gitInRepository } from './git.ts'
import { readRecord } from './record.ts'
import { childsRefs, refsOf } from './refs.ts'
import { readable, untrackedIn } from './stage.ts'
import { changesInSubmodules } from './submodules.ts'

/** The stash, and the other branches with commits that only this clone has. */
async function sideWork(git: Git, { path, repository }: Worktree, env: Environment): Promise<string[]> {
  if (!readRecord(path)) return []
  const [shared, refs] = await Promise.all([gitInRepository(repository, env), refsOf(git, 'refs/heads', 'refs/stash')])
  return [...(await childsRefs(git, shared, refs)).keys()].map((name) => name.replace(/^refs\/(heads\/)?/, ''))
}

/** A note for each piece of the child's work that no commit can take. Ignored by-products do not count. */
export async function offTheBranch(
  git: Git,
  worktree: Worktree,
  written: Iterable<string>,
  env: Environment,
): Promise<string[]> {
  const { path } = worktree
  const [unstaged, untracked, inSubmodules, aside] = await Promise.all([
    untrackedIn(git, path),
    git(['ls-files', '-z', '--others', '--directory']).then(fieldsOf),
    changesInSubmodules(git, path, env),
    sideWork(git, worktree, env),
  ])
  const stray = unstaged.map((name) => join(path, readable(name)))
  const ignored = [...written].filter(
    (file) =>
      existsSync(file) &&
      untracked.some((name) => isWithin(join(path, name), file)) &&
      !stray.some((name) => isWithin(name, file)),
  )
  const nested = unstaged.filter((name) => name.endsWith('/')).map((name) => join(path, readable(name)))
  return [
    ...nested.map((name) => `${name} is a repository of its own, so it is not on the branch.`),
    ...ignored.map((file) => `${file} is ignored by git, so it is not on the branch.`),
    ...(aside.length > 0 ? [`It has work on ${listed(aside)} in ${path}, which is not on the branch.`] : []),
    ...(inSubmodules.length > 0
      ? [
          `What it changed in a submodule is not on the branch, but in ${path}: ${listed(inSubmodules)}. To change a submodule, start an agent with its folder as cwd.`,
        ]
      : []),
  ]
}
