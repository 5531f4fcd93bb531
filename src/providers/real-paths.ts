import { lstatSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { orElse } from './or-else.ts'
import { realPathOrSelf } from './real-path.ts'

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
