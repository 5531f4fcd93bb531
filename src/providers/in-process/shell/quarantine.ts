// Renames the protected entries, such as `.git` or `.claude`, that a command created. A mount can protect a known path,
// but cannot stop a name from being created in any folder, so that is undone after the command.

import { randomBytes } from 'node:crypto'
import { lstatSync } from 'node:fs'
import { chmod, stat } from 'node:fs/promises'
import { basename, dirname, join, sep } from 'node:path'
import { rename } from '../../../runtime/util/busy-files.ts'
import { orElse, patiently } from '../../../runtime/util/shortage.ts'
import { pinned } from '../workspace/pinned.ts'
import { removeIfBlank } from './placeholders.ts'
import { type DirectoryScan, scanDirectory } from './scan.ts'
import { isUnderAny, type Writes } from './writes.ts'

/**
 * A rename can produce a new protected entry, as when a renamed `.git` becomes a bare repository. So the scan repeats.
 */
const MAX_ROUNDS = 5

export interface Quarantine {
  after: DirectoryScan
  /** The protected paths that the command created, each with its new path. */
  renamed: Map<string, string>
  /** Protected paths that appeared during the command and were not renamed. */
  remaining: string[]
}

/** What distinguishes the entries that the command created from those that others did. */
interface Evidence {
  writes: Writes
  /** The paths that the sandbox mounted read-only, each with its `identityOf` at that time. */
  mounted: Map<string, string | undefined>
}

/** Identifies the entry itself. A mount follows the entry, so another one under the same name is not protected. */
export function identityOf(path: string): string | undefined {
  const stats = orElse(undefined, () => lstatSync(path, { throwIfNoEntry: false }))
  return stats && `${stats.ino} ${stats.birthtimeMs}`
}

/**
 * Renames rather than deletes, so that nothing is lost. Renames only what `evidence` attributes to the command, since
 * the user and other children work in the same folder. Without `evidence` it only reports. `latest` is the newest
 * scan of `root`.
 */
export async function quarantineNewEntries(
  root: string,
  hidden: string[],
  before: DirectoryScan,
  evidence?: Evidence,
  latest = before,
): Promise<Quarantine> {
  const renamed = new Map<string, string>()
  const isByCommand = (path: string): boolean => {
    // The mount held, so even if the command tried to write there, someone else filled this placeholder.
    if (!evidence || evidence.mounted.get(path) === (identityOf(path) ?? 'gone')) return false
    return isUnderAny(new Set(renamed.values()), path) || mayHaveMade(evidence.writes, path)
  }
  let after = latest
  for (let round = 1; ; round++) {
    const last = after
    after = await patiently(() => scanDirectory(root, hidden, undefined, last))
    const appeared = [...after.protectedEntries].filter(([path, kind]) => before.protectedEntries.get(path) !== kind)
    const remaining: string[] = []
    const renamedBefore = renamed.size
    for (const [found, kind] of appeared) {
      const path = kind === 'git-directory' ? join(found, 'HEAD') : found
      if (round === MAX_ROUNDS || !isByCommand(found)) {
        remaining.push(path)
        continue
      }
      const name = `denied-${randomBytes(3).toString('hex')}-${basename(path)}`
      const move = async (entry: string): Promise<void> => {
        // A command that copies the workspace copies dozens of placeholders too. Those are simply removed.
        if (kind === 'entry' && !before.protectedEntries.has(path) && removeIfBlank(entry)) return
        await forceRename(entry, name)
        renamed.set(path, join(dirname(path), name))
      }
      await patiently(() => pinned(path, { create: false }, move)).catch(() => remaining.push(path))
    }
    if (renamed.size === renamedBefore) return { after, renamed, remaining }
  }
}

/** The command may have taken away our right to write to the folder. */
async function forceRename(path: string, name: string): Promise<void> {
  const folder = dirname(path)
  const { mode } = await stat(folder)
  if ((mode & 0o300) !== 0o300) await chmod(folder, mode | 0o300)
  await rename(path, join(folder, name))
}

/** Whether the command wrote at or below `path`, or moved a folder above it into place. */
function mayHaveMade({ paths, createdFolders, moved, isIncomplete }: Writes, path: string): boolean {
  const isAtOrBelow = (each: string): boolean => each === path || each.startsWith(path + sep)
  return isIncomplete || isUnderAny(moved, path) || [...paths, ...createdFolders].some(isAtOrBelow)
}
