// Tells a child's own commits from those that a merge or a rebase brought in.

import type { Span } from '../contract/events.ts'
import { type Git, lineOf, linesOf } from './git.ts'

/** For `rev-list`, after `--not`: every branch but those of agents. */
export const USERS_BRANCHES = ['--exclude=subagent/*', '--branches', '--exclude=*/subagent/*', '--remotes']

/**
 * `git` is in the user's repository. What was the child's `before` stays so, though the user has merged it since.
 * `merged` are commits of its parent that may be on no branch of the user's.
 */
export async function spanOf(
  git: Git,
  start: string,
  tip: string,
  before: Span | undefined,
  merged: string[] = [],
): Promise<Span> {
  const list = async (...args: string[]): Promise<string[]> =>
    linesOf(await git(['rev-list', '--ignore-missing', ...args]))
  const [all, unmerged, earlier] = await Promise.all([
    list('--parents', tip, '--not', start),
    list(tip, '--not', start, ...merged, ...(before?.bases ?? []), ...USERS_BRANCHES),
    before ? list(before.tip, '--not', ...before.bases) : [],
  ])
  const own = new Set([...unmerged, ...earlier])
  const parents = all.map((line) => line.split(' ')).flatMap(([commit = '', ...rest]) => (own.has(commit) ? rest : []))
  const others = [...new Set(parents.filter((commit) => !own.has(commit)))]
  if (!own.has(tip)) return { bases: [tip], tip }
  if (others.length <= 1) return { bases: [others[0] ?? start], tip }
  return { bases: linesOf(await git(['merge-base', '--independent', ...others])), tip }
}

/** What the child's work is compared with: its bases, merged if there are two. */
export async function baseOf(git: Git, { bases: [first, second], tip }: Span): Promise<string> {
  if (first === undefined || second === undefined) return first ?? tip
  // That fails on a conflict, and before git 2.38. The diff then shows the second base's changes too.
  return git(['merge-tree', '--write-tree', first, second]).then(lineOf, () => first)
}
