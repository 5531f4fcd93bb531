// Stages what a child left in its worktree.

import { copyFileSync, existsSync, lstatSync, mkdtempSync, readlinkSync, utimesSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, isAbsolute, join, resolve } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import { rmSync } from '../util/busy-files.ts'
import { isWithin } from '../util/paths.ts'
import { type Change, changesBetween } from './diff.ts'
import { type Environment, fieldsOf, type Git, gitIn, inputOf, lineOf } from './git.ts'
import { gitDirectoryOf } from './layout.ts'
import { commitOf, filtersFor, gitDirectory, indexEntries } from './queries.ts'
import { readRecord } from './record.ts'
import { importCommit } from './transfer.ts'
import { inWorktree } from './worktree.ts'

export interface Staged {
  /** The changed files that only the sandbox may stage, each with its filter. */
  filtered: Map<string, string>
  /** Links into the parent's checkout or a worktree. Once merged, one would replace its own target, or dangle. */
  links: string[]
}

/** The untracked files that are the child's, in `latin1`. */
export async function untrackedIn(git: Git, path: string, ...flags: string[]): Promise<string[]> {
  const record = readRecord(path)
  const ours = record ? [`--exclude-from=${join(gitDirectoryOf(path), 'info/exclude')}`] : []
  const names = fieldsOf(await git(['ls-files', '-z', '--others', ...ours, '--exclude-standard', ...flags]), 'latin1')
  // A negated pattern in a `.gitignore` beats our own.
  const provided = new Set(record?.provided.map((name) => Buffer.from(name).toString('latin1')))
  const isProvided = (name: string): boolean => provided.has(name) || (name !== '.' && isProvided(dirname(name)))
  return names.filter((name) => !isProvided(name))
}

export function readable(latin1: string): string {
  return Buffer.from(latin1, 'latin1').toString()
}

/** Not `git add`, which would run git inside any repository that the child made, under that one's config. */
export async function stage(git: Git, worktree: Worktree): Promise<Staged> {
  // Deletions go first, since a folder or a link may have taken a deleted file's place.
  const deleted = await git(['diff-files', '-z', '--name-only', '--diff-filter=D', '--ignore-submodules=all'])
  await git(['update-index', '--force-remove', '-z', '--stdin'], deleted)
  const [modified, untracked] = await Promise.all([
    git(['diff-files', '-z', '--name-only', '--ignore-submodules=all']),
    untrackedIn(git, worktree.path),
  ])
  const touched = [...new Set([...fieldsOf(modified, 'latin1'), ...untracked])]
  const held = new Map(
    [...(await filtersFor(git, touched, 'latin1'))].filter(([, name]) => git.filters.isBeyondUs(name)),
  )
  const plain = touched.filter((name) => !held.has(name))
  await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], inputOf(plain, 'latin1'))
  // A filtered file may still be in conflict, and git then writes no tree.
  const links =
    held.size > 0 && (await indexEntries(git, '--unmerged')).length > 0 ? [] : await linksIntoParent(git, worktree)
  const entries = links.map(({ modes, objects, path }) => `${modes[0]} ${objects[0]}\t${path}`)
  if (links.length > 0) await git(['update-index', '-z', '--index-info'], inputOf(entries))
  return {
    filtered: new Map([...held].map(([name, filter]) => [readable(name), filter])),
    links: links.map(({ path }) => path),
  }
}

/** Also those that the child has committed itself. */
async function linksIntoParent(git: Git, { path, base, checkout, repository }: Worktree): Promise<Change[]> {
  const folders = [checkout ?? dirname(repository), readRecord(path)?.origin, dirname(path)].filter(
    (each) => each !== undefined,
  )
  const changes = await changesBetween(git, base, lineOf(await git(['write-tree'])))
  return changes.filter(({ path: name, modes }) => {
    const link = join(path, name)
    if (modes[1] !== '120000' || !lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink()) return false
    const written = readlinkSync(link)
    const target = resolve(dirname(link), written)
    return (isAbsolute(written) || !isWithin(path, target)) && folders.some((folder) => isWithin(folder, target))
  })
}

/** Runs `work` with an index of its own, which starts as a copy of `original` if that is given. */
export async function withSpareIndex<Result>(
  git: Git,
  original: string | undefined,
  work: (git: Git) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'subagent-index-'))
  const index = join(folder, 'index')
  try {
    const stats = original !== undefined && existsSync(original) ? lstatSync(original) : undefined
    if (original !== undefined && stats?.isFile()) {
      copyFileSync(original, index)
      // Git trusts a file's time only if the index is younger.
      utimesSync(index, stats.atime, stats.mtime)
    }
    return await work(git.with({ GIT_INDEX_FILE: index }))
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}

/** A commit in the user's repository of what a running child has so far. It writes nothing that the child can see. */
export async function snapshot(worktree: Worktree, message: string, env: Environment): Promise<string> {
  const { path, repository } = worktree
  const own = await inWorktree(worktree, env)
  const [head, directory] = await Promise.all([commitOf(own, 'HEAD'), gitDirectory(own)])
  await importCommit(path, head, env)
  const outside = await gitIn(path, env, { GIT_DIR: repository, GIT_WORK_TREE: path })
  return withSpareIndex(outside, join(directory, 'index'), async (git) => {
    await git(['read-tree', '--reset', head])
    await stage(git, worktree)
    return commitIndex(git, [head], message)
  })
}

/** Returns the only parent itself if nothing has changed. */
export async function commitIndex(git: Git, parents: [string, ...string[]], message: string): Promise<string> {
  const tree = lineOf(await git(['write-tree']))
  const [first] = parents
  if (parents.length === 1 && tree === lineOf(await git(['rev-parse', `${first}^{tree}`]))) return first
  const flags = parents.flatMap((parent) => ['-p', parent])
  return lineOf(await git(['commit-tree', '--no-gpg-sign', ...flags, tree], `${message.trim()}\n`))
}
