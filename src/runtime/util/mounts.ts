import { readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { ifPossible } from './if-possible.ts'
import { isWithin } from './paths.ts'

function unescaped(field: string): string {
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)))
}

/**
 * A real path as its own file system spells it: the same wherever the folder is mounted, and another after a rename.
 * Only Linux tells.
 */
export function pathOnDisk(path: string): string | undefined {
  let found: { root: string; point: string } | undefined
  for (const line of ifPossible(() => readFileSync('/proc/self/mountinfo', 'utf8'))?.split('\n') ?? []) {
    const [root, point] = line.split(' ').slice(3, 5).map(unescaped)
    // The innermost mount counts, and the last of those at one point.
    if (root && point && isWithin(point, path) && point.length >= (found?.point.length ?? 0)) found = { root, point }
  }
  return found && join(found.root, relative(found.point, path))
}
