// Copies what a runtime needs of an install to a folder of its own, wholly or not at all.

import { spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, statfsSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { crc32 } from 'node:zlib'
import {
  type Build,
  buildIn,
  type Checksums,
  installedProgram,
  MANIFEST,
  type Manifest,
  type NativeProgram,
  packageFolder,
  RIPGREP,
  SECCOMP,
} from './build.ts'
import { renameSync, rmSync } from './busy-files.ts'

/** A copy takes about 15 MB. The logs need the last of a disk more than it does. */
const MIN_FREE_BYTES = 100_000_000

/** These differ by platform, so no checksum of theirs is known. One that is cut short does not get as far as its help. */
const HELP = new Map<NativeProgram, string[]>([[RIPGREP, ['-h']]])
if (process.platform === 'linux') HELP.set(SECCOMP, [])

export const distOf = (copy: string): string => join(copy, 'dist')
const packageIn = (copy: string, name: string): string => join(copy, 'node_modules', name)

/** What a copy is made of. */
interface Contents {
  /** By path in the copy. */
  files: Map<string, Buffer>
  programs: Map<NativeProgram, Buffer | undefined>
}

let readAhead: { build: Build; contents: Contents } | undefined

/** Holds `build` in memory until its copy can be made. */
export function readBuildAhead(build: Build): void {
  try {
    readAhead ??= { build, contents: contentsOf(build) }
  } catch {
    // The try to copy it says what is wrong with the install.
  }
}

export function dropReadAhead(): void {
  readAhead = undefined
}

/** Throws if the install is not wholly that `build`, or the disk has no room. Of two that race, one copy stays. */
export function copyBuild(build: Build, copy: string): void {
  const { bavail, bsize } = statfsSync(dirname(copy))
  if (bavail * bsize < MIN_FREE_BYTES) throw new Error(`the disk has less than ${MIN_FREE_BYTES / 1e6} MB free`)
  const { folder, builtAt, files, packages } = build
  const contents = readAhead?.build === build ? readAhead.contents : contentsOf(build)
  const draft = `${copy}.${randomUUID()}`
  try {
    writeFiles(contents, draft)
    const programs = writePrograms(contents, draft)
    const manifest: Manifest = { files, packages, origin: { folder, builtAt, programs } }
    writeFileSync(join(distOf(draft), MANIFEST), JSON.stringify(manifest), { mode: 0o600 })
    writeFileSync(join(draft, 'package.json'), '{"type":"module"}', { mode: 0o600 })
    try {
      renameSync(draft, copy)
    } catch (error) {
      if (!existsSync(copy)) throw error
    }
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
}

/** A copy is not synced, so a power failure can leave it damaged. */
export function isWhole(copy: string): boolean {
  const build = buildIn(distOf(copy))
  if (!build?.origin) return false
  const check = (files: Checksums, folder: string): void =>
    Object.entries(files).forEach(([path, sum]) => readChecked(join(folder, path), sum))
  try {
    check({ ...build.files, ...build.origin.programs }, build.folder)
    for (const [name, files] of Object.entries(build.packages)) check(files, packageIn(copy, name))
    return readFileSync(join(copy, 'package.json')).length > 0
  } catch {
    return false
  }
}

function readChecked(file: string, sum: number): Buffer {
  const bytes = readFileSync(file)
  if (crc32(bytes) !== sum) throw new Error(`${file} is not as it was built`)
  return bytes
}

function contentsOf({ folder, files, packages }: Build): Contents {
  const read = (sums: Checksums, from: string, to: string): [string, Buffer][] =>
    Object.entries(sums).map(([path, sum]) => [join(to, path), readChecked(join(from, path), sum)])
  return {
    files: new Map([
      ...Object.entries(packages).flatMap(([name, sums]) =>
        read(sums, packageFolder(name, folder), packageIn('', name)),
      ),
      ...read(files, folder, distOf('')),
    ]),
    programs: new Map([...HELP.keys()].map((name) => [name, readProgram(name, folder)])),
  }
}

/** No hard links: they would change with a file that is overwritten in place. */
function writeFiles({ files }: Contents, copy: string): void {
  for (const folder of new Set([...files.keys()].map(dirname)))
    mkdirSync(join(copy, folder), { recursive: true, mode: 0o700 })
  for (const [path, bytes] of files) writeFileSync(join(copy, path), bytes, { mode: 0o600 })
}

/** Leaves out one that is not installed or does not run from there. */
function writePrograms({ programs }: Contents, copy: string): Checksums {
  const copied: Checksums = {}
  for (const [name, args] of HELP) {
    const file = join(distOf(copy), name)
    const bytes = programs.get(name)
    if (!bytes) continue
    writeFileSync(file, bytes, { mode: 0o700 })
    const { output, signal } = spawnSync(file, args, { env: {}, timeout: 10_000, windowsHide: true })
    if (!signal && /usage/i.test(String(output))) copied[name] = crc32(bytes)
    else rmSync(file)
  }
  return copied
}

function readProgram(name: NativeProgram, from: string): Buffer | undefined {
  try {
    return readFileSync(installedProgram(name, from))
  } catch {
    return undefined
  }
}
