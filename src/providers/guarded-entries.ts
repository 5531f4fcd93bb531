// Lists the protected paths for the sandbox of an external program. On Linux it takes no patterns, and needs a mount for
// each path.

import { existsSync } from 'node:fs'
import { basename } from 'node:path'
import { isWithin } from '../runtime/util/paths.ts'
import { type DirectoryScan, scanDirectory } from './in-process/shell/scan.ts'
import type { Policy } from './policy.ts'
import { realPathOrSelf } from './real-path.ts'

/** Bubblewrap reads the whole mount table again for each mount, and takes no more than 3,000. */
export const MAX_NESTED = 200

export interface GuardedEntries {
  /** Each write root as it is now, but for the git directory. */
  scans: Map<string, DirectoryScan>
  /** Those that the policy names. They need not exist. */
  named: string[]
  /** The others, which were found further down: git directories first, and then the nearest. */
  nested: string[]
}

export async function guardedEntries(policy: Policy): Promise<GuardedEntries> {
  const { writeRoots = [], gitDirectory, unreadable } = policy
  const scans = new Map<string, DirectoryScan>()
  for (const root of writeRoots) {
    if (root !== gitDirectory && existsSync(root)) scans.set(root, await scanDirectory(root, unreadable))
  }
  const inRoots = (paths: string[]): string[] =>
    [...new Set(paths.map(realPathOrSelf))].filter((path) => writeRoots.some((root) => isWithin(root, path)))
  const named = inRoots(policy.protectedPaths())
  const found = [...scans.values()].flatMap((scan) => [...scan.protectedEntries.keys()]).filter(existsSync)
  const rank = (path: string): number => (basename(path) === '.git' ? 0 : path.length)
  const nested = inRoots(found).filter((path) => !named.includes(path))
  return { scans, named, nested: nested.sort((a, b) => rank(a) - rank(b)) }
}
