// Points a worktree at the user's repository again, after that was renamed. It runs no git, and can be repeated.

import { lstatSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, isAbsolute, join } from 'node:path'
import { renameSync, rmSync } from '../util/busy-files.ts'
import { type Renaming, renamedPath } from '../util/folder-identity.ts'
import { parseJson } from '../util/lines.ts'
import { isWithin, realFolder } from '../util/paths.ts'
import { cloneFolderOf, gitDirectoryOf, ownerCwdFileOf } from './layout.ts'

const MOST_BYTES = 16 * 1024 * 1024

/** Nothing for a link, or behind one: a child may have left it there. */
function textOf(file: string): string | undefined {
  if (realFolder(dirname(file)) !== dirname(file)) return undefined
  const stats = lstatSync(file, { throwIfNoEntry: false })
  return stats?.isFile() && stats.size < MOST_BYTES ? readFileSync(file, 'utf8') : undefined
}

function rewrite(file: string, edit: (text: string) => string): void {
  const text = textOf(file)
  const edited = text && edit(text)
  if (!edited || edited === text) return
  const draft = `${file}.moved`
  rmSync(draft, { force: true })
  writeFileSync(draft, edited, { flag: 'wx', flush: true })
  renameSync(draft, file)
}

function submodulesIn(top: string): string[] {
  const named = [...(textOf(join(top, '.gitmodules')) ?? '').matchAll(/^\s*path\s*=\s*"?(.*?)"?\s*$/gm)]
  const folders = new Set(named.map(([, name = '']) => join(top, name)).filter((each) => !isWithin(each, top)))
  return [...folders].filter((each) => isWithin(top, each)).flatMap((each) => [each, ...submodulesIn(each)])
}

export function relocateWorktree(worktree: string, renaming: Renaming): void {
  const move = (path: string): string => (isAbsolute(path) ? renamedPath(path, renaming) : path)
  const inLines = (text: string): string =>
    text.replace(/^(gitdir: )?(.+)$/gm, (_, label = '', path) => label + move(path))
  // Git's configuration quotes a path as JSON does.
  const inQuotes = (text: string): string =>
    text.replace(/"(?:[^"\\\n]|\\.)*"/g, (quoted) => {
      const value = parseJson(quoted)
      return typeof value === 'string' && move(value) !== value ? JSON.stringify(move(value)) : quoted
    })

  for (const gitDirectory of [gitDirectoryOf(worktree), ...submodulesIn(worktree).map((each) => join(each, '.git'))]) {
    rewrite(join(gitDirectory, 'objects', 'info', 'alternates'), inLines)
    rewrite(join(gitDirectory, 'config'), inQuotes)
  }
  for (const file of [join(worktree, '.git'), ownerCwdFileOf(worktree)]) rewrite(file, inLines)
  const folder = realFolder(cloneFolderOf(worktree))
  if (!folder) return
  for (const name of readdirSync(folder)) if (name.endsWith('.json')) rewrite(join(folder, name), inQuotes)
}
