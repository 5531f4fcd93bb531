import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { homeOf } from '../../runtime/util/paths.ts'

const MAX_BYTES = 1024 * 1024

/** The folders in which an agent looks for a project's configuration, nearest first. The home is the user's own. */
export function foldersAround(cwd: string, env: Record<string, string>): string[] {
  const home = homeOf(env)
  const own = existsSync(home) ? realpathSync(home) : home
  const upFrom = (folder: string): string[] => (folder === dirname(folder) ? [] : [folder, ...upFrom(dirname(folder))])
  return upFrom(cwd).filter((folder) => folder !== own)
}

/** Whether a file of a repository is of the kind that `matches` looks for. One too large to read counts. */
export function holds(file: string, matches: (text: string) => boolean): boolean {
  if (!existsSync(file)) return false
  const stats = statSync(file)
  return stats.isFile() && (stats.size > MAX_BYTES || matches(readFileSync(file, 'utf8')))
}
