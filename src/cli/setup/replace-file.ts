import { chmodSync, chownSync, renameSync, rmSync, type Stats, statSync, writeFileSync } from 'node:fs'
import { realPathOf } from '../../providers/real-path.ts'
import { TEMPORARY_SUFFIX } from '../../runtime/contract/config-files.ts'
import { errnoOf } from '../../runtime/contract/errors.ts'

/** A configuration file may hold keys. */
export const DURABLY = { mode: 0o600, flush: true }

/** The file is a mount of its own, as in a container, or its folder or its owner is not ours. */
const IRREPLACEABLE = ['EBUSY', 'EACCES', 'EPERM', 'EINVAL', 'EROFS']

function swap(target: string, text: string, old: Stats | undefined): void {
  // Always this name, so that the next save clears away what a killed one left.
  const spare = target + TEMPORARY_SUFFIX
  rmSync(spare, { force: true })
  try {
    writeFileSync(spare, text, { ...DURABLY, flag: 'wx' })
    if (old) chownSync(spare, old.uid, old.gid)
    if (old) chmodSync(spare, old.mode)
    renameSync(spare, target)
  } finally {
    rmSync(spare, { force: true })
  }
}

/** Leaves the old bytes or the new text, however the process ends, unless the file can only be written in place. */
export function replaceFile(file: string, text: string, before: Buffer | undefined): void {
  const target = realPathOf(file)
  const old = statSync(target, { throwIfNoEntry: false })
  try {
    // A new file would part it from its other names.
    if (!old || old.nlink === 1) return swap(target, text, old)
  } catch (error) {
    if (!old || !IRREPLACEABLE.includes(errnoOf(error) ?? '')) throw error
  }
  try {
    writeFileSync(target, text, DURABLY)
  } catch (error) {
    // A full disk has cut the file short by now, and still has room for what it held.
    if (before) writeFileSync(target, before, DURABLY)
    throw error
  }
}
