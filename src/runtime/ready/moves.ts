// Turns paths that lead to the parent's folders into the worktree's own: in links, in variables and in text.

import { basename, dirname, join, relative, resolve, sep } from 'node:path'
import { pathToFileURL } from 'node:url'
import { isWithin } from '../util/paths.ts'
import { realPathIfAny } from './files.ts'
import type { ReadyRecord } from './record.ts'

export type Moves = ReadyRecord['moves']

/** Where the innermost move takes `path`, if any does. */
export function moved(moves: Moves, path: string): string | undefined {
  const [move] = moves.filter(({ from }) => isWithin(from, path)).sort((a, b) => b.from.length - a.from.length)
  return move && join(move.to, relative(move.from, path))
}

/** The same for a path that may get there through a link, as /tmp does on macOS. Links further in are not followed. */
export function movedThroughLinks(moves: Moves, path: string): string | undefined {
  const direct = moved(moves, resolve(path))
  if (direct !== undefined || dirname(path) === path) return direct
  const parent = movedThroughLinks(moves, dirname(path))
  return parent === undefined ? moved(moves, realPathIfAny(path) ?? path) : join(parent, basename(path))
}

/** How programs write a path: as it is, in a string of JSON or Python, as a URL, and for a shell on Windows. */
const SPELLINGS: ((path: string) => string)[] = [
  (path) => path,
  (path) => JSON.stringify(path).slice(1, -1),
  (path) => pathToFileURL(path).href,
  (path) => path.split(sep).join('/'),
  (path) => path.replace(/^(\w):/, (_, drive: string) => `/${drive.toLowerCase()}`).replaceAll(sep, '/'),
  (path) => path.replace(/^(\w):/, (_, drive: string) => `/mnt/${drive.toLowerCase()}`).replaceAll(sep, '/'),
]

/** Returns a function that moves every path in a text. It makes one pass, since a worktree may lie in its source. */
export function textMover(moves: Moves): (text: string) => string {
  const replacements = new Map(
    SPELLINGS.toReversed().flatMap((spell) => moves.map(({ from, to }) => [spell(from), spell(to)])),
  )
  const choices = [...replacements.keys()]
    .sort((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'))
  const pattern = new RegExp(`(?<![\\w./-])(?:${choices.join('|')})(?=[\\\\/"':;)\\r\\n]| ["']|$)`, 'g')
  return (text) => text.replace(pattern, (found) => replacements.get(found) ?? found)
}
