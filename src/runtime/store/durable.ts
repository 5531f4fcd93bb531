import { closeSync, fdatasync, fsync, openSync } from 'node:fs'
import PQueue from 'p-queue'
import { messageOf, Refusal } from '../contract/errors.ts'
import { fixFor } from '../contract/system-errors.ts'
import { whenFree } from '../util/busy-files.ts'
import { patiently, withSpare } from '../util/shortage.ts'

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

/** Each sync holds a descriptor, and a recovery may ask for thousands at once. Node has four threads for them. */
const flushes = new PQueue({ concurrency: 8 })

function flushPath(path: string, flags: string, flush: typeof fsync | typeof fdatasync): Promise<void> {
  return flushes.add(async () => {
    // A failed sync is final, and this is not one.
    const open = (): number => withSpare(() => openSync(path, flags))
    const fd = await patiently(() => whenFree(open), { patienceMs: Infinity })
    try {
      await new Promise<void>((resolve, reject) => flush(fd, (error) => (error ? reject(error) : resolve())))
    } finally {
      closeSync(fd)
    }
  })
}

/** Only Windows needs the right to write, which a disk that has turned read-only would refuse. */
export function syncFile(path: string): Promise<void> {
  return flushPath(path, process.platform === 'win32' ? 'r+' : 'r', fdatasync)
}

/** Makes a file's name durable. Windows cannot open a directory, and journals names by itself. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform !== 'win32') await flushPath(path, 'r', fsync)
}

export function diskRefusal(path: string, error: unknown): Refusal {
  const refusal = new Refusal('UNAVAILABLE', `${path} could not be written (${messageOf(error)}). ${fixFor(error)}`)
  return Object.assign(refusal, { cause: error })
}
