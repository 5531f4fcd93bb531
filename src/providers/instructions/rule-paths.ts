// Which files a rule is for, from the header that Claude Code, Cursor or Copilot gives it.

import type { Fields } from '../../runtime/util/front-matter.ts'
import { withSlashes } from '../../runtime/util/path-spellings.ts'
import { isTrue } from './header.ts'

/** Matching takes exponential time in the number of `**`, and a repository is not trusted. */
const MAX_GLOBSTARS = 3
const MAX_PATTERNS = 200
const MAX_PATTERN_CHARS = 300
const EVERY_FILE = /^\*\*(\/\*)?$/

export interface Matcher {
  patterns: string[]
  /** Takes a relative path with `/`. */
  matches: (path: string) => boolean
}

/** `never` is for a rule that its program gives only on request. Throws if the patterns cannot be used. */
export async function scopeOf(fields: Fields, otherwise: 'always' | 'never'): Promise<Matcher | 'always' | 'never'> {
  if (isTrue(fields.get('alwaysapply'))) return 'always'
  const written = [fields.get('paths') ?? fields.get('globs') ?? fields.get('applyto') ?? []].flat()
  const patterns = expanded(written.flatMap((each) => (typeof each === 'string' ? splitList(each) : [])))
  if (patterns.length === 0) return otherwise
  if (patterns.some((pattern) => EVERY_FILE.test(pattern))) return 'always'
  const rules = (await import('ignore')).default({ allowRelativePaths: true }).add(patterns)
  return { patterns, matches: (path) => rules.ignores(path) }
}

/** Headers that are not valid YAML, for an unquoted `*`, arrive as text: with their dashes, brackets and quotes. */
function splitList(text: string): string[] {
  const items = text.replace(/^\s*\[(?=\s*["'*]|[^\]]*\]\s*$)([^]*)\]\s*$/, '$1').match(/(\{[^{}\n]*\}|[^,\n])+/g) ?? []
  return items
    .map((item) => item.trim().replace(/^-\s+|\s#.*/g, ''))
    .map((item) => item.trim().replace(/^["']|["']$/g, ''))
    .map((item) => withSlashes(item).replace(/^\.\//, '/'))
    .filter(Boolean)
}

/** Spells out `{a,b}`, which the patterns of a .gitignore lack. */
function expanded(written: string[]): string[] {
  const patterns = [...written]
  for (let index = 0; index < patterns.length; ) {
    const pattern = patterns[index] ?? ''
    if (patterns.length > MAX_PATTERNS || pattern.length > MAX_PATTERN_CHARS)
      throw new Error(
        `it has over ${MAX_PATTERNS} patterns, or one over ${MAX_PATTERN_CHARS} characters. Simplify them.`,
      )
    const [, before, choices, after] = /^(.*)\{([^{}]*)\}(.*)$/.exec(pattern) ?? []
    if (choices === undefined) index++
    else patterns.splice(index, 1, ...choices.split(',').map((choice) => `${before}${choice.trim()}${after}`))
  }
  if (patterns.some((pattern) => pattern.split('**').length > MAX_GLOBSTARS + 1))
    throw new Error(`one of its patterns has ** more than ${MAX_GLOBSTARS} times. Simplify it.`)
  return patterns
}
