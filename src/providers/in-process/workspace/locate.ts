// Finds the file that a model means by a name that only looks like the one on disk.

import { lstatSync, readdirSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { ellipsize, listed } from '../../../runtime/util/text.ts'
import { orElse } from '../../or-else.ts'
import type { ToolContext } from './define.ts'
import { fold, spelled } from './look-alikes.ts'

export interface Located {
  /** A real path that the policy allows. */
  path: string
  /** Lines for the end of the result. */
  notes: string[]
}

type Key = (name: string) => string

const byLook: Key = (name) => fold(name).trim()
const byLookInAnyCase: Key = (name) => byLook(name).toLowerCase()

/** For a file or folder that should exist. The name as it was given always wins. */
export function locate(call: ToolContext, access: 'read' | 'write', asked: string): Located {
  const { path } = call.policy.read(asked)
  const twin = exists(path) ? undefined : onlyTwin(call, path, byLookInAnyCase)
  if (twin === undefined) return { path: call.permit(access, asked), notes: [] }
  return { path: call.permit(access, twin), notes: [`[The name on disk is ${nameOf(call, twin)}.]`] }
}

/**
 * For a file to write, which need not exist, nor its folders. A name in other letter case is another file here: the
 * model sees that difference, and may be about to delete the old one.
 */
export function locateForWriting(call: ToolContext, asked: string): Located {
  const { path } = call.policy.read(asked)
  const notes: string[] = []
  for (let start = path; !exists(start) && dirname(start) !== start; start = dirname(start)) {
    const twin = onlyTwin(call, start, byLook)
    if (twin !== undefined) {
      const note = `[The name on disk is ${nameOf(call, twin)}. To use a name as given, set exact.]`
      return { path: call.permit('write', twin + path.slice(start.length)), notes: [note] }
    }
    const [other] = readableTwins(call, start, byLookInAnyCase)
    if (other && notes.length === 0) notes.push(`[${nameOf(call, other)} also exists, in other letter case.]`)
  }
  return { path: call.permit('write', asked), notes }
}

function onlyTwin(call: ToolContext, path: string, key: Key): string | undefined {
  const twins = readableTwins(call, path, key)
  if (twins.length > 1) {
    const names = listed(twins.map((twin) => nameOf(call, twin)))
    throw new Error(`Nothing has exactly that name, and several look like it: ${names}. Give one of these.`)
  }
  const [twin] = twins
  // Node lists such a name with U+FFFD for its bad bytes, and then cannot open it.
  if (twin !== undefined && twin.includes('\ufffd') && !exists(twin))
    throw new Error('That name is not UTF-8 on disk, so only a command can open or rename it, by a wildcard.')
  return twin
}

/** One that the child may not read is left out, so that it cannot learn what a hidden folder holds. */
function readableTwins(call: ToolContext, path: string, key: Key): string[] {
  return twinsOf(path, key).filter((twin) => orElse(false, () => call.policy.read(twin).why === undefined))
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
function exists(path: string): boolean {
  return orElse(true, () => lstatSync(path, { throwIfNoEntry: false }) !== undefined)
}

function nameOf(call: ToolContext, path: string): string {
  return ellipsize(spelled(call.show(path)), 200)
}
