// What the steps that make one worktree ready have in common.

import { messageOf } from '../contract/errors.ts'
import type { Context } from '../contract/settings.ts'
import type { Git } from '../git/git.ts'
import { isShortage } from '../util/errno.ts'
import { ellipsize, listed, oneLine } from '../util/text.ts'
import type { ReadyRecord } from './record.ts'

/** What children may not read. Both take real paths. */
export interface Hidden {
  covers(path: string): boolean
  /** Whether a folder is hidden or has something hidden in it. */
  touches(folder: string): boolean
}

/** A link in a copy. All are whole paths. */
export interface Link {
  link: string
  target: string
  /** Where the link that it was copied from leads. */
  original: string
}

export interface Job {
  /** The new worktree. A real path, as is `source`. */
  path: string
  source: string
  context: Context
  signal: AbortSignal
  hidden: Hidden
  /** Git in the source. */
  git: Git
  /** The source's untracked files and folders, without what lies in such a folder. Names have `/`, as git's do. */
  untracked: string[]
  /** The worktree's tracked files. */
  tracked: string[]
  /** The source's record, if it is a worktree too. */
  inherited: ReadyRecord | undefined
  record: ReadyRecord
  /** The links that lead out of the dependencies copied so far. */
  links: Link[]
  provided: string[]
  notes: string[]
}

const MAX_LISTED = 5

/** Whether the name is `folder` or lies under it. The top is `.`. */
export function isUnder(folder: string, name: string): boolean {
  return folder === '.' || name === folder || name.startsWith(`${folder}/`)
}

/** Names for a note. A repository or a child chose them, so they are quoted, and kept short and few. */
export function quoted(...names: string[]): string {
  return listed(
    names.map((name) => JSON.stringify(ellipsize(oneLine(name), 160))),
    MAX_LISTED,
  )
}

/** Runs a step. Its failure becomes a note, so that the other steps still run. */
export async function attempt(
  { signal, notes }: Pick<Job, 'signal' | 'notes'>,
  { what, fix }: { what: string; fix: string },
  step: () => Promise<void>,
): Promise<void> {
  try {
    await step()
  } catch (error) {
    // The whole worktree is then made anew.
    if (isShortage(error)) throw error
    notes.push(`The worktree lacks ${what} (${ellipsize(oneLine(messageOf(error)), 300)}). ${fix}`)
  }
  signal.throwIfAborted()
}
