// Lists the files and the protected entries in a child's directory, so that the state before a command can be compared
// with the state after it.

import { lstatSync, readdirSync, readlinkSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { isShortage } from '../../../runtime/util/errno.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { orElse, withSpare } from '../../../runtime/util/shortage.ts'
import { isGitDirectory } from '../../git-paths.ts'
import { protectedNameIn } from '../../protected-places.ts'
import { isPlaceholder } from './placeholders.ts'

/** A link's kind includes its target: nothing can be mounted on a link, so a command is able to redirect it. */
type EntryKind = 'entry' | 'git-directory' | 'unlistable' | `link:${string}`

/** What is directly in one folder. */
interface Listing {
  /** While the folder has these, the listing holds. Absent if the folder had only just changed. */
  version?: { ino: number; ctimeMs: number; mtimeMs: number }
  fileNames: Set<string>
  folders: string[]
  protectedEntries: [string, EntryKind][]
}

export interface DirectoryScan {
  listings: Map<string, Listing>
  /** The entries that no command may write. One whose kind differs between two scans has been replaced. */
  protectedEntries: Map<string, EntryKind>
}

/** How long the scan may block the event loop at a time. */
const SLICE_MS = 5
/** The coarsest clock of a file system. A second change within one tick leaves a folder's times as they were. */
const TICK_MS = 2000
/**
 * A quick test that spares most names the slow one. Outside a hidden folder, a protected name starts with a dot, has
 * .json in it, or has a character beyond ASCII.
 */
const MAY_BE_PROTECTED = /^\.|\.json|[^ -~]/i

/**
 * Leaves out `skipped`, and node_modules: packages contain protected names, and must still be installed and removed.
 * Lists only the folders that have changed since `previous`.
 */
export async function scanDirectory(
  root: string,
  skipped: readonly string[],
  signal?: AbortSignal,
  previous?: DirectoryScan,
): Promise<DirectoryScan> {
  const scan: DirectoryScan = { listings: new Map(), protectedEntries: new Map() }
  const folders = [root]
  const skippedHere = new Set(skipped.filter((path) => isWithin(root, path)))
  let sliceEnd = performance.now() + SLICE_MS
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    signal?.throwIfAborted()
    try {
      const known = previous?.listings.get(folder)
      const listing = withSpare(() => listingOf(folder, known))
      scan.listings.set(folder, listing)
      for (const path of listing.folders) if (!skippedHere.has(path)) folders.push(path)
      for (const [path, kind] of listing.protectedEntries)
        if (!skippedHere.has(path) && !isPlaceholder(path)) scan.protectedEntries.set(path, kind)
    } catch (error) {
      if (isShortage(error)) throw error
      // Anything could be in a folder that cannot be listed, or whose name is not UTF-8.
      const isGone = ['ENOENT', 'ENOTDIR'].includes(errnoOf(error) ?? '') && !folder.includes('\ufffd')
      if (!isGone) scan.protectedEntries.set(folder, 'unlistable')
    }
    if (performance.now() < sliceEnd) continue
    await setImmediate()
    sliceEnd = performance.now() + SLICE_MS
  }
  return scan
}

export function hasFile({ listings }: DirectoryScan, path: string): boolean {
  return listings.get(dirname(path))?.fileNames.has(basename(path)) ?? false
}

/** The files in those folders that `isWanted`. */
export function filesIn({ listings }: DirectoryScan, isWanted: (folder: string) => boolean): string[] {
  return [...listings].flatMap(([folder, { fileNames }]) =>
    isWanted(folder) ? [...fileNames].map((name) => `${folder}/${name}`) : [],
  )
}

/** Adding, removing or renaming an entry changes its folder's ctime, which no program can set back. */
function listingOf(folder: string, known: Listing | undefined): Listing {
  const { ino, ctimeMs, mtimeMs } = lstatSync(folder)
  if (known?.version?.ino === ino && known.version.ctimeMs === ctimeMs && known.version.mtimeMs === mtimeMs)
    return known
  const version = Date.now() - ctimeMs > TICK_MS ? { ino, ctimeMs, mtimeMs } : undefined
  const listing: Listing = { version, fileNames: new Set(), folders: [], protectedEntries: [] }
  const entries = readdirSync(folder, { withFileTypes: true })
  if (isGitDirectory((wanted) => entries.some(({ name }) => name === wanted)))
    return { ...listing, protectedEntries: [[folder, 'git-directory']] }
  const parent = basename(folder)
  for (const entry of entries) {
    const path = `${folder}/${entry.name}`
    const needsCheck = MAY_BE_PROTECTED.test(entry.name) || parent.startsWith('.')
    if (needsCheck && protectedNameIn(`${parent}/${entry.name}`)) {
      const kind: EntryKind = entry.isSymbolicLink() ? `link:${orElse('', () => readlinkSync(path))}` : 'entry'
      listing.protectedEntries.push([path, kind])
    } else if (!entry.isDirectory()) listing.fileNames.add(entry.name)
    else if (entry.name !== 'node_modules') listing.folders.push(path)
  }
  return listing
}
