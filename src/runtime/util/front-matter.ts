// Parses the YAML front matter of an agent file, a skill or a rule, leniently.

import { parseDocument } from 'yaml'
import { normalizeWord } from './spelling.ts'

/** A file that is left out. The message gives the cause and the fix, and none of the file's text. */
export class AgentFileError extends Error {}

/** Keys are normalized: lower case, without `_`, `-` or spaces. */
export type Fields = ReadonlyMap<string, unknown>

/** Misreading one of these could give an agent more than its file allows. */
const LIMIT_KEYS = new Set(
  'tools tool allowedtools disallowedtools denytools excludetools permission permissions permissionmode readonly sandboxmode disable disabled disablemodelinvocation'.split(
    ' ',
  ),
)
export const EFFORT_KEYS =
  'effort effortlevel reasoningeffort modelreasoningeffort thinking thinkinglevel variant'.split(' ')
/** A description may continue over unindented lines. One of these keys, or of `LIMIT_KEYS`, ends it. */
const OTHER_KEYS = new Set([
  ...'name description model color mode kind maxturns maxsteps steps isolation hooks mcpservers skills memory temperature background timeoutmins'.split(
    ' ',
  ),
  ...EFFORT_KEYS,
  // Of rules.
  ...'paths globs applyto alwaysapply'.split(' '),
])

/** Parsing time is quadratic in the number of keys. */
const MAX_HEADER_LINES = 2000
const KEY_LINE = /^(\s*)["']?([A-Za-z][\w -]{0,40}?)["']?\s*:(.*)$/
const FENCE = /^\s*-{3,}\s*$/
const CLOSING_FENCE = /^-{3,}\s*$/

export function fieldsOf(entries: Iterable<[string, unknown]>): Fields {
  const fields = new Map<string, unknown>()
  for (const [typed, value] of entries) {
    const key = normalizeWord(typed)
    if (fields.has(key) && LIMIT_KEYS.has(key)) throw new AgentFileError(`It gives "${typed}" twice. Keep one.`)
    if (!fields.has(key)) fields.set(key, value)
  }
  return fields
}

function parseMapping(yaml: string): [string, unknown][] | undefined {
  const document = parseDocument(yaml, { logLevel: 'silent', merge: true })
  try {
    const value: unknown = document.errors.length === 0 ? document.toJS() : undefined
    return typeof value === 'object' && value !== null && !Array.isArray(value) ? Object.entries(value) : undefined
  } catch {
    // An alias with no anchor, as in `tools: *`.
    return undefined
  }
}

interface RawField {
  key: string
  line: number
  indent: number
  first: string
  rest: string[]
}

function splitFields(lines: readonly string[], firstLine: number): RawField[] {
  const rawFields: RawField[] = []
  for (const [index, text] of lines.entries()) {
    const [, indent = '', key = '', first = ''] = KEY_LINE.exec(text) ?? []
    const open = rawFields.at(-1)
    const isProse = open !== undefined && (open.first !== '' || normalizeWord(open.key) === 'description')
    const isOutermost = indent.length <= (open?.indent ?? Infinity)
    // A limit that was indented by mistake must not vanish into the value above it.
    const starts = LIMIT_KEYS.has(normalizeWord(key))
      ? isOutermost || isProse
      : key !== '' &&
        isOutermost &&
        (OTHER_KEYS.has(normalizeWord(key)) || normalizeWord(open?.key ?? '') !== 'description')
    if (starts) rawFields.push({ key, line: firstLine + index, indent: indent.length, first: first.trim(), rest: [] })
    else open?.rest.push(text.replace(/^\s+/, (space) => ' '.repeat(space.length)))
  }
  return rawFields
}

function parseField({ key, line, first, rest }: RawField): [string, unknown] {
  const [entry, ...others] = parseMapping([`${key}: ${first}`, ...rest].join('\n')) ?? []
  if (entry && others.length === 0) return entry
  const more = rest.filter((text) => text.trim() !== '' && !text.trimStart().startsWith('#'))
  if (!LIMIT_KEYS.has(normalizeWord(key))) return [key, [first, ...more].join('\n').replace(/^[|>][-+]?\n/, '')]
  if (more.length === 0) return [key, first.replace(/\s#.*/, '')]
  if (first === '' && more.every((text) => /^\s*-/.test(text)))
    return [key, more.map((text) => text.replace(/^\s*-|\s#.*/g, ''))]
  throw new AgentFileError(
    `"${key}" at line ${line} cannot be read, so its limits are unknown. Write it as valid YAML.`,
  )
}

/** Falls back to one field at a time: many files that work in their own program are not valid YAML, usually for a colon. */
export function readMarkdown(text: string): { fields: Fields; body: string } {
  const lines = text.split(/\r\n|\r|\n/)
  const open = lines.findIndex((line) => line.trim() !== '')
  if (!FENCE.test(lines[open] ?? ''))
    throw new AgentFileError('It has no header. Begin it with name and description between two --- lines.')
  const closeAfter = (index: number): number =>
    lines.findIndex((line, each) => each > index && CLOSING_FENCE.test(line))
  const close = closeAfter(open)
  if (close === -1)
    throw new AgentFileError(`The header that opens at line ${open + 1} is never closed. End it with a --- line.`)

  const header = lines.slice(open + 1, close)
  if (header.length > MAX_HEADER_LINES)
    throw new AgentFileError(`Its header is over ${MAX_HEADER_LINES} lines. Move the prose below it.`)
  const fields = fieldsOf(parseMapping(header.join('\n')) ?? splitFields(header, open + 2).map(parseField))
  const beyond = lines.slice(close + 1, Math.max(close, closeAfter(close)))
  // A stray --- must not cut a limit off the header. The match is case-sensitive, since prose may begin with "Tools:".
  const stray = ['tools', 'disallowedTools', 'permission', 'permissionMode', 'readonly'].find(
    (key) => !fields.has(normalizeWord(key)) && beyond.some((line) => line.startsWith(`${key}:`)),
  )
  if (stray && !beyond.some((line) => line.startsWith('```')))
    throw new AgentFileError(`The --- at line ${close + 1} ends the header before its "${stray}". Remove that line.`)
  return { fields, body: lines.slice(close + 1).join('\n') }
}
