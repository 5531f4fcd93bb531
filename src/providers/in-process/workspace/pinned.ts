import { closeSync, constants, existsSync, mkdirSync, openSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { isLink, realPathOf } from '../../real-path.ts'

/** Node has no `openat`, but on Linux a path through /proc starts from an open folder. */
export const CAN_PIN = process.platform === 'linux' && existsSync('/proc/self/fd')

export const SWAPPED = 'A part of the path became a link during the call. Call again.'

/** Needs no right to list the folder. */
const O_PATH = 0o10000000
const FOLDER = O_PATH | constants.O_DIRECTORY | constants.O_NOFOLLOW

/**
 * Gives `use` a way to the real path `real` that passes through no link, even if a command swaps one of its
 * folders for a link after the policy has judged it. `create` makes the missing folders.
 */
export async function pinned<Result>(
  real: string,
  { create }: { create: boolean },
  use: (path: string) => Promise<Result>,
): Promise<Result> {
  const folder = dirname(real)
  if (!CAN_PIN) {
    if (realPathOf(folder) !== folder) throw new Error(SWAPPED)
    if (create) mkdirSync(folder, { recursive: true })
    return use(real)
  }
  let open = openSync('/', FOLDER)
  try {
    for (const name of folder.split('/').filter(Boolean)) {
      const parent = open
      open = enter(`/proc/self/fd/${parent}/${name}`, create)
      closeSync(parent)
    }
    return await use(join(`/proc/self/fd/${open}`, basename(real)))
  } finally {
    closeSync(open)
  }
}

function enter(path: string, create: boolean): number {
  try {
    return openSync(path, FOLDER)
  } catch (error) {
    if (isLink(path)) throw new Error(SWAPPED)
    if (!create || errnoOf(error) !== 'ENOENT') throw error
    mkdirSync(path, { recursive: true })
    return enter(path, false)
  }
}
