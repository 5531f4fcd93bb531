// Resolves symbolic links, also in paths that do not exist yet.

import { existsSync, lstatSync, readlinkSync, realpathSync } from 'node:fs'
import { basename, dirname, isAbsolute, join, resolve, sep } from 'node:path'
import { withoutLongPrefix } from '../runtime/util/path-spellings.ts'
import { orElse } from '../runtime/util/shortage.ts'
import { memoized } from './memoized.ts'

const MAX_LINKS = 40

/**
 * Returns `path` itself if it cannot be resolved. Nothing can be reached through such a path, and one broken link in a
 * list must not fail every call.
 */
export function realPathOrSelf(path: string): string {
  try {
    return realPathOf(resolve(path))
  } catch {
    return path
  }
}

/**
 * `realPathOrSelf` for a list, looking at each folder once. Every tool call resolves over a hundred hidden paths, and
 * most of them are missing and share their parents.
 */
export function realPathsOf(paths: string[]): string[] {
  const known = new Map<string, { real: string; exists: boolean }>()
  function lookUp(path: string): { real: string; exists: boolean } {
    if (dirname(path) === path) return { real: path, exists: true }
    let found = known.get(path)
    if (found) return found
    const parent = lookUp(dirname(path))
    const candidate = join(parent.real, basename(path))
    const exists = parent.exists && orElse(true, () => lstatSync(candidate, { throwIfNoEntry: false }) !== undefined)
    found = { real: exists ? realPathOrSelf(candidate) : candidate, exists }
    known.set(path, found)
    return found
  }
  return paths.map((path) => lookUp(resolve(path)).real)
}

/**
 * Resolves the folders above an entry, each once, but not the entry itself. A folder among `replaced` is not followed
 * either, since what stands there now will be gone.
 */
export function entryResolver(replaced: ReadonlySet<string>): (path: string) => string {
  const folderOf: (folder: string) => { real: string; isNew: boolean } = memoized((folder) => {
    if (dirname(folder) === folder) return { real: folder, isNew: false }
    const isNew = folderOf(dirname(folder)).isNew || replaced.has(folder)
    return { real: isNew ? entryOf(folder) : realPathOrSelf(folder), isNew }
  })
  const entryOf = (path: string): string => {
    const entry = join(folderOf(dirname(path)).real, basename(path))
    // Windows has a second, short name for most files, as MCP~1.JSO is for .mcp.json.
    return process.platform === 'win32' && basename(entry).includes('~') && !isLink(entry)
      ? realPathOrSelf(entry)
      : entry
  }
  return entryOf
}

/** Every link that is followed to reach the absolute `path`, each under its real folder. */
export function linksOnTheWay(path: string, found = new Set<string>()): Set<string> {
  if (dirname(path) === path || found.size > MAX_LINKS) return found
  linksOnTheWay(dirname(path), found)
  if (!isLink(path)) return found
  const folder = realPathOrSelf(dirname(path))
  const link = join(folder, basename(path))
  return found.has(link) ? found : linksOnTheWay(under(folder, readlinkSync(link)), found.add(link))
}

/** Makes `path` absolute. `resolve` would cancel `link/..` before the link is followed, which only Windows does. */
export function under(folder: string, path: string): string {
  const joined = isAbsolute(path) ? path : folder + sep + path
  return process.platform === 'win32' ? resolve(folder, withoutLongPrefix(joined)) : joined
}

/** Where a write to `path` would land, also when it, its parents or the target of a link do not exist yet. */
export function realPathOf(path: string, links = { followed: 0 }): string {
  if (existsSync(path)) return realpathSync.native(path)
  if (dirname(path) === path) return path
  const parent = realPathOf(dirname(path), links)
  const candidate = join(parent, basename(path))
  if (!isLink(candidate)) return candidate
  if (++links.followed > MAX_LINKS) throw Object.assign(new Error('too many symbolic links'), { code: 'ELOOP' })
  return realPathOf(under(parent, readlinkSync(candidate)), links)
}

export function isLink(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false
  } catch {
    // A path that cannot be examined cannot be opened either, and opening it gives the better error.
    return false
  }
}
