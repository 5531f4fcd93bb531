// Sits out a disk that is full or read-only.

import { statfsSync } from 'node:fs'
import { access, constants } from 'node:fs/promises'
import { setTimeout } from 'node:timers/promises'
import { errnoIn, errnoPrinted } from './errno.ts'

export const DISK_RETRY_MS = 500
const LOOK_EVERY_MS = 100
const LONGEST_PAUSE_MS = 30_000
/** With less, hardly any work gets done. */
const FULL_BYTES = 64 * 1024
/** With less, work that has run out of space most likely did so on this disk, and has cleaned up since. */
const LOW_BYTES = 256 * 1024 * 1024

export interface DiskWait {
  folder: string
  signal?: AbortSignal
  /** Is handed each wait, to show it and to stop clocks. */
  during?: (waiting: Promise<void>, cause: string) => Promise<unknown>
}

/** A disk that cannot tell has room. */
function freeBytesIn(folder: string): number {
  try {
    const { blocks, bavail, bfree, bsize, files, ffree } = statfsSync(folder)
    if (files > 0 && ffree === 0) return 0
    return blocks > 0 ? (process.getuid?.() === 0 ? bfree : bavail) * bsize : Infinity
  } catch {
    return Infinity
  }
}

async function whyNoRoom(folder: string): Promise<string | undefined> {
  const errno = await access(folder, constants.W_OK).catch(errnoIn)
  if (errno === 'EROFS') return `The disk of ${folder} is read-only`
  return freeBytesIn(folder) < FULL_BYTES ? `The disk of ${folder} is full` : undefined
}

async function wait({ folder, signal, during }: DiskWait, cause: string, firstMs: number): Promise<void> {
  const pause = (ms: number): Promise<void> => setTimeout(ms, undefined, { signal }).catch(() => {})
  const waiting = (async (): Promise<void> => {
    await pause(firstMs)
    while (!signal?.aborted && (await whyNoRoom(folder))) await pause(DISK_RETRY_MS)
  })()
  await (during?.(waiting, cause) ?? waiting)
}

/** Resolves when the disk takes writes, or `signal` has aborted. */
export async function untilDiskHasRoom(disk: DiskWait): Promise<void> {
  const cause = await whyNoRoom(disk.folder)
  if (cause !== undefined) await wait(disk, cause, DISK_RETRY_MS)
}

/**
 * Does `work` again, once there is room, for as long as it fails for the want of that. After an abort, the last failure
 * stands. `failureOf` gives the words of a failure that is a result. `isCause` rules out errors that have another cause.
 */
export async function despiteFullDisk<Result>(
  disk: DiskWait,
  work: () => Promise<Result>,
  {
    failureOf,
    isCause,
  }: { failureOf?: (result: Result) => string | undefined; isCause?: (error: unknown) => boolean } = {},
): Promise<Result> {
  for (let tries = 0; ; tries++) {
    let wasFull = false
    const look = (): boolean => (wasFull ||= freeBytesIn(disk.folder) < FULL_BYTES)
    const looking = setInterval(look, LOOK_EVERY_MS).unref()
    look()
    const attempt = work().finally(() => clearInterval(looking))
    const failure = await attempt.then(
      (result) => failureOf?.(result),
      (error) => (isCause?.(error) === false ? undefined : String(error)),
    )
    if (failure === undefined || disk.signal?.aborted) return attempt
    // Room may have come just after the failure, and git does not always give the errno. No free space shows a quota.
    const errno = errnoPrinted(failure)
    const ranOut = errno === 'EDQUOT' || (errno === 'ENOSPC' && (tries === 0 || freeBytesIn(disk.folder) < LOW_BYTES))
    const cause =
      (await whyNoRoom(disk.folder)) ??
      (ranOut || wasFull ? `The disk has too little room (${errno ?? 'ENOSPC'})` : undefined)
    if (cause === undefined) return attempt
    await wait(disk, cause, Math.min(DISK_RETRY_MS * 2 ** tries, LONGEST_PAUSE_MS))
    if (disk.signal?.aborted) return attempt
  }
}
