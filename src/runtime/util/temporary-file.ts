import { hash } from 'node:crypto'
import { basename, dirname, join } from 'node:path'

/** As a pattern of a `.gitignore`. */
export const TEMPORARY_FILES = '.subagent-*.tmp'

/** Where a file's new content waits for its rename. Always the same place, so the next write clears what a crash left. */
export function temporaryFileFor(path: string): string {
  const digest = hash('sha256', basename(path)).slice(0, 16)
  return join(dirname(path), TEMPORARY_FILES.replace('*', digest))
}
