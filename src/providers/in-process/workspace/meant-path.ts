// Finds the path that is meant by one that was pasted, or that only looks like the one on disk.

import { lstatSync, readdirSync } from 'node:fs'
import { basename, dirname, join, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { withDriveLetter } from '../../../runtime/util/path-spellings.ts'
import { orElse } from '../../../runtime/util/shortage.ts'
import { listed } from '../../../runtime/util/text.ts'
import type { Policy } from '../../policy.ts'
import { fold } from './look-alikes.ts'
import { Mistake } from './mistake.ts'

/** Whoever looks for a file. */
export interface Seeker {
  read: Policy['read']
  /** A real path as a message should name it. */
  nameOf(path: string): string
}

type Key = (name: string) => string

export const byLook: Key = (name) => fold(name).trim()
export const byLookInAnyCase: Key = (name) => byLook(name).toLowerCase()

/** For a file or folder that should exist. The name as it was given always wins. The caller must still judge it. */
export function meantPath(seeker: Seeker, asked: string): string {
  for (const written of new Set([asked, unpasted(asked)])) {
    const { path, isUntouchable } = seeker.read(written)
    if (isUntouchable) continue
    const found = exists(path) ? written : onlyTwin(seeker, path, byLookInAnyCase)
    if (found !== undefined) return found
  }
  return unpasted(asked)
}

/**
 * A file manager copies a path in quotes or as a URL, a terminal escapes one that is dropped on it, and Git Bash
 * spells a drive as a folder.
 */
export function unpasted(asked: string): string {
  const bare = /^(["'])(.+)\1$/s.exec(asked.trim())?.[2]
  const path = bare ?? asked
  if (/^file:\/\//i.test(path)) return orElse(path, () => fileURLToPath(path))
  return bare === undefined && sep === '/' ? path.replace(/\\([^\p{L}\p{N}])/gu, '$1') : withDriveLetter(path)
}

export function onlyTwin(seeker: Seeker, path: string, key: Key): string | undefined {
  const twins = readableTwins(seeker, path, key)
  if (twins.length > 1) {
    const names = listed(twins.map((twin) => seeker.nameOf(twin)))
    throw new Mistake(`Nothing has exactly that name, and several look like it: ${names}. Give one of these.`)
  }
  const [twin] = twins
  // Node lists such a name with U+FFFD for its bad bytes, and then cannot open it.
  if (twin !== undefined && twin.includes('\ufffd') && !exists(twin))
    throw new Mistake('That name is not UTF-8 on disk, so only a command can open or rename it, by a wildcard.')
  return twin
}

/** One that may not be read is left out, so that nobody learns what a hidden folder holds. */
export function readableTwins(seeker: Seeker, path: string, key: Key): string[] {
  return twinsOf(path, key).filter((twin) => orElse(false, () => seeker.read(twin).why === undefined))
}

function twinsOf(path: string, key: Key): string[] {
  if (exists(path) || dirname(path) === path) return [path]
  const name = basename(path)
  const wanted = key(name)
  return twinsOf(dirname(path), key).flatMap((folder) => {
    const names = orElse([], () => readdirSync(folder))
    return (names.includes(name) ? [name] : names.filter((each) => key(each) === wanted)).map((each) =>
      join(folder, each),
    )
  })
}

/** Also true of a path that cannot be examined, since using it gives the better error. */
export function exists(path: string): boolean {
  return orElse(true, () => lstatSync(path, { throwIfNoEntry: false }) !== undefined)
}
