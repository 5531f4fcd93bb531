// Holds a folder open, to tell whether its path still leads to it. Its number cannot be handed out again meanwhile.

import { type BigIntStats, closeSync, constants, fstatSync, openSync, readlinkSync, statSync } from 'node:fs'
import { isGone } from './folder-identity.ts'
import { ifPossible } from './if-possible.ts'

export type Fate = { was: 'moved'; to: string } | { was: 'deleted' | 'replaced' | 'moved or deleted' }

export interface HeldFolder {
  /** Nothing while it is at its path. */
  fate(): Fate | undefined
  release(): void
}

interface Handle {
  /** Without it, only a lack of the folder shows. */
  fd?: number
  users: number
}

/** A thousand children of one workspace share a descriptor. */
const handles = new Map<string, Handle>()

function isSame(a: BigIntStats, b: BigIntStats): boolean {
  return a.dev === b.dev && a.ino === b.ino
}

function fateOf(path: string, { fd }: Pick<Handle, 'fd'>): Fate | undefined {
  const own = fd === undefined ? undefined : ifPossible(() => fstatSync(fd, { bigint: true }))
  const statOf = (name: string): BigIntStats | undefined => ifPossible(() => statSync(name, { bigint: true }))
  const [there, isMissing] = [statOf(path), isGone(path)]
  if (!isMissing && !(own && there && !isSame(own, there))) return undefined
  const to = own && ifPossible(() => readlinkSync(`/proc/self/fd/${fd}`))
  const found = to === undefined ? undefined : statOf(to)
  if (own && to !== undefined && found && isSame(own, found)) return { was: 'moved', to }
  return { was: !isMissing ? 'replaced' : own?.nlink === 0n ? 'deleted' : 'moved or deleted' }
}

/** Nothing where a descriptor and its path differ from the start, as their devices do under some Nodes for Windows. */
function openFolder(path: string): number | undefined {
  const fd = ifPossible(() => openSync(path, constants.O_RDONLY | constants.O_DIRECTORY))
  if (fd === undefined || !fateOf(path, { fd })) return fd
  closeSync(fd)
  return undefined
}

/** `path` is a real path. */
export function holdFolder(path: string): HeldFolder {
  const shared = handles.get(path)
  const handle: Handle = shared?.fd !== undefined && !fateOf(path, shared) ? shared : { fd: openFolder(path), users: 0 }
  handles.set(path, handle)
  handle.users += 1
  let isHeld = true
  return {
    fate: () => fateOf(path, handle),
    release() {
      if (!isHeld) return
      isHeld = false
      if (--handle.users > 0) return
      if (handle.fd !== undefined) closeSync(handle.fd)
      handle.fd = undefined
      if (handles.get(path) === handle) handles.delete(path)
    },
  }
}
