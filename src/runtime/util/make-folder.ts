import { mkdirSync, statSync } from 'node:fs'
import { join, relative, sep } from 'node:path'

/**
 * Makes `path` and the folders on the way from `top`, but never `top`: that one was deleted or renamed on purpose.
 * Returns whether it made any.
 */
export function makeFolderIn(top: string, path: string, mode = 0o700): boolean {
  const isThere = (folder: string): boolean => statSync(folder, { throwIfNoEntry: false })?.isDirectory() ?? false
  if (isThere(path)) return false
  let folder = top
  for (const name of relative(top, path).split(sep)) {
    folder = join(folder, name)
    if (folder === top) statSync(top)
    try {
      mkdirSync(folder, { mode })
    } catch (error) {
      if (!isThere(folder)) throw error
    }
  }
  return true
}
