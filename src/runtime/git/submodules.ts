// A worktree's submodules are there to be read and built. Their commits belong to other repositories, so a change to
// one cannot be on the child's branch.

import { existsSync, lstatSync, readdirSync, rmSync } from 'node:fs'
import { join, relative } from 'node:path'
import { messageOf } from '../contract/errors.ts'
import { oneLine } from '../util/text.ts'
import { initClone, lfsStoreOf } from './clone.ts'
import { type Environment, fieldsOf, type Git, gitIn, lfsFrom } from './git.ts'
import { commitOf, commonDirectory, type IndexEntry, indexEntries } from './queries.ts'

async function submodulesOf(git: Git): Promise<IndexEntry[]> {
  return (await indexEntries(git, '--stage')).filter(({ mode }) => mode === '160000')
}

function gitInSubmodule(path: string, env: Environment, more?: Parameters<typeof gitIn>[3]): Promise<Git> {
  return gitIn(path, env, { GIT_DIR: join(path, '.git'), GIT_WORK_TREE: path }, more)
}

/** Checks them out from those in the user's checkout, `origin`. Returns a note for each that is missing. */
export async function checkOutSubmodules(git: Git, top: string, origin: string, env: Environment): Promise<string[]> {
  const notes: string[] = []
  for (const { path: name, object: commit } of await submodulesOf(git)) {
    const [path, original] = [join(top, name), join(origin, name)]
    // Left out by a sparse checkout.
    if (!existsSync(path)) continue
    try {
      if (!existsSync(join(original, '.git'))) throw new Error('it is not checked out there')
      const source = await gitIn(original, env)
      const repository = await commonDirectory(source)
      await commitOf(source, commit).catch(() => Promise.reject(new Error(`it lacks commit ${commit.slice(0, 10)}`)))
      await initClone({ path, gitDirectory: join(path, '.git'), source, repository, commit }, env)
      const inner = await gitInSubmodule(path, env, lfsFrom(lfsStoreOf(source, repository)))
      await inner(['read-tree', '--reset', '-u', 'HEAD'])
      notes.push(...(await checkOutSubmodules(inner, path, original, env)))
    } catch (error) {
      for (const entry of readdirSync(path)) rmSync(join(path, entry), { recursive: true })
      notes.push(
        `The submodule ${original} is empty in the worktree (${oneLine(messageOf(error))}). "git submodule update --init" in ${origin} mends that for new agents.`,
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
    changed.push(...inside.map((file) => relative(top, join(path, file))))
  }
  return changed
}

async function changesIn(path: string, env: Environment): Promise<string[]> {
  const git = await gitInSubmodule(path, env)
  const status = await git(['status', '--porcelain', '-z', '--no-renames', '-uall', '--ignore-submodules=all'])
  // Only a child with no sandbox can commit there.
  const commits = await git(['rev-list', '-n1', '-g', 'HEAD'])
  const moved = commits.length > 0 ? ['.git'] : []
  return [...fieldsOf(status).map((line) => line.slice(3)), ...moved, ...(await changesInSubmodules(git, path, env))]
}
