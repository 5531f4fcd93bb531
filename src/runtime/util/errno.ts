// Which failures of a system call pass by themselves.

const SHORTAGES = new Set(['EMFILE', 'ENFILE', 'EAGAIN', 'ENOMEM'])
const NO_ROOM = new Set(['ENOSPC', 'EDQUOT', 'EROFS'])

/** What other programs print in place of an errno. */
const PRINTED: [errno: string, words: RegExp][] = [
  ['ENFILE', /Too many open files in system/],
  ['EMFILE', /Too many open files|No file descriptors available/],
  ['EAGAIN', /Resource temporarily unavailable/],
  ['ENOMEM', /Cannot allocate memory/],
  ['ENOSPC', /No space left on device|\bENOSPC\b/],
  ['EDQUOT', /Dis[ck] quota exceeded|\bEDQUOT\b/],
  // Git gives no reason when a checked-out file, the index or a ref runs out of room.
  ['ENOSPC', /\berror: unable to write file (?!.*: )|write error\. Out of diskspace|couldn't write '.*\.lock'/],
]

/** The errno of an error, or of the one that caused it. Empty if there is none. */
export function errnoIn(error: unknown): string {
  if (!(error instanceof Error)) return ''
  const own = 'code' in error ? String(error.code) : ''
  return /^E[A-Z0-9]+$/.test(own) ? own : errnoIn(error.cause)
}

/** The errno of a shortage or a full disk that a program's complaint names. */
export function errnoPrinted(complaint: string): string | undefined {
  return PRINTED.find(([, words]) => words.test(complaint))?.[0]
}

/** Whether one of our writes failed for the want of room, or another program says that its own did. */
export function ranOutOfRoom(error: unknown): boolean {
  return isDiskFull(error) || NO_ROOM.has(errnoPrinted(String(error)) ?? '')
}

export function errorWith(code: string | undefined, message: string): Error {
  return Object.assign(new Error(message), code !== undefined && { code })
}

/** The system had no descriptor, process or memory to spare. That says nothing about the file or program asked for. */
export function isShortage(error: unknown): boolean {
  return SHORTAGES.has(errnoIn(error))
}

/** The disk takes no writes for now. */
export function isDiskFull(error: unknown): boolean {
  return NO_ROOM.has(errnoIn(error))
}
