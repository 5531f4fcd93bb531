import { type Dirent, readdirSync, readlinkSync } from 'node:fs'
import { basename } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { errnoOf } from '../../../runtime/contract/errors.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { isGitDirectory, orElse } from '../../git-paths.ts'
import { protectedNameIn } from '../../policy.ts'
import { isPlaceholder } from './placeholders.ts'

/** What lies under a child's directory, by name alone. */
export interface Survey {
  files: Set<string>
  /** What no command may write. The value tells a changed entry from the one that was there: a link cannot be mounted on. */
  guarded: Map<string, string>
}

export const ENTRY = 'entry'
export const GIT_DIRECTORY = 'git directory'

const SLICE_MS = 5
/** Spares most names the costly test: a protected one is hidden, is JSON, lies in a hidden folder or is oddly spelled. */
const MAY_BE_PROTECTED = /^\.|\.json|[^ -~]/i

/** Leaves out `skipped` and node_modules, where packages bring such names along and must be free to go again. */
export async function survey(root: string, skipped: readonly string[], signal?: AbortSignal): Promise<Survey> {
  const found: Survey = { files: new Set(), guarded: new Map() }
  const folders = [root]
  const skippedHere = skipped.filter((path) => isWithin(root, path))
  let pause = performance.now() + SLICE_MS
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    signal?.throwIfAborted()
    try {
      const entries = readdirSync(folder, { withFileTypes: true })
      if (isGitDirectory((wanted) => entries.some(({ name }) => name === wanted))) {
        found.guarded.set(folder, GIT_DIRECTORY)
      } else {
        for (const entry of entries) visit(folder, entry)
      }
    } catch (error) {
      // Anything could be in a folder that cannot be listed, or whose name is not UTF-8.
      const isGone = ['ENOENT', 'ENOTDIR'].includes(errnoOf(error) ?? '') && !folder.includes('\ufffd')
      if (!isGone) found.guarded.set(folder, 'closed')
    }
    if (performance.now() < pause) continue
    await setImmediate()
    pause = performance.now() + SLICE_MS
  }
  return found

  function visit(folder: string, entry: Dirent): void {
    const path = `${folder}/${entry.name}`
    if (skippedHere.includes(path) || isPlaceholder(path)) return
    const parent = basename(folder)
    const isSuspect = MAY_BE_PROTECTED.test(entry.name) || parent.startsWith('.')
    if (isSuspect && protectedNameIn(`${parent}/${entry.name}`)) {
      found.guarded.set(path, entry.isSymbolicLink() ? `link to ${orElse('', () => readlinkSync(path))}` : ENTRY)
    } else if (!entry.isDirectory()) found.files.add(path)
    else if (entry.name !== 'node_modules') folders.push(path)
  }
}
