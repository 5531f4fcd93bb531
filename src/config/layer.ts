import type { Node } from 'jsonc-parser'
import type * as z from 'zod'
import { Refusal } from '../runtime/contract/errors.ts'
import { isRecord } from '../runtime/util/is-record.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import type { JsoncDocument } from './jsonc.ts'
import { readMcpServers } from './mcp-servers.ts'
import { alternativesAt, alternativesOf, canonicalKey, canonicalValue, keysOf, takesNull } from './spelling.ts'

/** The settings from one source, such as the file or a variable: validated, in the schema's spelling, without defaults. */
export type Layer = Record<string, unknown>

type Path = readonly PropertyKey[]

const MAX_ISSUES = 5

/** What VS Code and opencode call `mcpServers`. */
const SERVER_KEYS = ['servers', 'mcp']
/** Keys at the top that are for an editor. VS Code's `inputs` come with its `servers`, and an entry that needs one says so. */
const EDITOR_KEYS = ['$schema', 'inputs']

/** The top, or an entry of `workspaces`. */
function isSettings(path: Path): boolean {
  return path.length === 0 || (path.length === 2 && path[0] === 'workspaces')
}

/** `note` is told of what is not used, and of the path to the settings that it is in. */
export function readLayer(
  document: JsoncDocument,
  schema: z.ZodType,
  note?: (text: string, within: Path) => void,
): Layer {
  const offsets = new Map<string, number>()
  const locate = (path: Path): string => {
    const offset = offsets.get(JSON.stringify(path))
    return offset === undefined && path.length > 0 ? locate(path.slice(0, -1)) : document.locate(offset ?? 0)
  }
  const refusal = (node: Node, detail: string): Refusal =>
    new Refusal('BAD_CONFIG', `${document.locate(node.offset)}: ${detail}`)

  function read(node: Node, schemas: z.core.$ZodType[], path: Path): unknown {
    offsets.set(JSON.stringify(path), node.offset)
    if (node.type === 'string') return canonicalValue(String(node.value), schemas)
    if (!node.children) return node.value
    if (path.length > 32) throw refusal(node, 'this is nested too deeply to be a setting. Remove it.')
    if (node.type === 'array') {
      return node.children.map((item, index) => read(item, alternativesAt(index, schemas), [...path, index]))
    }
    const seen = new Map<string, Node>()
    const entries: [string, unknown][] = []
    for (const property of node.children) {
      const [name, value] = property.children ?? []
      const typed = String(name?.value)
      if (!value || (path.length === 0 && EDITOR_KEYS.includes(typed.trim().toLowerCase()))) continue
      const key = canonicalKey(isSettings(path) && SERVER_KEYS.includes(typed) ? 'mcpServers' : typed, schemas)
      const shown = pathText([...path, typed])
      if (key === undefined) {
        throw refusal(property, `unknown key ${shown}. Remove it, or use one of: ${keysOf(schemas).join(', ')}.`)
      }
      // zod would drop it silently.
      if (key === '__proto__') throw refusal(property, `${shown} cannot be a name. Choose another.`)
      const earlier = seen.get(key)
      if (earlier) {
        const first = document.locate(earlier.offset)
        throw refusal(property, `${shown} is given twice (first at ${first}), which is ambiguous. Keep one.`)
      }
      seen.set(key, property)
      const isServers = isSettings(path) && key === 'mcpServers'
      // Where null is a value, an entry of `workspaces` needs it to lift a limit.
      if (value.type === 'null' && !takesNull(key, schemas)) continue
      const given = read(value, isServers ? [] : alternativesAt(key, schemas), [...path, key])
      const noteServer = (server: string, text: string): void =>
        note?.(`${locate([...path, key, server])}: ${text}`, path)
      entries.push([key, isServers && isRecord(given) ? readMcpServers(given, noteServer) : given])
    }
    return Object.fromEntries(entries)
  }

  if (!document.root) return {}
  const layer = read(document.root, alternativesOf(schema), [])
  if (!isRecord(layer)) throw refusal(document.root, 'the settings must be one object. Write them inside { }.')
  validate(schema, layer, locate)
  return layer
}

export function validate<Value>(schema: z.ZodType<Value>, layer: Layer, locate: (path: Path) => string): Value {
  const parsed = schema.safeParse(layer)
  if (parsed.success) return parsed.data
  const { issues } = parsed.error
  const shown = issues.slice(0, MAX_ISSUES).map((issue) => {
    return [locate(issue.path), pathText(issue.path), explain(issue)].filter(Boolean).join(': ')
  })
  if (issues.length > MAX_ISSUES) shown.push(`and ${issues.length - MAX_ISSUES} more`)
  throw new Refusal('BAD_CONFIG', `${shown.join('; ')}. Correct or remove ${issues.length > 1 ? 'them' : 'it'}.`)
}

function explain(issue: z.core.$ZodIssue): string {
  if (issue.code === 'invalid_union' && issue.errors.length > 0) {
    const inner = (each: z.core.$ZodIssue): string => [pathText(each.path), explain(each)].filter(Boolean).join(': ')
    return issue.errors.flatMap((branch) => branch.slice(0, 1).map(inner)).join(', or ')
  }
  if (issue.code === 'invalid_key') return `the name is not valid: ${issue.issues.map(explain).join(', ')}`
  if (issue.code === 'invalid_format' && issue.format === 'url')
    return 'expected a URL that starts with http:// or https://'
  if (issue.code === 'too_small' && issue.origin === 'string' && issue.minimum === 1) return 'it is blank'
  return issue.message.replace(/^Invalid (input|option): /, '')
}

function pathText(path: Path): string {
  return path.map((step) => ellipsize(oneLine(String(step)), 80) || '""').join('.')
}
