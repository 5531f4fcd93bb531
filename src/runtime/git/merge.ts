// Merges in a worktree, and finds what a merge or a rebase has left undone there.

import { existsSync, lstatSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { rmSync } from '../util/busy-files.ts'
import { changesBetween } from './diff.ts'
import { uncommittedAmong } from './fast-forward.ts'
import { fieldsOf, type Git, lineOf } from './git.ts'
import { contains, editedFiles, gitDirectory, indexEntries } from './queries.ts'
import { USERS_BRANCHES } from './span.ts'

const MARKERS = /^<{7,} .*^>{7,} /ms
/** Git merges no larger file by lines, and Node makes no longer string. */
const MAX_TEXT_BYTES = 256 * 1024 * 1024

/** In the git directory while our merge writes files, of which git itself keeps no trace. */
const MERGING = 'subagent-merging'

const IN_PROGRESS = { 'rebase-merge': 'a rebase', 'rebase-apply': 'a rebase', sequencer: 'a cherry-pick' }

async function pathsIn(git: Git, flag: '--unmerged' | '--resolve-undo'): Promise<string[]> {
  return [...new Set((await indexEntries(git, flag)).map(({ path }) => path))]
}

/** Returns the paths in conflict, and then leaves the merge open. It fast-forwards where it can. */
export async function merge(git: Git, commit: string, message: string): Promise<string[]> {
  try {
    await git(['merge', '--quiet', '--no-stat', '--no-log', '--no-edit', '--ff', `--message=${message}`, commit])
    return []
  } catch (error) {
    const conflicts = await pathsIn(git, '--unmerged')
    if (conflicts.length === 0) throw error
    return conflicts
  }
}

/** With the commit's files in the index, the reset also removes those that the merge had added. */
async function undoMerge(git: Git, commit: string): Promise<void> {
  await git(['read-tree', '--reset', commit])
  await git(['reset', '--quiet', '--hard', 'HEAD', '--'])
}

/** Begins to merge `commit` in the worktree at `top`, unless that was done before. One that was cut off begins again. */
export async function mergeOnce(git: Git, top: string, commit: string, message: string): Promise<void> {
  const directory = await gitDirectory(git)
  const marker = join(directory, MERGING)
  if (existsSync(marker)) await undoMerge(git, commit)
  rmSync(marker, { force: true })
  if (existsSync(join(directory, 'MERGE_HEAD')) || (await contains(git, 'HEAD', commit))) return
  const inTheWay = await uncommittedAmong(git, top, await changesBetween(git, 'HEAD', commit))
  // Otherwise undoing it would take the child's own work along.
  const canUndo = inTheWay.length === 0 && (await editedFiles(git)).length === 0
  if (canUndo) writeFileSync(marker, '', { flag: 'wx' })
  try {
    await merge(git, commit, message)
  } catch (error) {
    if (canUndo)
      await undoMerge(git, commit).then(
        () => rmSync(marker),
        () => {},
      )
    throw error
  }
  rmSync(marker, { force: true })
}

/** The series of commits that git is in the middle of, if any. */
export function seriesIn(directory: string): string | undefined {
  return Object.entries(IN_PROGRESS).find(([name]) => existsSync(join(directory, name)))?.[1]
}

/** The files of the child's own commits and edits, if it has committed past a conflict. Git forgets which had one. */
async function filesAfterConflict(git: Git, start: string): Promise<string[]> {
  const moves = String(await git(['log', '-g', '--no-show-signature', '--format=%gs', 'HEAD', '--']))
  if (!/^(commit \((merge|cherry-pick)\)|.*rebase.* \(continue\)):/m.test(moves)) return []
  const commits = await git(['rev-list', 'HEAD', '--not', start, ...USERS_BRANCHES, '--'])
  return fieldsOf(await git(['diff-tree', '--stdin', '-r', '-c', '-z', '--name-only', '--no-commit-id'], commits))
}

/** The files that had a conflict and still have its markers, whether or not the child has staged or committed them. */
export async function filesWithMarkers(git: Git, top: string, start: string): Promise<string[]> {
  const candidates = await Promise.all([
    pathsIn(git, '--unmerged'),
    pathsIn(git, '--resolve-undo'),
    filesAfterConflict(git, start),
  ])
  const count = (text: string): number => (MARKERS.test(text) ? text.split(/^<{7,} /m).length : 0)
  const marked: string[] = []
  for (const name of new Set(candidates.flat())) {
    const stats = lstatSync(join(top, name), { throwIfNoEntry: false })
    const found = stats?.isFile() && stats.size <= MAX_TEXT_BYTES ? count(readFileSync(join(top, name), 'latin1')) : 0
    // A test's fixture or a manual may have markers of its own.
    if (found > 0 && found > count(await git(['cat-file', 'blob', `${start}:${name}`]).then(String, () => '')))
      marked.push(name)
  }
  return marked
}

/** The conflicts that never had markers, as in a binary or a deleted file, and that the child has not touched. */
export async function undecidedFiles(git: Git, top: string, directory: string): Promise<string[]> {
  const sides = await indexEntries(git, '--unmerged')
  const files = ['MERGE_HEAD', 'MERGE_MSG', 'index'].map((name) => join(directory, name))
  const mergedAt = lstatSync(files.find(existsSync) ?? directory).mtimeMs
  const undecided: string[] = []
  for (const name of new Set(sides.map(({ path }) => path))) {
    const stats = lstatSync(join(top, name), { throwIfNoEntry: false })
    if (!stats || stats.mtimeMs > mergedAt) continue
    // Times are coarse, so a file that holds neither side counts as edited.
    const object = stats.isFile() ? lineOf(await git(['hash-object', '--', name])) : undefined
    if (object === undefined || sides.some((side) => side.object === object)) undecided.push(name)
  }
  return undecided
}
