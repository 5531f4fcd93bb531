import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { isWithin } from '../runtime/util/paths.ts'

const MAX_CONFIG_BYTES = 1024 * 1024
const POINTER = /^\s*(hookspath|path)\s*=\s*"?([^"#;\r\n]*[^"#;\s])/gim

/** A bare repository, or the one that a `.git` file points to, can have any name. Git knows it by what it has. */
export function isGitDirectory(has: (name: string) => boolean): boolean {
  return has('HEAD') && (has('commondir') || (has('objects') && has('refs')))
}

/** Also if it is `path` that would complete one, around a config that was written first. */
export function inGitDirectory(path: string): boolean {
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
    const has = (name: string): boolean =>
      existsSync(join(folder, name)) || isWithin(join(folder, name).toLowerCase(), path.toLowerCase())
    if (isGitDirectory(has)) return true
  }
  return false
}

/** The hooks of the repository at `folder`, which may be links, and what its config names as hooks or includes. */
export function reachedByGit(folder: string): string[] {
  const [git, hooks, config] = [join(folder, '.git'), join(folder, '.git', 'hooks'), join(folder, '.git', 'config')]
  const text = orElse('', () => {
    const stats = statSync(config)
    return stats.isFile() && stats.size <= MAX_CONFIG_BYTES ? readFileSync(config, 'utf8') : ''
  })
  const named = [...text.matchAll(POINTER)]
    .filter(([, , value]) => !value?.startsWith('~'))
    .map(([, key, value = '']) => resolve(key?.toLowerCase() === 'path' ? git : folder, value))
  const scripts = orElse([], () => readdirSync(hooks, { withFileTypes: true }))
  const links = scripts.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(hooks, name))
  return [...named, ...(scripts.length > 0 ? [hooks] : []), ...links]
}

/** What we cannot read, git cannot either. */
export function orElse<Value>(fallback: Value, read: () => Value): Value {
  try {
    return read()
  } catch {
    return fallback
  }
}
