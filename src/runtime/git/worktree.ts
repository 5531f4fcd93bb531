// A worktree's life: it is made, entered and removed. It is a private clone, or one of git's linked worktrees if
// release 0.1.0 made it.

import { existsSync, lstatSync, realpathSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import { makeFolderIn } from '../util/make-folder.ts'
import { removeTree } from '../util/remove-tree.ts'
import { excludeByProducts, initClone, lfsStoreOf } from './clone.ts'
import { type Environment, type Git, gitIn, gitInClone, gitInRepository } from './git.ts'
import { cloneFolderOf, gitDirectoryOf, ownerCwdFileOf } from './layout.ts'
import { checkoutOf } from './queries.ts'
import { markLeaving, readRecord, writeRecord } from './record.ts'

/** Where the user's repository keeps a linked worktree's HEAD and index. */
export function linkedDirectoryOf({ repository, path }: Worktree): string {
  return join(repository, 'worktrees', basename(path))
}

/** Runs git in the worktree without reading its `.git` file, which a child might have pointed elsewhere. */
export function inWorktree(worktree: Worktree, env: Environment): Promise<Git> {
  const { path } = worktree
  if (readRecord(path)) return gitInClone(path, env)
  return gitIn(path, env, { GIT_DIR: linkedDirectoryOf(worktree), GIT_WORK_TREE: path })
}

/** Whether it is there, whole. A linked worktree's checkout writes the index last. */
export function isCheckedOut(worktree: Worktree): boolean {
  const { path } = worktree
  return existsSync(path) && (readRecord(path)?.isReady ?? existsSync(join(linkedDirectoryOf(worktree), 'index')))
}

/** A folder that neither we nor git know any more, as after the repository was cloned anew. It may hold work. */
export function isOrphaned(worktree: Worktree): boolean {
  const { path, repository } = worktree
  return existsSync(path) && !existsSync(readRecord(path) ? repository : linkedDirectoryOf(worktree))
}

/** Whether `folder`, which may be the user's checkout, is another clone beside this worktree. */
export function isClone(folder: string, { path }: Worktree): boolean {
  return dirname(folder) === dirname(path) && readRecord(folder) !== undefined
}

/** The user's own checkout. A worktree of release 0.1.0 does not name it. */
function originOf(worktree: Worktree): string {
  const { checkout = dirname(worktree.repository) } = worktree
  return (isClone(checkout, worktree) && readRecord(checkout)?.origin) || checkout
}

/** Checks `commit` out in a new clone, in place of whatever an earlier attempt left. It is not yet marked as ready. */
export async function cloneWorktree(worktree: Worktree, commit: string, env: Environment): Promise<Git> {
  const { path, repository, branch } = worktree
  if (isOrphaned(worktree)) {
    throw new Error(`${path} no longer belongs to the repository at ${repository}. Start a new agent.`)
  }
  await removeFolders(worktree)
  const origin = originOf(worktree)
  const source = await (existsSync(join(origin, '.git')) ? gitIn(origin, env) : gitInRepository(repository, env))
  for (const folder of [dirname(path), cloneFolderOf(path)]) makeFolderIn(dirname(dirname(path)), folder)
  const lfs = lfsStoreOf(source, repository)
  writeRecord(path, { repository, origin, lfs, isReady: false, published: [commit], provided: [], notes: [] })
  await initClone({ path, gitDirectory: gitDirectoryOf(path), source, repository, commit, branch }, env)
  const git = await gitInClone(path, env)
  await git(['read-tree', '--reset', '-u', 'HEAD'])
  await excludeByProducts(git, path)
  return git
}

/** Makes the child's folder, which the commit may lack, and names it for the path policy. */
export function makeFolder({ path }: Worktree, cwd: string): void {
  // What is a folder in the parent's tree may be a link in the commit, and lead the child out of its worktree.
  for (let folder = cwd; folder.length > path.length; folder = dirname(folder)) {
    if (lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink()) {
      throw new Error(`${folder} is a symbolic link in the worktree. Start a new agent with another cwd.`)
    }
  }
  makeFolderIn(path, cwd, 0o777)
  // Not written again, since a descendant may be reading it.
  const file = ownerCwdFileOf(path)
  if (existsSync(gitDirectoryOf(path)) && !lstatSync(file, { throwIfNoEntry: false })?.size) writeFileSync(file, cwd)
}

/** If this is cut off, what remains is known to hold no work. */
export async function removeFolders(worktree: Worktree): Promise<void> {
  const { path } = worktree
  const linked = linkedDirectoryOf(worktree)
  markLeaving(path)
  for (const each of [join(linked, 'index'), path, cloneFolderOf(path), linked]) await removeTree(each)
}

/** Where the user has its branch checked out, if anywhere. */
export async function borrowerOf(worktree: Worktree, git: Git): Promise<string | undefined> {
  const folder = await checkoutOf(git, worktree.branch)
  const isOwn = folder !== undefined && basename(folder) === basename(worktree.path)
  return folder === undefined || isOwn || !existsSync(folder) ? undefined : realpathSync.native(folder)
}

/** The branch stays if the user has it checked out. */
export async function removeWorktree(worktree: Worktree, env: Environment): Promise<void> {
  await removeFolders(worktree)
  if (!existsSync(worktree.repository)) return
  const git = await gitInRepository(worktree.repository, env)
  // Parallel removals queue for the lock on packed-refs.
  const patiently = ['-c', 'core.packedRefsTimeout=30000']
  if (!(await borrowerOf(worktree, git))) await git([...patiently, 'update-ref', '-d', `refs/heads/${worktree.branch}`])
}
