import { join } from 'node:path'
import { BACKUPS_FOLDER } from '../../runtime/contract/config-files.ts'
import { refuseRootAt, refuseRootOn } from '../../runtime/contract/data-owner.ts'
import { settleSdk } from './claude-sdk.ts'
import type { SetupTarget } from './current-config.ts'
import { type Choices, draftChanges } from './draft-changes.ts'

export interface SetupResult {
  host: string
  files: {
    path: string
    /** `pending` needs `--write`. */
    status: 'written' | 'unchanged' | 'pending'
    /** Our part, in the file's format. */
    entry: string
    /** The whole file is ours, and goes. */
    removed?: true
    backup?: string
  }[]
  notes: string[]
}

export function runSetup(target: SetupTarget, choices: Choices, write: boolean): SetupResult {
  const { drafts, context, notes } = draftChanges(target, choices)
  const changed = drafts.filter((draft) => draft.isChanged)
  if (write) {
    for (const { file } of changed) refuseRootAt(file, target.env)
    refuseRootOn(context.dataDir, target.env)
    for (const draft of changed) draft.checkWritable()
  }
  const files = drafts.map((draft): SetupResult['files'][number] => {
    const file = { path: draft.file, entry: draft.preview, ...(draft.isRemoved && { removed: true as const }) }
    if (!draft.isChanged) return { ...file, status: 'unchanged' }
    // A backup may hold keys, and in the data directory no sandboxed child can read it.
    return write
      ? { ...file, status: 'written', backup: draft.save(join(context.dataDir, BACKUPS_FOLDER)) }
      : { ...file, status: 'pending' }
  })
  notes.push(...settleSdk(target, context, choices.installSdk, write))
  if (changed.length > 0)
    notes.push(write ? target.host.next : 'Nothing was changed. --write merges this in, after a backup.')
  return { host: target.host.name, files, notes }
}
