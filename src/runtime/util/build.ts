// Which build this process runs, and where the files are that its bundle cannot hold.

import { accessSync, chmodSync, constants, existsSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** Checksums by relative path. */
export type Checksums = Record<string, number>

/** What a runtime needs. `scripts/build.js` writes it last. */
export interface Manifest {
  files: Checksums
  packages: Record<string, Checksums>
  /** Only in a copy. */
  origin?: { folder: string; builtAt: number; programs: Checksums }
}

export interface Build extends Manifest {
  /** Its `dist`. */
  folder: string
  builtAt: number
}

export const MANIFEST = 'build.json'
export const BIN = 'server.js'

// A program's CommonJS bundle has no import.meta.
const here = import.meta.url ? fileURLToPath(import.meta.url) : __filename
export const IS_SOURCE = here.endsWith('.ts')
/** `dist`, or `src` when it runs from source. */
export const OWN_FOLDER = IS_SOURCE
  ? join(here, '../../..')
  : join(here, basename(dirname(here)) === 'chunks' ? '../..' : '..')

/** Undefined while the folder is being written or removed. */
export function buildIn(folder: string): Build | undefined {
  try {
    // Not by zod, which the bin does not load. Every use checks the files against it.
    const manifest = JSON.parse(readFileSync(join(folder, MANIFEST), 'utf8')) as Manifest
    return { ...manifest, folder, builtAt: manifest.origin?.builtAt ?? statSync(join(folder, BIN)).mtimeMs }
  } catch {
    return undefined
  }
}

/** Read at once: later the folder may hold another build. */
export const OWN_BUILD = buildIn(OWN_FOLDER)
/** Where the user installed this build, which need not exist any more. */
export const INSTALL_FOLDER = OWN_BUILD?.origin?.folder ?? OWN_FOLDER

/** Node's own resolver remembers what was missing, and what is missing during an install comes back. */
export function packageFolder(name: string, from: string): string {
  const folders = createRequire(join(from, BIN)).resolve.paths(name) ?? []
  const found = folders.map((each) => join(each, name)).find((each) => existsSync(join(each, 'package.json')))
  if (!found) throw new Error(`the package ${name} is missing from the install in ${dirname(from)}`)
  return realpathSync.native(found)
}

export const RIPGREP = process.platform === 'win32' ? 'rg.exe' : 'rg'
export const SECCOMP = 'apply-seccomp'
export type NativeProgram = typeof RIPGREP | typeof SECCOMP

export function installedProgram(name: NativeProgram, from: string): string {
  const { platform, arch } = process
  if (name === SECCOMP) return join(packageFolder('@anthropic-ai/sandbox-runtime', from), 'vendor/seccomp', arch, name)
  return join(packageFolder(`@vscode/ripgrep-${platform}-${arch}`, packageFolder('@vscode/ripgrep', from)), 'bin', name)
}

function mayRun(file: string): boolean {
  try {
    accessSync(file, constants.X_OK)
    return true
  } catch {
    return false
  }
}

/** That of this build's copy, or else the install's: a disk may forbid running programs. Throws if there is neither. */
export function nativeProgram(name: NativeProgram): string {
  const copied = join(OWN_FOLDER, name)
  if (mayRun(copied)) return copied
  const installed = installedProgram(name, INSTALL_FOLDER)
  // Claude Desktop unpacks every file of an extension as 0600.
  if (!mayRun(installed)) chmodSync(installed, statSync(installed).mode | 0o100)
  return installed
}
