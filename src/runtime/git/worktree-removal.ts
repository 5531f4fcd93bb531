import { existsSync, rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import { isWithin } from '../util/paths.ts'
import { type Environment, fieldsOf } from './git.ts'
import { inRepository, inWorktree, removeWorktree } from './worktree.ts'

// What the user would lose with an agent's worktree and branch.

const ON_NO_OTHER_BRANCH = ['--not', '--exclude=subagent/*', '--branches', '--remotes']

/** False once the repository was deleted or cloned anew. */
function isKnownToGit({ repository, path }: Worktree): boolean {
  return existsSync(join(repository, 'worktrees', basename(path)))
}

/** Why git would refuse to delete this worktree or its branch, even when forced. */
export async function removalBlocker(
  worktree: Worktree,
  env: Environment,
): Promise<{ why: string; fix: string } | undefined> {
  const { repository, path, branch } = worktree
  if (!existsSync(repository)) return undefined
  if (existsSync(join(repository, 'worktrees', basename(path), 'locked')))
    return { why: 'has a locked worktree', fix: `Run "git worktree unlock" on ${path}` }
  const git = await inRepository(worktree, env)
  const elsewhere = String(await git(['worktree', 'list', '--porcelain']))
    .split('\n\n')
    .filter((entry) => entry.split('\n').includes(`branch refs/heads/${branch}`))
    .map((entry) => entry.slice('worktree '.length, entry.indexOf('\n')))
    .find((folder) => basename(folder) !== basename(path))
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
  if (existsSync(repository)) {
    const git = await inRepository(worktree, env)
    const commits = await git(['rev-list', '--ignore-missing', '-n1', `refs/heads/${branch}`, ...ON_NO_OTHER_BRANCH])
    if (commits.length > 0) return true
  }
  if (!existsSync(path)) return false
  // The folder is then all that is left of the work.
  if (!isKnownToGit(worktree)) return true
  const git = await inWorktree(worktree, env)
  const [detached, edits, untracked] = await Promise.all([
    git(['rev-list', '--ignore-missing', '-n1', 'HEAD', ...ON_NO_OTHER_BRANCH]),
    git(['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=all']),
    git(['ls-files', '-z', '--others', '--directory']).then(fieldsOf),
  ])
  // Ignored by-products do not count, but an ignored file that the agent wrote is on no branch.
  const isIgnored = (file: string): boolean =>
    existsSync(file) && untracked.some((name) => isWithin(join(path, name), file))
  return detached.length > 0 || edits.length > 0 || [...written].some(isIgnored)
}

export async function discardWorktree(worktree: Worktree, env: Environment): Promise<void> {
  if (!isKnownToGit(worktree)) rmSync(worktree.path, { recursive: true, force: true })
  if (existsSync(worktree.repository)) await removeWorktree(worktree, env)
}
