import { chmodSync, chownSync, type Stats, statSync, writeFileSync } from 'node:fs'
import { realPathOf } from '../../providers/real-path.ts'
import { TEMPORARY_SUFFIX } from '../../runtime/contract/config-files.ts'
import { errnoOf } from '../../runtime/contract/errors.ts'
import { renameSync, rmSync } from '../../runtime/util/busy-files.ts'

/** A configuration file may hold keys. */
export const PRIVATE_AND_FLUSHED = { mode: 0o600, flush: true }

/** Errors for which the file is written in place: it is a bind mount, or we may not write its folder or set its owner. */
const CANNOT_RENAME = ['EBUSY', 'EACCES', 'EPERM', 'EINVAL', 'EROFS']

function writeAndRename(target: string, text: string, old: Stats | undefined): void {
  // Always this name, so that the next save removes what a killed one left.
  const temporary = target + TEMPORARY_SUFFIX
  rmSync(temporary, { force: true })
  try {
    writeFileSync(temporary, text, { ...PRIVATE_AND_FLUSHED, flag: 'wx' })
    if (old) chownSync(temporary, old.uid, old.gid)
    if (old) chmodSync(temporary, old.mode)
    renameSync(temporary, target)
  } finally {
    rmSync(temporary, { force: true })
  }
}

/** Replaces a file atomically, unless it can only be written in place. */
export function replaceFile(file: string, text: string, before: Buffer | undefined): void {
  const target = realPathOf(file)
  const old = statSync(target, { throwIfNoEntry: false })
  try {
    // A rename would break its hard links.
    if (!old || old.nlink === 1) return writeAndRename(target, text, old)
  } catch (error) {
    if (!old || !CANNOT_RENAME.includes(errnoOf(error) ?? '')) throw error
  }
  try {
    writeFileSync(target, text, PRIVATE_AND_FLUSHED)
  } catch (error) {
    // On a full disk the file is truncated by now, but its old content still fits.
    if (before) writeFileSync(target, before, PRIVATE_AND_FLUSHED)
    throw error
  }
}
