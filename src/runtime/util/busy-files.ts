// Node's `rename` and `rm`, but patient. Windows refuses both while any program has the file open, and a virus scanner
// or the search index opens each new file for a moment.

import fs, { type RmOptions } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { errnoIn } from './errno.ts'
import { ifPossible } from './if-possible.ts'

const BUSY = new Set(['EPERM', 'EACCES', 'EBUSY', 'ENOTEMPTY'])
/** Under two seconds in all, since a synchronous wait stops every agent. */
const PAUSES_MS = [5, 10, 20, 40, 80, 160, 320, 500, 500]

/** Windows gives the same codes for a lack of rights, so this can only say "perhaps". */
export function mayBeBusy(error: unknown): boolean {
  return process.platform === 'win32' && BUSY.has(errnoIn(error))
}

/** Repeats `work` for a moment while its file is busy. Such a failure must have changed nothing. */
export async function whenFree<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  for (const pauseMs of PAUSES_MS) {
    try {
      return await work()
    } catch (error) {
      if (!mayBeBusy(error)) throw error
    }
    await setTimeout(pauseMs)
  }
  return work()
}

export function whenFreeSync<Result>(work: () => Result): Result {
  for (const pauseMs of PAUSES_MS) {
    try {
      return work()
    } catch (error) {
      if (!mayBeBusy(error)) throw error
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pauseMs)
  }
  return work()
}

/** Windows never renames onto a folder, and says so with the code for a busy file. */
function isHopeless(to: string): boolean {
  return process.platform === 'win32' && ifPossible(() => fs.lstatSync(to).isDirectory()) === true
}

export function rename(from: string, to: string): Promise<void> {
  const once = (): Promise<void> => fs.promises.rename(from, to)
  return isHopeless(to) ? once() : whenFree(once)
}

export function renameSync(from: string, to: string): void {
  const once = (): void => fs.renameSync(from, to)
  if (isHopeless(to)) once()
  else whenFreeSync(once)
}

export function rm(path: string, options?: RmOptions): Promise<void> {
  return whenFree(() => fs.promises.rm(path, options))
}

export function rmSync(path: string, options?: RmOptions): void {
  whenFreeSync(() => fs.rmSync(path, options))
}
