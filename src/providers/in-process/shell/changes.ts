// Works out, from the writes that a command tried, which ones the sandbox refused and which files changed.

import { existsSync, lstatSync } from 'node:fs'
import { commons } from '../../../runtime/util/commons.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { orElse } from '../../../runtime/util/shortage.ts'
import type { PathRules } from './mounts.ts'
import { isPlaceholder } from './placeholders.ts'
import { type DirectoryScan, filesIn, hasFile } from './scan.ts'
import { isUnderAny, type Writes } from './writes.ts'

/** The writes that the sandbox will have refused. */
export function refusedWrites({ paths, createdFolders }: Writes, rules: PathRules): string[] {
  const { roots, scratch, readOnly, hidden, exempt } = rules
  const isRefused = (path: string): boolean => {
    // `startsWith` is a cheap first test, since a build makes thousands of writes.
    const isIn = (folder: string): boolean => path.startsWith(folder) && isWithin(folder, path)
    if (scratch.some(isIn)) return false
    return !roots.some(isIn) || readOnly.some(isIn) || (hidden.some(isIn) && !exempt.some(isIn))
  }
  // `mkdir -p` tries every folder on the way.
  const tried = [...paths, ...[...createdFolders].filter((path) => !existsSync(path))]
  return tried.filter(isRefused)
}

/** The files that changed and that this command wrote to, so that it is not credited with what others did meanwhile. */
export function changedFiles(
  before: DirectoryScan,
  after: DirectoryScan,
  { paths, moved }: Writes,
  sinceMs: number,
): string[] {
  const isMoved = (path: string): boolean => isUnderAny(moved, path)
  const wasAddedOrRemoved = (path: string): boolean => hasFile(before, path) !== hasFile(after, path)
  const isNewer = (path: string): boolean => hasFile(after, path) && orElse(0, () => lstatSync(path).ctimeMs) >= sinceMs
  const movedWithFolder =
    moved.size === 0 ? [] : [before, after].flatMap((scan) => filesIn(scan, isMoved)).filter(wasAddedOrRemoved)
  const written = [...paths].filter((path) => wasAddedOrRemoved(path) || isNewer(path))
  const held = commons.placeholders()
  return [...new Set([...written, ...movedWithFolder])].filter((path) => !isPlaceholder(path, held))
}
