// Copies a folder, as copy-on-write clones where the file system has them. Never as hard links: a write would go
// through one to the parent's file.

import { execFile } from 'node:child_process'
import { constants, lstatSync, readdirSync, readlinkSync } from 'node:fs'
import { copyFile, mkdir, stat, symlink } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import PQueue from 'p-queue'
import { errnoOf } from '../contract/errors.ts'
import { rm } from '../util/busy-files.ts'
import { homeOf, isWithin } from '../util/paths.ts'
import { realPathIfAny } from './files.ts'
import type { Job, Link } from './job.ts'
import { movedThroughLinks } from './moves.ts'

/** What a folder held, by paths relative to it. */
interface Listing {
  top: string[]
  folders: string[]
  files: string[]
  links: { name: string; text: string }[]
  /** For each folder, by its whole path: a value that changes when it is moved or any entry of it is replaced. */
  stamps: Map<string, string>
}

interface Copy {
  files: string[]
  /** These lead out of the copy: to the rest of the worktree, or elsewhere. */
  links: Link[]
}

const TRIES = 3
/** Another try would end the same way. */
const LASTING = ['ENOSPC', 'EDQUOT', 'EACCES']
/** How long a loop may block the event loop at a time. */
const SLICE_MS = 5
/** The system's program is faster than Node's calls, keeps times, and is the only way to a clone on macOS. */
const CP_FLAGS: Partial<Record<NodeJS.Platform, string[]>> = {
  linux: ['-RP', '--reflink=auto', '--preserve=timestamps'],
  darwin: ['-RPpc'],
}

/**
 * Copies the real path `from` to `to`, which must not exist, without the entries of its top that are `skipped`. The
 * copy's links lead into the worktree wherever the original's led into the source.
 */
export async function copyFolder(job: Job, from: string, to: string, skipped: readonly string[] = []): Promise<Copy> {
  if (job.hidden.touches(from)) throw new Error(`${from} is or holds something that children may not read`)
  let failure: unknown
  for (let tries = 0; tries < TRIES; tries++) {
    await mkdir(to)
    try {
      const listing = await list(job, from, skipped)
      await copyListed(job, from, to, listing)
      // An install may be under way. Or a running child swapped a folder for a link, to have us copy what it leads to.
      await inSlices(job, listing.stamps, ([folder, stamp]) => {
        if (stampOf(folder) !== stamp) throw new Error(`${folder} kept changing while it was copied`)
      })
      return { files: listing.files, links: await mendLinks(job, from, to, listing) }
    } catch (error) {
      failure = error
      await rm(to, { recursive: true, force: true })
      job.signal.throwIfAborted()
      if (LASTING.includes(errnoOf(error) ?? '')) break
    }
  }
  throw failure
}

/** Synchronous calls are several times faster here than Node's thread pool. `items` may grow meanwhile. */
async function inSlices<Item>({ signal }: Job, items: Iterable<Item>, act: (item: Item) => void): Promise<void> {
  let sliceEnd = performance.now() + SLICE_MS
  for (const item of items) {
    act(item)
    if (performance.now() < sliceEnd) continue
    await setImmediate(undefined, { signal })
    sliceEnd = performance.now() + SLICE_MS
  }
}

function stampOf(folder: string): string {
  const stats = lstatSync(folder)
  if (!stats.isDirectory()) throw new Error(`${folder} is not a folder`)
  return `${stats.ino} ${stats.ctimeMs}`
}

async function list(job: Job, from: string, skipped: readonly string[]): Promise<Listing> {
  const listing: Listing = { top: [], folders: [''], files: [], links: [], stamps: new Map() }
  // Other programs change these all the time, and no child can move them.
  const fixed = [job.source, homeOf(job.context.env), tmpdir()].map((folder) => realPathIfAny(folder) ?? folder)
  const isFixed = (folder: string): boolean =>
    dirname(folder) === folder || fixed.some((each) => isWithin(folder, each))
  for (let folder = dirname(from); !isFixed(folder); folder = dirname(folder)) {
    listing.stamps.set(folder, stampOf(folder))
  }
  await inSlices(job, listing.folders, (folder) => {
    const path = join(from, folder)
    listing.stamps.set(path, stampOf(path))
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (folder === '' && skipped.includes(entry.name)) continue
      if (folder === '') listing.top.push(entry.name)
      const name = folder === '' ? entry.name : folder + sep + entry.name
      if (entry.isDirectory()) listing.folders.push(name)
      else if (entry.isFile()) listing.files.push(name)
      else if (entry.isSymbolicLink()) listing.links.push({ name, text: readlinkSync(join(from, name)) })
    }
  })
  return listing
}

async function copyListed(job: Job, from: string, to: string, listing: Listing): Promise<void> {
  const { signal } = job
  const flags = CP_FLAGS[process.platform]
  if (flags && (await cp([...flags, '--', ...listing.top, to], from, signal))) return
  // Windows has no `cp`. BusyBox's lacks these flags, and that of macOS may refuse where it cannot clone.
  await rm(to, { recursive: true })
  signal.throwIfAborted()
  for (const folder of listing.folders) await mkdir(join(to, folder))
  // Fewer than the thread pool has, which also syncs the logs.
  const queue = new PQueue({ concurrency: 3 })
  const copy = async (name: string): Promise<void> => {
    signal.throwIfAborted()
    await copyFile(join(from, name), join(to, name), constants.COPYFILE_FICLONE)
  }
  try {
    await Promise.all(listing.files.map((name) => queue.add(() => copy(name))))
  } finally {
    queue.clear()
    await queue.onIdle()
  }
  for (const { name, text } of listing.links) await makeLink(join(to, name), text, join(from, name))
}

/** Resolves when the program has gone, also after an abort, so that nothing writes to what is then removed. */
function cp(args: string[], cwd: string, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    execFile('/bin/cp', args, { cwd, env: {}, signal }, () => {}).on('close', (code) => resolve(code === 0))
  })
}

/** Windows lets anyone make a junction, which is absolute and leads to a folder, but few make a link. */
export async function makeLink(link: string, text: string, original: string): Promise<void> {
  const isFolder = process.platform === 'win32' && (await stat(original).catch(() => undefined))?.isFile() !== true
  await symlink(text, link, isFolder ? 'junction' : 'file')
}

async function mendLinks(job: Job, from: string, to: string, listing: Listing): Promise<Link[]> {
  const moves = [...job.record.moves, { from, to }]
  const leaving: Link[] = []
  const wrong: { name: string; text: string }[] = []
  await inSlices(job, listing.links, ({ name, text }) => {
    const link = join(to, name)
    const original = resolve(from, dirname(name), text)
    if (!isAbsolute(text) && original.startsWith(from + sep) && resolve(dirname(link), text).startsWith(to + sep))
      return
    const own = movedThroughLinks(moves, original)
    const target = own ?? original
    if (!isWithin(to, target)) leaving.push({ link, target, original })
    const wanted = own === undefined ? target : relative(dirname(link), target) || '.'
    if (wanted !== text) wrong.push({ name, text: wanted })
  })
  for (const { name, text } of wrong) {
    await rm(join(to, name))
    await makeLink(join(to, name), text, join(from, name))
  }
  return leaving
}
