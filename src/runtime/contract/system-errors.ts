// What mends a failed system call.

import { errnoIn } from '../util/errno.ts'

const ELSEWHERE = 'set SUBAGENT_DATA_DIR to another folder on a local disk'
const MAKE_WRITABLE = `Give this user the right to write there, or ${ELSEWHERE}.`
const CLOSE_IT = 'Close the program that has it open, such as a virus scanner or a backup, and try again.'
const CHECK_PATH = `Check that each part of the path is a folder, or ${ELSEWHERE}.`

const FIX_BY_ERRNO: Record<string, string> = {
  ENOSPC: `Free some space on that disk, or ${ELSEWHERE}.`,
  EDQUOT: `Free some space within this user's quota, or ${ELSEWHERE}.`,
  EROFS: `The disk is read-only, or a sandbox shows it so. Make it writable, or ${ELSEWHERE}.`,
  EACCES: MAKE_WRITABLE,
  EPERM: process.platform === 'win32' ? `${CLOSE_IT} If none has: ${MAKE_WRITABLE}` : MAKE_WRITABLE,
  EBUSY: CLOSE_IT,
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

/** What to do about a system call that failed in the data directory, as whole sentences. */
export function fixFor(error: unknown): string {
  return FIX_BY_ERRNO[errnoIn(error)] ?? `Try again, or ${ELSEWHERE}.`
}
