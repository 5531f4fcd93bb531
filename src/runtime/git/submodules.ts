// A worktree's submodules are there to be read and built. Their commits belong to other repositories, so a change to
// one cannot be on the child's branch.

import { existsSync, lstatSync, readdirSync, realpathSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf } from '../contract/errors.ts'
import { rmSync } from '../util/busy-files.ts'
import { isShortage, ranOutOfRoom } from '../util/errno.ts'
import { nameIn } from '../util/paths.ts'
import { oneLine } from '../util/text.ts'
import { initClone, lfsStoreOf } from './clone.ts'
import { type Environment, type Git, gitIn, inputOf } from './git.ts'
import { commitOf, commonDirectory, editedFiles, type IndexEntry, indexEntries } from './queries.ts'

async function submodulesOf(git: Git): Promise<IndexEntry[]> {
  return (await indexEntries(git, '--stage')).filter(({ mode }) => mode === '160000')
}

function gitInSubmodule(path: string, env: Environment, more?: Parameters<typeof gitIn>[3]): Promise<Git> {
  return gitIn(path, env, { GIT_DIR: join(path, '.git'), GIT_WORK_TREE: path }, more)
}

async function checkOut(
  { object: commit }: IndexEntry,
  path: string,
  original: string,
  env: Environment,
): Promise<Git> {
  if (!existsSync(join(original, '.git'))) throw new Error('it is not checked out there')
  const source = await gitIn(original, env)
  const repository = await commonDirectory(source)
  await commitOf(source, commit).catch((cause) =>
    Promise.reject(new Error(`it lacks commit ${commit.slice(0, 10)}`, { cause })),
  )
  const isNew = readdirSync(path).length === 0
  try {
    if (isNew) await initClone({ path, gitDirectory: join(path, '.git'), source, repository, commit }, env)
    const git = await gitInSubmodule(path, env, [['lfs.storage', lfsStoreOf(source, repository)]])
    await git(['read-tree', '-u', ...(isNew ? ['--reset'] : ['-m', 'HEAD']), commit])
    // Not through git, whose log of HEAD is what shows that a child has committed here.
    writeFileSync(join(path, '.git', 'HEAD'), `${commit}\n`)
    return git
  } catch (error) {
    if (isNew) for (const entry of readdirSync(path)) rmSync(join(path, entry), { recursive: true })
    throw error
  }
}

/** Brings each to the commit that the index names, from the user's checkout, `origin`. Returns a note for each failure. */
export async function checkOutSubmodules(git: Git, top: string, origin: string, env: Environment): Promise<string[]> {
  // A sparse checkout leaves some out, and a child may have put a link in a folder's place.
  const isThere = (path: string): boolean => existsSync(path) && realpathSync.native(path) === path
  const submodules = (await submodulesOf(git)).filter(({ path }) => isThere(join(top, path)))
  if (submodules.length === 0) return []
  // After a rebase the files are still the old commit's, which the child's `git add` would then put back.
  await git(['update-index', '--skip-worktree', '-z', '--stdin'], inputOf(submodules.map(({ path }) => path)))
  const notes: string[] = []
  for (const submodule of submodules) {
    const [path, original] = [join(top, submodule.path), join(origin, submodule.path)]
    try {
      notes.push(...(await checkOutSubmodules(await checkOut(submodule, path, original, env), path, original, env)))
    } catch (error) {
      if (isShortage(error) || ranOutOfRoom(error)) throw error
      const state = existsSync(join(path, '.git')) ? 'at another commit' : 'empty'
      notes.push(
        `The submodule ${original} is ${state} in the worktree (${oneLine(messageOf(error))}). Run "git submodule update --init" in ${origin}.`,
      )
    }
  }
  return notes
}

/** The files that were written or deleted under a submodule's path, relative to `top`. */
export async function changesInSubmodules(git: Git, top: string, env: Environment): Promise<string[]> {
  const changed: string[] = []
  for (const { path: name } of await submodulesOf(git)) {
    const path = join(top, name)
    if (!lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) continue
    const inside = existsSync(join(path, '.git')) ? await changesIn(path, env) : readdirSync(path)
    changed.push(...inside.map((file) => nameIn(top, join(path, file))))
  }
  return changed
}

async function changesIn(path: string, env: Environment): Promise<string[]> {
  const git = await gitInSubmodule(path, env)
  // Only a child with no sandbox can commit there.
  const commits = await git(['rev-list', '-n1', '-g', 'HEAD', '--'])
  const moved = commits.length > 0 ? ['.git'] : []
  return [...(await editedFiles(git, '-uall')), ...moved, ...(await changesInSubmodules(git, path, env))]
}
