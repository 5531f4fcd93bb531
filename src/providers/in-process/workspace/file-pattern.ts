// Turns a model's pattern for file names into a folder to search and flags for ripgrep.

import { statSync } from 'node:fs'
import { isAbsolute, join } from 'node:path'
import * as z from 'zod'
import { withDriveLetter, withoutLongPrefix, withSlashes } from '../../../runtime/util/path-spellings.ts'
import { isWithin } from '../../../runtime/util/paths.ts'
import { orElse } from '../../../runtime/util/shortage.ts'
import { under } from '../../real-path.ts'
import { argumentText, type ToolContext } from './define.ts'
import { locate } from './locate.ts'
import { spellingsOf } from './look-alikes.ts'
import { ripgrep } from './ripgrep.ts'

export interface FilePattern {
  /** A real path that the policy allows. It need not exist. */
  folder: string
  /** The pattern within that folder. */
  rest: string
  notes: string[]
}

/** Models send an empty path or pattern for one that they mean to leave out. */
export const optionalText = z
  .string()
  .refine((text) => text === '' || argumentText.safeParse(text).success, 'use at most 4,096 characters and no NUL')
  .optional()

/** An escape, a pair of brackets, or one character with its accents. */
const TOKEN = /\\.|\[\[[^[\]/]+\]\]|\[[!^]?\]?[^\]/]*\]|\P{M}\p{M}*/gsu

/** `root` is the real folder that a relative pattern starts in. Default: the child's directory. */
export function parsePattern(call: ToolContext, written: string, root?: string): FilePattern {
  const pattern = withDriveLetter(withSlashes(withoutLongPrefix(written)))
  const isRooted = root !== undefined && !isAbsolute(pattern) && !pattern.startsWith('~/')
  const from = (base: string): string => (isRooted ? under(root, base) : base)
  let { base, rest } = split(pattern, (folder) => isFolder(call, from(folder)))
  // Models often repeat the folder: src/*.ts in src.
  const isRepeated =
    isRooted && !isFolder(call, from(base)) && isFolder(call, base) && isWithin(root, call.policy.read(base).path)
  if (isRepeated) ({ base, rest } = split(pattern, (folder) => isFolder(call, folder)))
  const { path, notes } = locate(call, 'read', isRepeated ? base : from(base))
  return { folder: path, rest, notes }
}

export function isFolder(call: ToolContext, asked: string): boolean {
  return orElse(false, () => {
    const { path, why } = call.policy.read(asked)
    return why === undefined && statSync(path).isDirectory()
  })
}

/** Splits off the literal leading folder, which the policy can check. One that exists is literal, whatever its name. */
function split(pattern: string, exists: (folder: string) => boolean): { base: string; rest: string } {
  if (pattern === '.') return { base: '.', rest: '**' }
  if (!pattern.includes('/')) return { base: '.', rest: `**/${pattern}` }
  const plainEnd = pattern.lastIndexOf('/', /[*?[{\\]|$/.exec(pattern)?.index) + 1
  const ends = [...pattern.matchAll(/\//g)].map(({ index }) => index + 1)
  const end = ends.findLast((each) => each > plainEnd && exists(pattern.slice(0, each))) ?? plainEnd
  return { base: pattern.slice(0, end) || '.', rest: pattern.slice(end) || '**' }
}

/** With `isLoose`, letter case and look-alike characters make no difference. */
export function flagsFor(rest: string, { isLoose = false } = {}): string[] {
  // Pass no glob for a pattern that matches everything: in ripgrep a glob overrides .gitignore for whatever it matches.
  if (/^\*\*(\/\*\*)?(\/\*)?$/.test(rest)) return []
  const depth = rest.includes('**') ? [] : [`--max-depth=${rest.split('/').length}`]
  // Not --iglob, which would override the exclusion of hidden folders.
  if (isLoose) return ['--glob-case-insensitive', `--glob=/${globOf(rest, loosely)}`, ...depth]
  return [`--glob=/${globOf(rest)}`, ...depth]
}

/** Brackets match themselves too, since web frameworks name files and folders like `[slug]`. */
export function globOf(pattern: string, spell = (character: string): string => character): string {
  return pattern.replace(TOKEN, (token) => {
    if (!/^\[.*\]$/s.test(token)) return token.startsWith('\\') ? token : spell(token)
    const literal = token.replace(/[\\*?[\]{},]/g, '\\$&')
    // Ripgrep refuses a range that runs backwards, as in [user-id].
    const isClass = [...token.slice(1, -1).matchAll(/(.)-(.)/gsu)].every(([, low = '', high = '']) => low <= high)
    return isClass ? `{${token},${literal}}` : literal
  })
}

function loosely(character: string): string {
  // Ripgrep ignores the case of ASCII letters only.
  const cases = /^\p{ASCII}$/u.test(character) ? [character] : [character.toLowerCase(), character.toUpperCase()]
  const all = [...new Set([character, ...cases].flatMap(spellingsOf))]
  return all.length > 1 ? `{${all.join(',')}}` : character
}

/** Yields the real paths of the files that the child may read. */
export async function* filesIn(folder: string, flags: string[], call: ToolContext): AsyncGenerator<string> {
  for await (const found of ripgrep({ folder, flags: ['--files', ...flags], separator: '\0' }, call)) {
    const path = join(folder, found)
    if (call.policy.read(path).why === undefined) yield path
  }
}
