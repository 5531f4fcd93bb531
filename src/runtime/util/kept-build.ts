// Keeps a copy of the running build in the data directory. Runtimes run from it, and servers load their later parts from
// it, so that neither needs a file of its install.

import { hash } from 'node:crypto'
import { existsSync, realpathSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { BIN, type Build, buildIn, IS_SOURCE, OWN_BUILD, OWN_FOLDER } from './build.ts'
import { copyBuild, distOf, dropReadAhead, isWhole, readBuildAhead } from './build-copy.ts'
import { holdCopy, setAside } from './build-leases.ts'
import { asPatched } from './build-patched.ts'
import { rmSync, whenFreeSync } from './busy-files.ts'
import { makePrivateFolder } from './private-folder.ts'

export interface KeptBuild {
  /** The bin to launch. It is the install's if there is no copy. */
  entry: string
  /** The folder of the copy. */
  copy?: string
  /** Why there is none, unless this runs from source. */
  problem?: string
}

/** A try reads the whole install, which is too slow for each import. */
const RETRY_MS = 60_000

/** The copies that this process has made or read through. */
const checked = new Set<string>()
/** What the last copy was made of. */
let keptBuild = OWN_BUILD
let lastDataDir: string | undefined
let failedAt = -Infinity

/**
 * The bin of this build's copy, which is made or mended if need be. It serves every role but the server and the
 * commands. Never throws: without a copy it is the install's bin.
 */
export function keptEntry(dataDir: string): string {
  return keepBuild(dataDir).entry
}

/**
 * Makes no data directory: until there is one, the build is held in memory. `isQuick` trusts a copy that is there, for a
 * process that needs nothing of it yet.
 */
export function keepBuild(dataDir: string, { isQuick = false } = {}): KeptBuild {
  lastDataDir = dataDir
  if (IS_SOURCE) return { entry: join(OWN_FOLDER, 'server.ts') }
  if (OWN_BUILD?.origin) return hold(dirname(OWN_FOLDER))
  const hasDataDir = existsSync(dataDir)
  const kept = keepIn(dataDir, isQuick)
  if (hasDataDir) dropReadAhead()
  else if (OWN_BUILD) readBuildAhead(OWN_BUILD)
  return kept
}

function keepIn(dataDir: string, isQuick: boolean): KeptBuild {
  const entry = join(OWN_FOLDER, BIN)
  const builds = join(dataDir, 'builds')
  if (!makePrivateFolder(dataDir, builds))
    return { entry, problem: `${builds} cannot be made, or others than you can write to it or to the data directory` }
  let problem = `${OWN_FOLDER} is not a whole build`
  // If this build was replaced before it had a copy, its successor is all that can be launched.
  const installed = (): Build | undefined => buildIn(OWN_FOLDER)
  const patched = (build = installed()): Build | undefined => build && asPatched(build)
  for (const find of [() => keptBuild, installed, patched]) {
    try {
      const build = find()
      if (!build) continue
      const copy = copyOf(build, builds, isQuick)
      keptBuild = build
      return hold(copy)
    } catch (error) {
      problem = error instanceof Error ? error.message : String(error)
    }
  }
  failedAt = performance.now()
  return { entry, problem }
}

/** Whether `entry` is the bin of a copy in this data directory, where only the user can have put it. */
export function isKeptEntry(dataDir: string, entry: string): boolean {
  try {
    const builds = join(dataDir, 'builds')
    const real = realpathSync.native(entry)
    const copy = join(realpathSync.native(builds), basename(dirname(dirname(real))))
    return real === join(distOf(copy), BIN) && makePrivateFolder(dataDir, builds)
  } catch {
    return false
  }
}

/** Imports one of the bundle's entry files from the copy, if this process keeps one. `asBuilt` imports it from here. */
export async function importKept<Module>(file: string, asBuilt: () => Promise<Module>): Promise<Module> {
  if (lastDataDir === undefined || OWN_BUILD?.origin || performance.now() - failedAt < RETRY_MS) return asBuilt()
  const { copy } = keepBuild(lastDataDir)
  return copy === undefined ? asBuilt() : import(pathToFileURL(join(distOf(copy), file)).href)
}

function hold(copy: string): KeptBuild {
  holdCopy(copy)
  return { entry: join(distOf(copy), BIN), copy }
}

function copyOf(build: Build, builds: string, isQuick: boolean): string {
  const copy = join(builds, hash('sha256', JSON.stringify(build)).slice(0, 16))
  if (existsSync(copy)) {
    if (isQuick || (checked.has(copy) && existsSync(join(distOf(copy), BIN)))) return copy
    if (!isWhole(copy))
      rmSync(
        whenFreeSync(() => setAside(copy)),
        { recursive: true, force: true },
      )
  }
  if (!existsSync(copy)) copyBuild(build, copy)
  checked.add(copy)
  return copy
}
