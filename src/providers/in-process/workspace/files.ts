// Opens and replaces files safely while commands and other children change the same folders.

import { constants, type Stats } from 'node:fs'
import { access, type FileHandle, lstat, open, rename } from 'node:fs/promises'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { mayBeBusy, rm, whenFree } from '../../../runtime/util/busy-files.ts'
import { temporaryFileFor } from '../../../runtime/util/temporary-file.ts'
import { isLink } from '../../real-path.ts'
import { Mistake } from './mistake.ts'
import { pinned, SWAPPED_FOR_LINK } from './pinned.ts'

export const IN_USE =
  'Another program has the file open, and keeps others out. End it if you started it. Otherwise call again later, ' +
  'or say in your answer which file the user must close.'

export function assertRegular(stats: Stats): void {
  if (stats.isSymbolicLink()) throw new Mistake(SWAPPED_FOR_LINK)
  if (stats.isDirectory()) throw new Mistake('That is a folder. Name a file; glob lists the files in a folder.')
  if (!stats.isFile()) throw new Mistake('That is a pipe, a socket or a device. Name a regular file.')
}

/** Opens a real path for reading, without following any link. */
export function openFile(real: string): Promise<{ file: FileHandle; stats: Stats }> {
  return pinned(real, { create: false }, async (path) => {
    // Checked before opening, because merely opening a pipe or a device has side effects.
    const stats = await lstat(path)
    assertRegular(stats)
    // The flags cover the case that it has been swapped for a link or a pipe since that check.
    const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK
    return { file: await whenFree(() => open(path, flags)), stats }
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

/**
 * Writes a temporary file and renames it. So nobody sees half a file, a full disk loses nothing, and the write cannot
 * reach another path through a hard link.
 */
export function replaceFile(
  real: string,
  bytes: Uint8Array,
  create: false | ((folder: string) => boolean) = false,
): Promise<'created' | 'replaced'> {
  return pinned(real, { create }, (path) => replaceAt(path, bytes))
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
  const temporary = temporaryFileFor(path)
  await rm(temporary, { force: true })
  const file = await open(temporary, 'wx', old ? 0o600 : 0o666)
  try {
    await writeContents(file, bytes, old).finally(() => file.close())
    let tries = 0
    await whenFree(async () => {
      if (old && tries++ > 0) assertUnchanged(old, await lstat(path))
      await rename(temporary, path)
    })
  } catch (error) {
    try {
      if (!old || !mayBeBusy(error)) throw error
      await overwrite(path, bytes, old)
    } finally {
      // Only now, so that a crash in the middle of `overwrite` leaves the whole text somewhere.
      await rm(temporary, { force: true }).catch(() => undefined)
    }
  }
  return old ? 'replaced' : 'created'
}

/** The program that kept us waiting may have been saving the file. */
function assertUnchanged(old: Stats, now: Stats): void {
  if (now.size !== old.size || now.mtimeMs !== old.mtimeMs)
    throw new Mistake('Another program changed the file during the call, so nothing was written. Read it again.')
}

/** Windows replaces no file that is open, but most programs that read one let others write to it. */
async function overwrite(path: string, bytes: Uint8Array, old: Stats): Promise<void> {
  const file = await open(path, 'r+')
  const fill = async (content: Uint8Array): Promise<void> => {
    for (let at = 0; at < content.length; ) at += (await file.write(content, at, content.length - at, at)).bytesWritten
    await file.truncate(content.length)
  }
  try {
    if (isLink(path)) throw new Mistake(SWAPPED_FOR_LINK)
    const stats = await file.stat()
    if (stats.nlink > 1) throw new Mistake(IN_USE)
    assertUnchanged(old, stats)
    const before = await file.readFile()
    await fill(bytes).catch(async (error: unknown) => {
      await fill(before)
      throw error
    })
  } finally {
    await file.close()
  }
}

async function writeContents(file: FileHandle, bytes: Uint8Array, old: Stats | undefined): Promise<void> {
  await file.writeFile(bytes)
  if (!old) return
  // Keep the owner: if we run as root in a container, the user would otherwise lose the file. For anyone else this may
  // fail.
  await file.chown(old.uid, old.gid).catch(() => undefined)
  await file.chmod(old.mode)
}
