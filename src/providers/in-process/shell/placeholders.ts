// Placeholders for protected paths that do not exist. Bubblewrap can stop a name from being created only by mounting
// something on it, which needs an entry on the real disk. Ours are empty folders wherever possible, because git neither
// lists nor commits those.

import { existsSync, lstatSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { join, relative, sep } from 'node:path'
import { removeIfKilled } from './cleanup.ts'

/** How many running commands need each placeholder. Removing it would undo its mount in all of them. */
const useCounts = new Map<string, number>()

export function isPlaceholder(path: string): boolean {
  return useCounts.has(path) && attempt(() => isEmpty(path))
}

/**
 * Creates those of `paths` that are missing. All are real paths under `root`. Returns a function that releases them.
 */
export function holdPlaceholders(root: string, paths: string[], isFile: (path: string) => boolean): () => void {
  const held = new Set<string>()
  for (const path of paths) {
    let current = root
    for (const name of relative(root, path).split(sep)) {
      current = join(current, name)
      const make = current === path && isFile(path) ? makeFile : makeFolder
      const isMade = !existsSync(current) && attempt(() => make(current))
      if (held.has(current) || !(isMade || useCounts.has(current))) continue
      held.add(current)
      useCounts.set(current, (useCounts.get(current) ?? 0) + 1)
    }
  }
  const deepestFirst = [...held].reverse()
  const cancelCleanup = removeIfKilled(deepestFirst)
  return () => {
    for (const path of deepestFirst) release(path)
    cancelCleanup()
  }
}

function release(path: string): void {
  const remaining = (useCounts.get(path) ?? 1) - 1
  if (remaining > 0) return void useCounts.set(path, remaining)
  useCounts.delete(path)
  // Keep a placeholder that the user has put something into meanwhile.
  attempt(() => {
    if (lstatSync(path).isDirectory()) rmdirSync(path)
    else if (isEmpty(path)) rmSync(path)
  })
}

function makeFolder(path: string): void {
  mkdirSync(path)
}

function makeFile(path: string): void {
  writeFileSync(path, '', { flag: 'wx' })
}

function isEmpty(path: string): boolean {
  const stats = lstatSync(path)
  return stats.isDirectory() ? readdirSync(path).length === 0 : stats.size === 0
}

/** Returns false if `action` throws. That is safe: where we cannot create an entry, neither can the command. */
function attempt(action: () => boolean | void): boolean {
  try {
    return action() !== false
  } catch {
    return false
  }
}
