// Guards against a folder being swapped for a link between the policy's check of a path and its use.

import { closeSync, constants, existsSync, mkdirSync, openSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { withAncestors } from '../../../runtime/util/paths.ts'
import { isLink, realPathOf } from '../../real-path.ts'
import { Mistake } from './mistake.ts'

/** Node has no `openat`, but on Linux a path through /proc starts from an open folder. */
export const CAN_PIN = process.platform === 'linux' && existsSync('/proc/self/fd')

export const SWAPPED_FOR_LINK = 'A part of the path became a link during the call. Call again.'

/** Opens a folder without needing the right to list it. Node has no constant for this flag. */
const O_PATH = 0o10000000
const FOLDER_FLAGS = O_PATH | constants.O_DIRECTORY | constants.O_NOFOLLOW

/**
 * Calls `use` with a path that leads to `real` through no link. On Linux each folder on the way is opened in turn, and
 * the last is held open ("pinned") meanwhile. Elsewhere the folders are only checked first. `create` says which of the
 * missing ones may be made.
 */
export async function pinned<Result>(
  real: string,
  { create }: { create: false | ((folder: string) => boolean) },
  use: (path: string) => Promise<Result>,
): Promise<Result> {
  const folder = dirname(real)
  if (!CAN_PIN) {
    if (realPathOf(folder) !== folder) throw new Mistake(SWAPPED_FOR_LINK)
    if (create && withAncestors(folder).every((each) => create(each) || existsSync(each)))
      mkdirSync(folder, { recursive: true })
    return use(real)
  }
  let fd = openSync('/', FOLDER_FLAGS)
  let reached = '/'
  try {
    for (const name of folder.split('/').filter(Boolean)) {
      const parent = fd
      reached = join(reached, name)
      fd = openFolder(`/proc/self/fd/${parent}/${name}`, create && create(reached))
      closeSync(parent)
    }
    return await use(join(`/proc/self/fd/${fd}`, basename(real)))
  } finally {
    closeSync(fd)
  }
}

function openFolder(path: string, create: boolean): number {
  try {
    return openSync(path, FOLDER_FLAGS)
  } catch (error) {
    if (isLink(path)) throw new Mistake(SWAPPED_FOR_LINK)
    if (!create || errnoOf(error) !== 'ENOENT') throw error
    mkdirSync(path, { recursive: true })
    return openFolder(path, false)
  }
}
