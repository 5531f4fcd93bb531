// What `--hook` stands for in each host.

import type { Draft } from '../draft.ts'
import type { FileDraft } from '../file-draft.ts'
import type { ServerCommand } from '../server-entry.ts'

export interface HookTarget {
  serverCommand: ServerCommand
  /** The file with the host's servers. */
  hostDraft: Draft
  /** The file with its hooks, which may be the same. */
  hooksDraft: Draft
  dataDir: string
  /** A hook does not get the entry's variables, so a data directory that is not the default is passed to it. */
  isDataDirMoved: boolean
}

export interface Hook {
  /** Completes "The wake hook …": all that it adds and changes. */
  does: string
  isInstalled: boolean
  /** The files that are wholly ours. */
  files: FileDraft[]
  install(): void
  remove(): void
}

export function wakeArguments({ dataDir, isDataDirMoved }: HookTarget): string[] {
  return ['wake', ...(isDataDirMoved ? [dataDir] : [])]
}
