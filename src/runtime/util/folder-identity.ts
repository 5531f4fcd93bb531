// Knows a folder again under another name.

import { readdirSync, statSync } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import { errnoIn } from './errno.ts'
import { isWithin, realFolder } from './paths.ts'

/** So many entries beside a folder's old path are looked at. */
const MOST_NEIGHBOURS = 5000

/** A folder's old and new real path. */
export interface Renaming {
  from: string
  to: string
}

/**
 * The same after a rename, and different for a copy. An inode number is handed out again at once, so a file system that
 * keeps no time of birth gives none. The device is no part of it, since a reboot or a remount may renumber that.
 */
export function identityOf(path: string): string | undefined {
  try {
    const { ino, birthtimeNs } = statSync(path, { bigint: true })
    return birthtimeNs > 0n ? `${ino}:${birthtimeNs}` : undefined
  } catch {
    return undefined
  }
}

/** A link that was left at the old path does not count. */
export function isAt(path: string, identity: string): boolean {
  return identityOf(path) === identity && realFolder(path) === path
}

/** No folder has this real path. One that we may only not look at is not gone. */
export function isGone(path: string): boolean {
  try {
    return !statSync(path).isDirectory() || (realFolder(path) ?? path) !== path
  } catch (error) {
    return ['ENOENT', 'ENOTDIR'].includes(errnoIn(error))
  }
}

/** Where the folder that was at `path` is now, if that is beside it or is this process's working directory. */
export function findRenamed(path: string, identity: string): string | undefined {
  const candidates = ['.']
  try {
    const names = readdirSync(dirname(path)).slice(0, MOST_NEIGHBOURS)
    candidates.push(...names.map((name) => join(dirname(path), name)))
  } catch {
    // The folder above went with it.
  }
  const found = candidates.find((each) => identityOf(each) === identity)
  return found && realFolder(found)
}

/** What was really renamed may be a folder further up, such as the repository around a workspace. */
export function widened({ from, to }: Renaming): Renaming {
  const above = { from: dirname(from), to: dirname(to) }
  return basename(from) === basename(to) && above.from !== from && isGone(above.from) ? widened(above) : { from, to }
}

/** Where `path` is after the renaming. A path that has been through it stays as it is. */
export function renamedPath(path: string, { from, to }: Renaming): string {
  const isNew = isWithin(from, to) && isWithin(to, path)
  return isWithin(from, path) && !isNew ? join(to, relative(from, path)) : path
}
