// Moves a checkout's branch and files to a later commit, wholly or not at all, and never over uncommitted work.

import { existsSync, lstatSync, type Stats } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { messageOf } from '../contract/errors.ts'
import { rmSync } from '../util/busy-files.ts'
import { type Change, changesBetween } from './diff.ts'
import { fieldsOf, type Git, inputOf } from './git.ts'
import { commitOf, commonDirectory, contains, currentBranch, editedFiles, gitDirectory } from './queries.ts'
import { withSpareIndex } from './stage.ts'

/** How long another git gets to finish: an editor's, or one that outlived a killed runtime. */
const LOCK_WAIT_MS = 10_000
/** Git holds no lock for an instant between the files and the branch. */
const POLL_MS = 200
/** A lock from outside this time, counted from the start of a move, is someone else's. File times are coarse. */
const OWN_LOCK_MS = { from: -2000, to: 60_000 }

export interface Move {
  /** The top of the checkout. */
  checkout: string
  from: string
  commit: string
}

function statsOf(path: string): Stats | undefined {
  try {
    return lstatSync(path)
  } catch {
    // Also where a file stands in place of one of its folders.
    return undefined
  }
}

/** The changed paths at which the checkout has something that no commit has, be it edited, untracked or ignored. */
export async function uncommittedAmong(git: Git, checkout: string, changes: Change[]): Promise<string[]> {
  const edited = new Set(await editedFiles(git))
  const deleted = changes.filter((change) => change.status === 'deleted').map(({ path }) => `${path.toLowerCase()}/`)
  // A tracked folder that becomes a file, or a name that changes case, is in nobody's way.
  const isReplaced = (path: string): boolean => deleted.some((each) => each.startsWith(`${path.toLowerCase()}/`))
  const isTaken = ({ path, status }: Change): boolean =>
    status === 'added' ? statsOf(join(checkout, path)) !== undefined && !isReplaced(path) : edited.has(path)
  return changes.filter(isTaken).map(({ path }) => path)
}

/** Call `uncommittedAmong` first. If git fails half way, as on a full disk, what it wrote is taken back. */
export async function fastForward(git: Git, move: Move, deadline = Date.now() + LOCK_WAIT_MS): Promise<void> {
  try {
    await git(['merge', '--quiet', '--no-stat', '--ff-only', '--no-overwrite-ignore', move.commit])
  } catch (error) {
    const head = await commitOf(git, 'HEAD')
    if (head === move.commit) return
    if (head !== move.from) throw error
    // An editor refreshes the index whenever files change. Git writes nothing without that lock, or after "Aborting".
    const isLocked = messageOf(error).includes('index.lock')
    if (isLocked && Date.now() < deadline) return setTimeout(POLL_MS).then(() => fastForward(git, move, deadline))
    if (!isLocked && !/^Aborting$/m.test(messageOf(error))) {
      await takeBack(git, move).catch((second) => {
        throw new Error(`${messageOf(error)}; what it had written could not be taken back (${messageOf(second)})`)
      })
    }
    throw error
  }
}

/** After a crash: whether a move that began at `sinceMs` has happened. If not, nothing of it is left. */
export async function hasMoved(git: Git, move: Move & { into?: string }, sinceMs: number): Promise<boolean> {
  const [own, common] = await Promise.all([gitDirectory(git), commonDirectory(git)])
  const locks = [
    ...['index', 'HEAD', 'ORIG_HEAD'].map((name) => join(own, `${name}.lock`)),
    join(common, `refs/heads/${move.into}.lock`),
  ]
  const deadline = Date.now() + LOCK_WAIT_MS
  for (let quiet = 0; quiet < 2 && Date.now() < deadline; await setTimeout(POLL_MS))
    quiet = locks.some((lock) => existsSync(lock)) ? 0 : quiet + 1
  const isOurs = (lock: string): boolean => {
    const afterMs = (statsOf(lock)?.mtimeMs ?? 0) - sinceMs
    return afterMs > OWN_LOCK_MS.from && afterMs < OWN_LOCK_MS.to
  }
  for (const lock of locks.filter(isOurs)) rmSync(lock)
  if (await contains(git, move.into === undefined ? 'HEAD' : `refs/heads/${move.into}`, move.commit)) return true
  if ((await currentBranch(git)) === move.into && (await commitOf(git, 'HEAD')) === move.from) await takeBack(git, move)
  return false
}

/** Restores the files that a move has written, emptied or deleted. One with other contents is the user's, and stays. */
async function takeBack(git: Git, { checkout, from, commit }: Move): Promise<void> {
  const changes = await changesBetween(git, from, commit)
  const differing = await withSpareIndex(git, undefined, async (spare) => {
    const entries = changes.map(({ modes, objects, path }) => `${modes[1]} ${objects[1]}\t${path}`)
    await spare(['update-index', '-z', '--index-info'], inputOf(entries))
    await spare(['update-index', '-q', '--ignore-submodules', '--refresh'])
    return new Set(fieldsOf(await spare(['diff-files', '-z', '--name-only', '--ignore-submodules=all'])))
  })
  const touched = changes.filter(({ path, status }) => {
    const stats = statsOf(join(checkout, path))
    return !stats || stats.isDirectory() || stats.size === 0 || (status !== 'deleted' && !differing.has(path))
  })
  const added = touched.filter(({ status }) => status === 'added').map(({ path }) => path)
  const others = touched.filter(({ status }) => status !== 'added').map(({ path }) => path)
  if (touched.length === 0) return
  for (const path of added.map((name) => join(checkout, name))) if (statsOf(path)?.isDirectory() === false) rmSync(path)
  await git(['update-index', '--force-remove', '-z', '--stdin'], inputOf(added))
  const named = ['--pathspec-from-file=-', '--pathspec-file-nul']
  if (others.length > 0) await git(['--literal-pathspecs', 'checkout', '--quiet', from, ...named], inputOf(others))
}
