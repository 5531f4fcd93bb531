import { join } from 'node:path'
import spawn from 'cross-spawn'
import { sdkInstall } from '../../providers/claude-code/install.ts'
import { BACKUPS_FOLDER } from '../../runtime/contract/config-files.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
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
    backup?: string
  }[]
  notes: string[]
}

function installSdk(dataDir: string, { env }: SetupTarget): void {
  const { command, args, line } = sdkInstall(dataDir)
  // Its output goes to stderr, since stdout may be JSON.
  const { status, error } = spawn.sync(command, args, { env, stdio: ['ignore', 2, 2] })
  if (status === 0) return
  throw new Refusal(
    'UNAVAILABLE',
    `The host is set up, but npm could not install the Claude Agent SDK${error ? ` (${error.message})` : ''}. Mend that, and run: ${line}`,
  )
}

export function runSetup(target: SetupTarget, choices: Choices, write: boolean): SetupResult {
  const { drafts, dataDir, notes } = draftChanges(target, choices)
  const changed = drafts.filter((draft) => draft.isChanged)
  if (write) for (const draft of changed) draft.checkWritable()
  const files = drafts.map((draft): SetupResult['files'][number] => {
    const file = { path: draft.file, entry: draft.preview }
    if (!draft.isChanged) return { ...file, status: 'unchanged' }
    // A backup may hold keys, and in the data directory no sandboxed child can read it.
    return write
      ? { ...file, status: 'written', backup: draft.save(join(dataDir, BACKUPS_FOLDER)) }
      : { ...file, status: 'pending' }
  })
  if (choices.installSdk) {
    if (write) installSdk(dataDir, target)
    notes.push(write ? 'The Claude Agent SDK is installed.' : `--write also runs: ${sdkInstall(dataDir).line}`)
  }
  if (changed.length > 0)
    notes.push(write ? target.host.next : 'Nothing was changed. --write merges this in, after a backup.')
  return { host: target.host.name, files, notes }
}
