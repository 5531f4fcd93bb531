// Turns `mcpServers` entries, as other programs write them, into ours. Doing so here keeps a plain entry plain, so that
// a runtime of an older release understands it.

import { describeIssues } from '../runtime/contract/errors.ts'
import { type McpServerSettings, mcpServer } from '../runtime/contract/mcp-server-settings.ts'
import { isRecord } from '../runtime/util/is-record.ts'
import { normalizeWord } from '../runtime/util/spelling.ts'
import { ellipsize, listed, oneLine } from '../runtime/util/text.ts'
import { alternativesAt, canonicalKey, canonicalValue } from './spelling.ts'

type Entry = Record<string, unknown>
/** Gives our keys for one of theirs, or nothing if it is not used. */
type Translate = (value: unknown, entry: Entry) => Entry | undefined

/** Cline counts seconds, up to this many. Gemini CLI and Copilot count milliseconds. */
const MOST_TIMEOUT_SECONDS = 3600

const TYPES = new Map([
  ['local', 'stdio'],
  ['streamablehttp', 'http'],
  ['streamable', 'http'],
])

const rename =
  (ours: keyof McpServerSettings): Translate =>
  (value) => ({ [ours]: value })

function transportOf(value: unknown): Entry {
  const word = typeof value === 'string' ? normalizeWord(value) : ''
  return word === 'remote' ? {} : { type: TYPES.get(word) ?? value }
}

function mapValues(values: unknown, change: (value: unknown) => unknown): unknown {
  if (!isRecord(values)) return values
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value)]))
}

/** Also rewrites opencode's `{env:NAME}`. */
function asText(value: unknown): unknown {
  if (typeof value === 'number' || typeof value === 'boolean') return String(value)
  return typeof value === 'string' ? value.replace(/(?<!\$)\{env:(\w+)\}/g, '$${$1}') : value
}

/** Also rewrites Gemini CLI's `$NAME`. A password may look like one, so it stays as it is where no such variable is set. */
function asVariables(values: unknown): unknown {
  return mapValues(values, (value) => {
    const text = asText(value)
    return typeof text === 'string' ? text.replace(/^(Bearer )?\$([A-Z_][A-Z\d_]*)$/, '$1$${$2:-$$$2}') : text
  })
}

const reference = (name: unknown): unknown => (typeof name === 'string' ? `\${${name}}` : name)

const includeTools: Translate = (value) => ([value].flat().includes('*') ? {} : { includeTools: value })
const excludeTools: Translate = (value) => (isEmpty(value) ? {} : { excludeTools: value })

/** By normalized key. */
const SPELLINGS: Record<string, Translate> = {
  type: transportOf,
  transport: transportOf,
  transporttype: transportOf,
  command(value) {
    if (!Array.isArray(value)) return { command: asText(value) }
    const [command, ...args] = value.map(asText)
    return { command, args }
  },
  args: (value) => ({ args: Array.isArray(value) ? value.map(asText) : value }),
  env: (value) => ({ env: asVariables(value) }),
  environment: (value) => ({ env: asVariables(value) }),
  envvars: (value) =>
    Array.isArray(value) ? { env: Object.fromEntries(value.map((name) => [name, `\${${name}:-}`])) } : undefined,
  workingdirectory: rename('cwd'),
  url: (value) => ({ url: asText(value) }),
  serverurl: rename('url'),
  baseurl: rename('url'),
  httpurl: (url) => ({ url, type: 'http' }),
  headers: (value) => ({ headers: asVariables(value) }),
  httpheaders: rename('headers'),
  envhttpheaders: (value) => ({ headers: mapValues(value, reference) }),
  bearertokenenvvar: (name) => ({ headers: { Authorization: `Bearer \${${String(name)}}` } }),
  enabled: (value) => ({ disabled: String(value).toLowerCase() !== 'true' }),
  includetools: includeTools,
  enabledtools: includeTools,
  allowedtools: includeTools,
  tools: includeTools,
  excludetools: excludeTools,
  disabledtools: excludeTools,
  tooltimeoutsec: rename('timeoutSeconds'),
  timeout(value, { command, type }) {
    const amount = Number(value)
    // opencode's limits how long a server may take to list its tools.
    if (!(amount > 0) || Array.isArray(command) || type === 'remote') return undefined
    return { timeoutSeconds: amount > MOST_TIMEOUT_SECONDS ? amount / 1000 : amount }
  },
}

function isEmpty(value: unknown): boolean {
  return value === '' || (typeof value === 'object' && value !== null && Object.keys(value).length === 0)
}

/** Without such a key the server would have more rights than its entry gives. */
function mayNarrow(key: string, value: unknown): boolean {
  return /tools?$|^sandbox/.test(normalizeWord(key)) && value !== false && !isEmpty(value)
}

function translate(typed: string, value: unknown, entry: Entry): Entry | undefined {
  const word = normalizeWord(typed)
  if (Object.hasOwn(SPELLINGS, word)) return SPELLINGS[word]?.(value, entry)
  const key = canonicalKey(typed, [mcpServer])
  return key === undefined ? undefined : { [key]: value }
}

/** Our entry and the keys that are not used, or else why the server cannot be used. */
function readEntry(given: unknown): { entry: McpServerSettings; unused: string[] } | string {
  if (!isRecord(given)) return 'it is not an object'
  const { transport, ...beside } = given
  const flat = isRecord(transport) ? { ...beside, ...transport } : given
  const entry: Entry = {}
  const unused: string[] = []
  let problem: string | undefined
  for (const [typed, value] of Object.entries(flat)) {
    const ours = translate(typed, value, flat)
    if (!ours && mayNarrow(typed, value)) problem ??= `its "${typed}" may be a limit, which would not hold here`
    if (!ours) unused.push(typed)
    for (const [key, raw] of Object.entries(ours ?? {})) {
      const meant = typeof raw === 'string' ? canonicalValue(raw, alternativesAt(key, [mcpServer])) : raw
      const earlier = entry[key]
      // Hosts write blank fields for the kind of server that it is not. An empty list of tools means none.
      if (isEmpty(meant) && key !== 'includeTools') continue
      if (isRecord(earlier) && isRecord(meant)) entry[key] = { ...earlier, ...meant }
      else if (earlier === undefined || earlier === meant) entry[key] = meant
      else if (key === 'disabled') entry[key] = true
      else problem ??= `it gives "${key}" twice, once as "${typed}"`
    }
  }
  if (entry.disabled === true) return { entry: { disabled: true }, unused: [] }
  const misplaced = entry.command === undefined ? ['args', 'env', 'envFile', 'cwd'] : ['headers']
  const kept = Object.entries(entry).filter(([key]) => !misplaced.includes(key))
  unused.push(...misplaced.filter((key) => key in entry))
  const parsed = mcpServer.safeParse(Object.fromEntries(kept))
  return problem ?? (parsed.success ? { entry: parsed.data, unused } : describeIssues(parsed.error))
}

/** A whole file may have been pasted as the block, and VS Code's settings nest theirs under `mcp`. */
function unwrapped(given: Entry): Entry {
  const { mcpServers, servers, inputs: _, ...others } = given
  const [inner, second] = [mcpServers, servers].filter((each) => each !== undefined)
  const isBlock = isRecord(inner) && !isEmpty(inner) && Object.values(inner).every(isRecord)
  return isBlock && second === undefined && isEmpty(others) && !('transport' in inner) ? inner : given
}

/** An entry that cannot be read costs that server alone. `note` is told of it, and of the keys that are not used. */
export function readMcpServers(
  given: Entry,
  note: (server: string, text: string) => void,
): Record<string, McpServerSettings> {
  const short = (text: string, chars = 40): string => ellipsize(oneLine(text), chars)
  const entries = Object.entries(unwrapped(given)).flatMap(([name, each]) => {
    const read = readEntry(each)
    const shown = `mcpServers.${short(name)}`
    if (typeof read === 'string') {
      note(name, `${shown} is left out: ${short(read, 300)}. Correct or remove it.`)
      return []
    }
    const unused = read.unused.map((key) => short(key))
    if (unused.length > 0) note(name, `${shown} has keys that are not used here, and can go: ${listed(unused)}.`)
    return [[name, read.entry] as const]
  })
  return Object.fromEntries(entries)
}
