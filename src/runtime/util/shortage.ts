// Gets a system call through a moment in which there is no descriptor or process to be had.
// It cannot help an import: Node keeps a module's failure to load until the process ends.

import { closeSync, openSync } from 'node:fs'
import { devNull } from 'node:os'
import { setTimeout } from 'node:timers/promises'
import { isShortage } from './errno.ts'

/** A shortage that lasts this long is not going to pass. */
export const PATIENCE_MS = 120_000
const LONGEST_PAUSE_MS = 1000

let spare: number | undefined

function keepSpare(): void {
  try {
    spare ??= openSync(devNull, 'r')
  } catch {
    // The next call tries again.
  }
}

/** For synchronous work, which cannot wait: it may use one descriptor that is kept for this. It must be safe to repeat. */
export function withSpare<Result>(work: () => Result): Result {
  keepSpare()
  try {
    return work()
  } catch (error) {
    if (!isShortage(error) || spare === undefined) throw error
    closeSync(spare)
    spare = undefined
    try {
      return work()
    } finally {
      keepSpare()
    }
  }
}

/** Repeats `work` while it fails for a shortage. Such a failure must have changed nothing. */
export async function patiently<Result>(
  work: () => Result | Promise<Result>,
  { signal, patienceMs = PATIENCE_MS }: { signal?: AbortSignal; patienceMs?: number } = {},
): Promise<Result> {
  let end: number | undefined
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      return await work()
    } catch (error) {
      end ??= performance.now() + patienceMs
      if (!isShortage(error) || performance.now() >= end) throw error
    }
    await setTimeout(pauseMs, undefined, { signal }).catch(() => signal?.throwIfAborted())
  }
}

/** The result of `read`, or `fallback` if the file is missing or unreadable. A shortage is neither, and is thrown. */
export function orElse<Value>(fallback: Value, read: () => Value): Value {
  try {
    return withSpare(read)
  } catch (error) {
    return unlessShortage(fallback)(error)
  }
}

/** The same for a promise's `catch`. */
export function unlessShortage<Value>(fallback: Value): (error: unknown) => Value {
  return (error) => {
    if (isShortage(error)) throw error
    return fallback
  }
}
