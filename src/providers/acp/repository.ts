// Helps a dialect to find the configuration that its agent would load from a repository.

import { existsSync, readFileSync, statSync } from 'node:fs'
import { homeOf, realFolder, withAncestors } from '../../runtime/util/paths.ts'

const MAX_BYTES = 1024 * 1024

/**
 * The folders in which an agent looks for a project's configuration, nearest first. Not the home, whose configuration
 * is the user's own.
 */
export function configFolders(cwd: string, env: Record<string, string>): string[] {
  const home = homeOf(env)
  const realHome = realFolder(home) ?? home
  return withAncestors(cwd)
    .slice(0, -1)
    .filter((folder) => folder !== realHome)
}

/** Whether `file` exists and its text satisfies `matches`. A file that is too large to read counts as a match. */
export function fileMatches(file: string, matches: (text: string) => boolean): boolean {
  if (!existsSync(file)) return false
  const stats = statSync(file)
  return stats.isFile() && (stats.size > MAX_BYTES || matches(readFileSync(file, 'utf8')))
}
