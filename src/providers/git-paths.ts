// Finds the paths from which git would run commands, for those cases where a path's name does not show it.

import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join, resolve, sep } from 'node:path'
import { orElse } from '../runtime/util/shortage.ts'

const MAX_CONFIG_BYTES = 1024 * 1024
const PATH_SETTING = /^\s*(hookspath|path)\s*=\s*"?([^"#;\r\n]*[^"#;\s])/gim

/**
 * Git recognises its directory by the contents: a bare repository, or the target of a `.git` file, can have any name.
 */
export function isGitDirectory(has: (name: string) => boolean): boolean {
  return has('HEAD') && (has('commondir') || (has('objects') && has('refs')))
}

/**
 * Whether `path` is in a git directory, or would turn a folder into one. A child could write a config first, and HEAD
 * last.
 */
export function inGitDirectory(path: string, exists: (path: string) => boolean = existsSync): boolean {
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
    const [next = ''] = path.slice(folder.length).split(sep).filter(Boolean)
    const has = (name: string): boolean => next.toLowerCase() === name.toLowerCase() || exists(folder + sep + name)
    if (isGitDirectory(has)) return true
  }
  return false
}

/**
 * The paths that git runs or reads for the repository at `folder`: its hooks, which may be links, and the hook folders
 * and includes that its config names.
 */
export function reachedByGit(folder: string): string[] {
  const [git, hooks, config] = [join(folder, '.git'), join(folder, '.git', 'hooks'), join(folder, '.git', 'config')]
  const text = orElse('', () => {
    const stats = statSync(config)
    return stats.isFile() && stats.size <= MAX_CONFIG_BYTES ? readFileSync(config, 'utf8') : ''
  })
  const named = [...text.matchAll(PATH_SETTING)]
    .filter(([, , value]) => !value?.startsWith('~'))
    .map(([, key, value = '']) => resolve(key?.toLowerCase() === 'path' ? git : folder, value))
  const scripts = orElse([], () => readdirSync(hooks, { withFileTypes: true }))
  const links = scripts.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(hooks, name))
  return [...named, ...(scripts.length > 0 ? [hooks] : []), ...links]
}
