// What a failed system call means: whether it passes by itself, and what mends it.

import { errnoOf } from './errors.ts'

const SHORTAGES = new Set(['EMFILE', 'ENFILE', 'EAGAIN', 'ENOMEM'])
const NO_ROOM = new Set(['ENOSPC', 'EDQUOT', 'EROFS'])

const ELSEWHERE = 'set SUBAGENT_DATA_DIR to another folder on a local disk'
const MAKE_WRITABLE = `Give this user the right to write there, or ${ELSEWHERE}.`
const CHECK_PATH = `Check that each part of the path is a folder, or ${ELSEWHERE}.`

const FIX_BY_ERRNO: Record<string, string> = {
  ENOSPC: `Free some space on that disk, or ${ELSEWHERE}.`,
  EDQUOT: `Free some space within this user's quota, or ${ELSEWHERE}.`,
  EROFS: `The disk is read-only, or a sandbox shows it so. Make it writable, or ${ELSEWHERE}.`,
  EACCES: MAKE_WRITABLE,
  EPERM: MAKE_WRITABLE,
  EMFILE: 'The process has too many open files. Try again, or raise its limit (ulimit -n).',
  ENFILE: 'The system has too many open files. Close some programs, and try again.',
  EAGAIN: 'The system allows no more processes. Try again, or raise the limit (ulimit -u).',
  ENOMEM: 'The system is out of memory. Close some programs, and try again.',
  EIO: `The disk reports a fault. Check it, or ${ELSEWHERE}.`,
  EFBIG: 'The file is as large as this process may make one. Raise that limit (ulimit -f).',
  ENOENT: CHECK_PATH,
  ENOTDIR: CHECK_PATH,
  EEXIST: CHECK_PATH,
  ELOOP: CHECK_PATH,
  ENAMETOOLONG: 'Set SUBAGENT_DATA_DIR to a shorter path.',
}

/** The errno of an error, or of the one that caused it. */
function errnoIn(error: unknown): string {
  const cause = error instanceof Error ? error.cause : undefined
  const own = errnoOf(error)
  return own !== undefined && /^E[A-Z0-9]+$/.test(own) ? own : cause === undefined ? '' : errnoIn(cause)
}

/** The system had no descriptor, process or memory to spare. That says nothing about the file or program asked for. */
export function isShortage(error: unknown): boolean {
  return SHORTAGES.has(errnoIn(error))
}

/** The disk takes no writes for now. */
export function isDiskFull(error: unknown): boolean {
  return NO_ROOM.has(errnoIn(error))
}

/** What to do about a system call that failed in the data directory, as whole sentences. */
export function fixFor(error: unknown): string {
  return FIX_BY_ERRNO[errnoIn(error)] ?? `Try again, or ${ELSEWHERE}.`
}
