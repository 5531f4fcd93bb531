import { existsSync, lstatSync } from 'node:fs'
import { fieldsOf, gitIn } from '../../../runtime/git/git.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { orElse } from '../../git-paths.ts'
import { within } from '../../subprocess/spawn.ts'
import type { Bounds } from './confine.ts'
import type { Survey } from './survey.ts'
import { liesIn, type Writes } from './writes.ts'

/** A named pipe in place of a `.gitignore` blocks git. */
const GIT_MS = 5000

/** The writes that the sandbox will have refused. */
export function refusedWrites({ paths, made }: Writes, bounds: Bounds): string[] {
  const { root, temporary, readOnly, hidden, exempt } = bounds
  const isRefused = (path: string): boolean => {
    // The first test is the cheap one, for a build's thousands of writes.
    const isIn = (folder: string): boolean => path.startsWith(folder) && isWithin(folder, path)
    if (isIn(temporary)) return false
    return !root || !isIn(root) || readOnly.some(isIn) || (hidden.some(isIn) && !exempt.some(isIn))
  }
  // `mkdir -p` tries every folder on the way.
  const tried = [...paths, ...[...made].filter((path) => !existsSync(path))]
  return tried.filter(isRefused)
}

/** Files that differ and that this command wrote to, so that what others did meanwhile is not laid at its door. */
export function changedFiles(before: Survey, after: Survey, { paths, moved }: Writes, sinceMs: number): string[] {
  const isMoved = (path: string): boolean => liesIn(moved, path)
  const cameOrWent = (path: string): boolean => before.files.has(path) !== after.files.has(path)
  const isNewer = (path: string): boolean =>
    after.files.has(path) && orElse(0, () => lstatSync(path).ctimeMs) >= sinceMs
  const carried = moved.size === 0 ? [] : [...before.files, ...after.files].filter(cameOrWent).filter(isMoved)
  return [...new Set([...[...paths].filter((path) => cameOrWent(path) || isNewer(path)), ...carried])]
}

export async function notIgnored(files: string[], root: string, env: Record<string, string>): Promise<string[]> {
  if (files.length === 0) return []
  const list = gitIn(root, env)
    .then((git) => git(['check-ignore', '-z', '--stdin'], files.join('\0')))
    .then(fieldsOf)
    // It fails outside a repository, and when nothing is ignored.
    .catch(() => [])
  const ignored = new Set(await within(GIT_MS, list))
  return files.filter((file) => !ignored.has(file))
}
