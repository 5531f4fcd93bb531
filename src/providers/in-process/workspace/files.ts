import { randomUUID } from 'node:crypto'
import { constants, type Stats } from 'node:fs'
import { access, type FileHandle, lstat, open, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import PQueue from 'p-queue'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { pinned, SWAPPED } from './pinned.ts'

const queues = new Map<string, PQueue>()

/** Runs the changes to one real path in turn, whichever children make them. */
export async function exclusively<Result>(path: string, change: () => Promise<Result>): Promise<Result> {
  const queue = queues.get(path) ?? new PQueue({ concurrency: 1 }).on('idle', () => queues.delete(path))
  queues.set(path, queue)
  return queue.add(change)
}

export function assertRegular(stats: Stats): void {
  if (stats.isSymbolicLink()) throw new Error(SWAPPED)
  if (stats.isDirectory()) throw new Error('That is a folder. Name a file; glob lists the files in a folder.')
  if (!stats.isFile()) throw new Error('That is a pipe, a socket or a device. Name a regular file.')
}

/** Opens a real path for reading, through no link. */
export function openFile(real: string): Promise<{ file: FileHandle; stats: Stats }> {
  return pinned(real, { create: false }, async (path) => {
    // Looked at first, because merely opening a pipe or a device has effects.
    const stats = await lstat(path)
    assertRegular(stats)
    // The flags hold if it was swapped for a link or a pipe since.
    return { file: await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK), stats }
  })
}

export async function withFile<Result>(
  path: string,
  use: (file: FileHandle, stats: Stats) => Promise<Result>,
): Promise<Result> {
  const { file, stats } = await openFile(path)
  try {
    return await use(file, stats)
  } finally {
    await file.close()
  }
}

/** By rename: nobody sees half a file, a full disk loses nothing, and a hard link carries no write elsewhere. */
export function replaceFile(real: string, bytes: Uint8Array): Promise<'created' | 'replaced'> {
  return pinned(real, { create: true }, (path) => replaceAt(path, bytes))
}

async function replaceAt(path: string, bytes: Uint8Array): Promise<'created' | 'replaced'> {
  const old = await lstat(path).catch((error: unknown) => {
    if (errnoOf(error) === 'ENOENT') return undefined
    throw error
  })
  if (old) {
    assertRegular(old)
    await access(path, constants.W_OK)
  }
  const draft = join(dirname(path), `.${randomUUID()}.tmp`)
  const file = await open(draft, 'wx', old ? 0o600 : 0o666)
  try {
    await fill(file, bytes, old).finally(() => file.close())
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  }
  return old ? 'replaced' : 'created'
}

async function fill(file: FileHandle, bytes: Uint8Array, old: Stats | undefined): Promise<void> {
  await file.writeFile(bytes)
  if (!old) return
  // Only root may give a file away, and root in a container must, or the user loses the file.
  await file.chown(old.uid, old.gid).catch(() => undefined)
  await file.chmod(old.mode)
}
