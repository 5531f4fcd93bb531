// Works out, from the writes that a command tried, which ones the sandbox refused and which files changed.

import { existsSync, lstatSync } from 'node:fs'
import { fieldsOf, gitIn } from '../../../runtime/git/git.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { orElse } from '../../or-else.ts'
import { withTimeout } from '../../timing.ts'
import type { PathRules } from './confine.ts'
import type { DirectoryScan } from './scan.ts'
import { isUnderAny, type Writes } from './writes.ts'

/** Git blocks for ever on a `.gitignore` that is a named pipe. */
const GIT_TIMEOUT_MS = 5000

/** The writes that the sandbox will have refused. */
export function refusedWrites({ paths, createdFolders }: Writes, rules: PathRules): string[] {
  const { roots, temporary, readOnly, hidden, exempt } = rules
  const isRefused = (path: string): boolean => {
    // `startsWith` is a cheap first test, since a build makes thousands of writes.
    const isIn = (folder: string): boolean => path.startsWith(folder) && isWithin(folder, path)
    if (isIn(temporary)) return false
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
  const wasAddedOrRemoved = (path: string): boolean => before.files.has(path) !== after.files.has(path)
  const isNewer = (path: string): boolean =>
    after.files.has(path) && orElse(0, () => lstatSync(path).ctimeMs) >= sinceMs
  const movedWithFolder =
    moved.size === 0 ? [] : [...before.files, ...after.files].filter(wasAddedOrRemoved).filter(isMoved)
  return [...new Set([...[...paths].filter((path) => wasAddedOrRemoved(path) || isNewer(path)), ...movedWithFolder])]
}

export async function notIgnored(files: string[], root: string, env: Record<string, string>): Promise<string[]> {
  if (files.length === 0) return []
  const list = gitIn(root, env)
    .then((git) => git(['check-ignore', '-z', '--stdin'], files.join('\0')))
    .then(fieldsOf)
    // `check-ignore` fails outside a repository, and when nothing is ignored.
    .catch(() => [])
  const ignored = new Set(await withTimeout(GIT_TIMEOUT_MS, list))
  return files.filter((file) => !ignored.has(file))
}
