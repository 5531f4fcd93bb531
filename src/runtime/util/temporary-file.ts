import { createHash } from 'node:crypto'
import { basename, dirname, join } from 'node:path'

/** As a pattern of a `.gitignore`. */
export const TEMPORARY_FILES = '.subagent-*.tmp'

/** Where a file's new content waits for its rename. Always the same place, so the next write clears what a crash left. */
export function temporaryFileFor(path: string): string {
  const digest = createHash('sha256').update(basename(path)).digest('hex').slice(0, 16)
  return join(dirname(path), TEMPORARY_FILES.replace('*', digest))
}
