// Merges in a worktree, and finds what a merge or a rebase has left undone there.

import { existsSync, lstatSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Git } from './git.ts'
import { contains, gitDirectory, indexEntries } from './queries.ts'

const MARKERS = /^<{7,} .*^>{7,} /ms
/** Git merges no larger file by lines, and Node makes no longer string. */
const MAX_TEXT_BYTES = 256 * 1024 * 1024

const IN_PROGRESS = { 'rebase-merge': 'a rebase', 'rebase-apply': 'a rebase', sequencer: 'a cherry-pick' }

async function pathsIn(git: Git, flag: '--unmerged' | '--resolve-undo'): Promise<string[]> {
  return [...new Set((await indexEntries(git, flag)).map(({ path }) => path))]
}

/** Returns the paths in conflict, and then leaves the merge open. Without a message it fast-forwards where it can. */
export async function merge(git: Git, commit: string, message: string, { always = false } = {}): Promise<string[]> {
  try {
    await git([
      'merge',
      '--quiet',
      '--no-stat',
      '--no-log',
      '--no-edit',
      always ? '--no-ff' : '--ff',
      `--message=${message}`,
      commit,
    ])
    return []
  } catch (error) {
    const conflicts = await pathsIn(git, '--unmerged')
    if (conflicts.length === 0) throw error
    return conflicts
  }
}

/** Begins to merge `commit`, unless that was done before. */
export async function mergeOnce(git: Git, commit: string, message: string): Promise<void> {
  const isOpen = existsSync(join(await gitDirectory(git), 'MERGE_HEAD'))
  if (!isOpen && !(await contains(git, 'HEAD', commit))) await merge(git, commit, message)
}

/** The series of commits that git is in the middle of, if any. */
export function seriesIn(directory: string): string | undefined {
  return Object.entries(IN_PROGRESS).find(([name]) => existsSync(join(directory, name)))?.[1]
}

/** The files that had a conflict and still have its markers, whether or not the child has staged or committed them. */
export async function filesWithMarkers(git: Git, top: string, start: string): Promise<string[]> {
  const candidates = new Set([...(await pathsIn(git, '--unmerged')), ...(await pathsIn(git, '--resolve-undo'))])
  const marked: string[] = []
  for (const name of candidates) {
    const stats = lstatSync(join(top, name), { throwIfNoEntry: false })
    if (!stats?.isFile() || stats.size > MAX_TEXT_BYTES) continue
    const count = (text: string): number => (MARKERS.test(text) ? text.split(/^<{7,} /m).length : 0)
    // A test's fixture or a manual may have markers of its own.
    const original = await git(['cat-file', 'blob', `${start}:${name}`]).then(String, () => '')
    if (count(readFileSync(join(top, name), 'latin1')) > count(original)) marked.push(name)
  }
  return marked
}
