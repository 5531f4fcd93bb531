// Reads and writes single files where any name may be a link that a repository or a child put there.

import { constants, lstatSync, readdirSync, realpathSync, type Stats } from 'node:fs'
import { type FileHandle, mkdir, open, readlink, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { rm } from '../util/busy-files.ts'
import { decode } from '../util/decode.ts'
import { orElse, patiently, unlessShortage } from '../util/shortage.ts'
import type { Job } from './job.ts'

const MAX_READ_BYTES = 64 * 1024 * 1024
/** On macOS: fail if any part of the path is a link. Node has no name for it. */
const O_NOFOLLOW_ANY = 0x20000000

export function orUndefined<Value>(get: () => Value): Value | undefined {
  return orElse(undefined, get)
}

export function realPathIfAny(path: string): string | undefined {
  return orUndefined(() => realpathSync.native(path))
}

/** What is at `path` itself: a link is not followed. */
export function entryAt(path: string): Stats | undefined {
  return orUndefined(() => lstatSync(path, { throwIfNoEntry: false }))
}

export function namesIn(folder: string): string[] {
  return orUndefined(() => readdirSync(folder).sort()) ?? []
}

/** Whether this is a folder that no link leads to. */
export function isRealFolder(path: string): boolean {
  return realPathIfAny(path) === path && entryAt(path)?.isDirectory() === true
}

/** Opens the plain file at a real path. Fails if a child that is still running has put a link or a pipe there since. */
export async function openReal(real: string): Promise<FileHandle> {
  const noLinks = process.platform === 'darwin' ? O_NOFOLLOW_ANY : constants.O_NOFOLLOW
  const file = await open(real, constants.O_RDONLY | constants.O_NONBLOCK | noLinks)
  try {
    const opened = process.platform === 'linux' ? await readlink(`/proc/self/fd/${file.fd}`) : real
    if (opened !== real || !(await file.stat()).isFile()) throw new Error(`${real} is not a plain file`)
    return file
  } catch (error) {
    await file.close()
    throw error
  }
}

/** Nothing if it is missing, hidden, huge or no plain file. */
export async function readBytes({ hidden }: Pick<Job, 'hidden'>, path: string): Promise<Buffer | undefined> {
  const real = realPathIfAny(path)
  if (real === undefined || hidden.covers(real)) return undefined
  const file = await patiently(() => openReal(real)).catch(unlessShortage(undefined))
  try {
    return file && (await file.stat()).size <= MAX_READ_BYTES ? await file.readFile() : undefined
  } finally {
    await file?.close()
  }
}

export async function readText(job: Pick<Job, 'hidden'>, path: string): Promise<string | undefined> {
  const bytes = await readBytes(job, path)
  return bytes && decode(bytes)
}

/** Makes the folders on the way to a name in the worktree, and returns its path. Fails where that way has a link. */
export async function makeWayTo(top: string, name: string): Promise<string> {
  let folder = top
  for (const part of name.split('/').slice(0, -1)) {
    folder = join(folder, part)
    const entry = entryAt(folder)
    if (!entry) await mkdir(folder)
    else if (!entry.isDirectory()) throw new Error(`${folder} is a link or a file in this commit`)
  }
  return join(top, name)
}

/** Edits a text file of a copy that we made. A link, and a file that is not UTF-8, stay as they are. */
export async function editText(job: Job, path: string, edit: (text: string) => string): Promise<void> {
  const entry = entryAt(path)
  const bytes = entry?.isFile() && realPathIfAny(path) === path ? await readBytes(job, path) : undefined
  const text = bytes?.toString()
  if (!entry || !bytes || text === undefined || !Buffer.from(text).equals(bytes)) return
  const edited = edit(text)
  if (edited !== text) await replaceFile(path, edited, entry.mode)
}

/** Also replaces a file that is read-only. */
export async function replaceFile(path: string, content: string | Buffer, mode = 0o644): Promise<void> {
  await rm(path, { force: true })
  await writeFile(path, content, { flag: 'wx', mode: mode & 0o777 })
}
