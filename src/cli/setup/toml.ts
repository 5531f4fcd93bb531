// Edits TOML in place. The library can only rewrite a whole file, which would drop the user's comments.

import { parse, stringify, TomlError } from 'smol-toml'
import { Refusal } from '../../runtime/contract/errors.ts'
import { isRecord } from '../../runtime/util/is-record.ts'
import { type Change, type Format, nestUnder, type ValuePath, valueAt } from './value-paths.ts'

/** Strings, comments, brackets, equals signs and line ends: enough to split valid TOML into statements. */
const TOKEN = /"""(?:\\[^]|[^\\])*?"{3,5}|'''[^]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*|[[\]{}=]|\r?\n|$/g

/** A table's header, or a key with its value. */
interface Statement {
  table: ValuePath
  /** The full path from the root. Absent for a header. */
  key?: ValuePath
  start: number
  valueStart: number
  /** Before the comment on its last line. */
  valueEnd: number
  end: number
  /** The comments inside a value of several lines. */
  comments: string[]
}

/** Uses the parser, since a key may be bare, quoted or dotted. */
function pathOf(statement: string): ValuePath {
  const walk = (value: unknown): ValuePath => {
    if (Array.isArray(value)) return [0]
    const [entry] = isRecord(value) ? Object.entries(value) : []
    return entry ? [entry[0], ...walk(entry[1])] : []
  }
  return walk(parse(statement))
}

function statementsOf(text: string): Statement[] {
  const statements: Statement[] = []
  let table: ValuePath = []
  let depth = 0
  let open: { start: number; equals?: number; commentStart?: number; comments: string[] } = { start: 0, comments: [] }
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token === '[' || token === '{') depth++
    else if (token === ']' || token === '}') depth--
    else if (token === '=') open.equals ??= index
    else if (token.startsWith('#') && depth > 0) open.comments.push(token)
    else if (token.startsWith('#')) open.commentStart = index
    else if (token.trim() === '' && depth === 0) {
      const { start, equals, commentStart = index, comments } = open
      const code = text.slice(start, commentStart).trimEnd()
      if (code !== '' && equals === undefined) table = pathOf(code)
      const key = equals === undefined ? undefined : [...table, ...pathOf(`${text.slice(start, equals)}=0`)]
      const valueStart = (equals ?? start) + 1
      if (code !== '')
        statements.push({ table, key, start, valueStart, valueEnd: start + code.length, end: index, comments })
      open = { start: index + token.length, comments: [] }
    }
  }
  return statements
}

function dotted(path: ValuePath): string {
  return path.map((key) => (/^[\w-]+$/.test(String(key)) ? key : JSON.stringify(key))).join('.')
}

function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(', ')}]`
  if (!isRecord(value) || value instanceof Date) return stringify({ v: value }).slice('v = '.length).trimEnd()
  const pairs = Object.entries(value).map(([key, inner]) => `${dotted([key])} = ${inline(inner)}`)
  return `{ ${pairs.join(', ')} }`
}

function startsWith(path: ValuePath, prefix: ValuePath): boolean {
  return prefix.every((key, index) => key === path[index])
}

function show(value: Record<string, unknown>): string {
  return stringify(value).trim()
}

function edit(text: string, { path, value }: Change, after: unknown, eol: string): string {
  const statements = statementsOf(text)
  const assignment = statements.find(({ key }) => key && startsWith(path, key))
  if (assignment?.key) {
    const { key, start, valueStart, valueEnd, end, comments } = assignment
    const now = valueAt(after, key)
    const line = now === undefined ? '' : `${text.slice(start, valueStart)} ${inline(now)}`
    const rest = line === '' && valueEnd === end ? text.slice(end).replace(/^\r?\n/, '') : text.slice(valueEnd)
    return text.slice(0, start) + comments.map((comment) => comment + eol).join('') + line + rest
  }
  if (value === undefined) {
    // A table: its header, if it has one, and its keys.
    const inside = statements.filter(({ table, key = table }) => startsWith(key, path))
    return inside.reduceRight(
      (rest, { start, end }) => rest.slice(0, start) + rest.slice(end).replace(/^\r?\n/, ''),
      text,
    )
  }
  const last = statements
    .filter(({ table }) => startsWith(path, table))
    .sort((a, b) => a.table.length - b.table.length)
    .at(-1)
  const whole = nestUnder(path, value)
  // A server gets a table of its own, and anything smaller a line in the table that it belongs to.
  if (last && path.length > 2) {
    const line = `${dotted(path.slice(last.table.length))} = ${inline(value)}`
    return text.slice(0, last.end) + eol + line + text.slice(last.end)
  }
  const gap = text === '' ? '' : text.endsWith('\n') ? eol : eol + eol
  return text + gap + `${show(isRecord(whole) ? whole : {})}\n`.replaceAll('\n', eol)
}

export const toml: Format = {
  parse(text, file) {
    try {
      return structuredClone(parse(text, { integersAsBigInt: 'asNeeded' }))
    } catch (error) {
      if (!(error instanceof TomlError)) throw error
      // The lines after the first quote the file.
      const [reason] = error.message.split('\n')
      throw new Refusal('BAD_CONFIG', `${file}, line ${error.line}, column ${error.column}: ${reason}. Correct it.`)
    }
  },
  edit,
  show,
}
