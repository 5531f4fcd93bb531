import { closeSync, fdatasync, fsync, openSync } from 'node:fs'
import PQueue from 'p-queue'
import { messageOf, Refusal } from '../contract/errors.ts'
import { fixFor } from '../contract/system-errors.ts'

export const PRIVATE_FILE = 0o600
export const PRIVATE_DIRECTORY = 0o700

/** Callers that arrive during a flush share the next one. */
export function groupCommit(flush: () => Promise<void>): () => Promise<void> {
  let running = Promise.resolve()
  let next: Promise<void> | undefined
  const begin = (): Promise<void> => {
    next = undefined
    running = flush()
    return running
  }
  return () => (next ??= running.then(begin, begin))
}

/** Each sync holds a descriptor, and a recovery may ask for thousands at once. */
const flushes = new PQueue({ concurrency: 32 })

function flushPath(path: string, flags: string, flush: typeof fsync | typeof fdatasync): Promise<void> {
  return flushes.add(async () => {
    const fd = openSync(path, flags)
    try {
      await new Promise<void>((resolve, reject) => flush(fd, (error) => (error ? reject(error) : resolve())))
    } finally {
      closeSync(fd)
    }
  })
}

export function syncFile(path: string): Promise<void> {
  return flushPath(path, 'r+', fdatasync)
}

/** Makes a file's name durable. Windows cannot open a directory, and journals names by itself. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform !== 'win32') await flushPath(path, 'r', fsync)
}

export function diskRefusal(path: string, error: unknown): Refusal {
  const refusal = new Refusal('UNAVAILABLE', `${path} could not be written (${messageOf(error)}). ${fixFor(error)}`)
  return Object.assign(refusal, { cause: error })
}
