import { readFileSync, statSync } from 'node:fs'
import { orElse } from '../../runtime/util/shortage.ts'

const MAX_BYTES = 16 * 1024 * 1024

/** Empty unless it is a plain file of a sane size: a child may have put a pipe there, on which a read would hang. */
export function smallText(file: string): string {
  return orElse('', () => {
    const stats = statSync(file, { throwIfNoEntry: false })
    return stats?.isFile() && stats.size <= MAX_BYTES ? readFileSync(file, 'utf8') : ''
  })
}
