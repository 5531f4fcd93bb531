// Lists the files and the protected entries in a child's directory, so that the state before a command can be compared
// with the state after it.

import { type Dirent, readdirSync, readlinkSync } from 'node:fs'
import { basename } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { isGitDirectory } from '../../git-paths.ts'
import { orElse } from '../../or-else.ts'
import { protectedNameIn } from '../../policy.ts'
import { isPlaceholder } from './placeholders.ts'

/** A link's kind includes its target: nothing can be mounted on a link, so a command is able to redirect it. */
type EntryKind = 'entry' | 'git-directory' | 'unlistable' | `link:${string}`

export interface DirectoryScan {
  files: Set<string>
  /** The entries that no command may write. One whose kind differs between two scans has been replaced. */
  protectedEntries: Map<string, EntryKind>
}

/** How long the scan may block the event loop at a time. */
const SLICE_MS = 5
/**
 * A quick test that spares most names the slow one. Outside a hidden folder, a protected name starts with a dot, has
 * .json in it, or has a character beyond ASCII.
 */
const MAY_BE_PROTECTED = /^\.|\.json|[^ -~]/i

/**
 * Leaves out `skipped`, and node_modules: packages contain protected names, and must still be installed and removed.
 */
export async function scanDirectory(
  root: string,
  skipped: readonly string[],
  signal?: AbortSignal,
): Promise<DirectoryScan> {
  const scan: DirectoryScan = { files: new Set(), protectedEntries: new Map() }
  const folders = [root]
  const skippedHere = skipped.filter((path) => isWithin(root, path))
  let sliceEnd = performance.now() + SLICE_MS
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    signal?.throwIfAborted()
    try {
      const entries = readdirSync(folder, { withFileTypes: true })
      if (isGitDirectory((wanted) => entries.some(({ name }) => name === wanted))) {
        scan.protectedEntries.set(folder, 'git-directory')
      } else {
        for (const entry of entries) visit(folder, entry)
      }
    } catch (error) {
      // Anything could be in a folder that cannot be listed, or whose name is not UTF-8.
      const isGone = ['ENOENT', 'ENOTDIR'].includes(errnoOf(error) ?? '') && !folder.includes('\ufffd')
      if (!isGone) scan.protectedEntries.set(folder, 'unlistable')
    }
    if (performance.now() < sliceEnd) continue
    await setImmediate()
    sliceEnd = performance.now() + SLICE_MS
  }
  return scan

  function visit(folder: string, entry: Dirent): void {
    const path = `${folder}/${entry.name}`
    if (skippedHere.includes(path) || isPlaceholder(path)) return
    const parent = basename(folder)
    const needsCheck = MAY_BE_PROTECTED.test(entry.name) || parent.startsWith('.')
    if (needsCheck && protectedNameIn(`${parent}/${entry.name}`)) {
      scan.protectedEntries.set(path, entry.isSymbolicLink() ? `link:${orElse('', () => readlinkSync(path))}` : 'entry')
    } else if (!entry.isDirectory()) scan.files.add(path)
    else if (entry.name !== 'node_modules') folders.push(path)
  }
}
