// Maps other programs' tool names to ours.

import { DELEGATION_TOOLS, TOOLS_BY_NAME } from '../../runtime/contract/tool-spellings.ts'
import { normalizeWord } from '../../runtime/util/spelling.ts'

export type Dialect = 'claude' | 'codex' | 'copilot' | 'cursor' | 'opencode' | 'gemini'

export const CHILD_TOOLS: readonly string[] = [
  'read_file',
  'write_file',
  'edit_file',
  'glob',
  'grep',
  'shell',
  'web_fetch',
  'skill',
  ...DELEGATION_TOOLS,
]

/** Copilot's own tool sets. Any other name before a slash is an MCP server's. */
const TOOL_SETS = ['read', 'edit', 'search', 'execute', 'agent', 'web', 'vscode', 'todo', 'runcommands']

/** A filter takes only `*`, and only after the server's name. */
const UNCLEAR_PATTERN = /\?|^mcp__((?!__).)*\*/

/** Our tools that another program's tool name stands for. There may be none. */
export function toolsFor(name: string, dialect: Dialect): string[] {
  if (/^mcp_+\*$/i.test(name)) return ['mcp']
  if (name.startsWith('mcp__')) return [name.replace(/__\*$/, '')].filter((ours) => !UNCLEAR_PATTERN.test(ours))
  const [set = '', member] = name.split('/')
  if (member !== undefined && !TOOL_SETS.includes(normalizeWord(set)))
    return toolsFor(`mcp__${set}__${member}`, dialect)
  const server = /^(?:mcp_)?(.+)_\*$/.exec(name)?.[1]
  if (server !== undefined) return [`mcp__${server}`]
  const key = normalizeWord(member === undefined || member === '*' ? set : member)
  if (key === 'edit' && (dialect === 'copilot' || dialect === 'opencode')) return ['edit_file', 'write_file']
  return [...(TOOLS_BY_NAME.get(key) ?? [])]
}

/**
 * Writes out the server in a name that only the user's `servers` can explain: Copilot's bare `playwright`, and Gemini
 * CLI's and opencode's `mcp_github_list_issues` and `github_list_*`.
 */
export function withServer(name: string, dialect: Dialect, servers: readonly string[]): string {
  if (name.startsWith('mcp__') || TOOLS_BY_NAME.has(normalizeWord(name))) return name
  if (dialect === 'copilot') return servers.includes(name) ? `mcp__${name}` : name
  if (dialect !== 'gemini' && dialect !== 'opencode') return name
  const joined = dialect === 'gemini' ? name.replace(/^mcp_/, '') : name
  const [server, other] = servers.filter((each) => joined.startsWith(`${each}_`))
  return server === undefined || other !== undefined ? name : `mcp__${server}__${joined.slice(server.length + 1)}`
}

const FILE_TOOLS = ['grep', 'glob', 'edit_file', 'write_file']
/** Copilot's names also turn up in other programs' files. */
const COPILOT_NAME = /^(codebase|editfiles|(search|edit)\/.*)$/i

/** Like `toolsFor`, for a name that is allowed. Copilot's agents that search or edit seldom name a tool for reading. */
export function toolsAllowedBy(name: string, dialect: Dialect): string[] {
  const tools = toolsFor(name, dialect)
  const reads = (dialect === 'copilot' || COPILOT_NAME.test(name)) && tools.some((tool) => FILE_TOOLS.includes(tool))
  return reads ? ['read_file', ...tools] : tools
}

/** They look like opencode's `server_tool`, but are permissions of its own. */
const NOT_SERVERS = ['external_directory', 'doom_loop', 'plan_enter', 'plan_exit']

/** Like `toolsFor`, for a name that is denied. If our filter cannot express the name exactly, it denies more. */
export function toolsDeniedBy(name: string, dialect: Dialect): string[] {
  const exact = toolsFor(name, dialect)
  const [start = '', wildcard] = name.split(/([*?])/)
  if (wildcard === undefined) {
    if (exact.length > 0 || NOT_SERVERS.includes(name)) return exact
    // In `server_tool`, any underscore may be the one between the two.
    const joined = start.slice(0, 100).replace(/^mcp_/, '')
    return [...joined.matchAll(/_/g)].map(({ index }) => `mcp__${joined.slice(0, index)}__${joined.slice(index + 1)}`)
  }
  const server = /^mcp__(.+?)__|^([^/]+)\//.exec(start)?.slice(1).join('')
  if (server !== undefined && !TOOL_SETS.includes(normalizeWord(server)))
    return exact.length > 0 ? exact : [`mcp__${server}`]
  const own = [...TOOLS_BY_NAME.keys()].filter((theirs) => theirs.startsWith(normalizeWord(start)))
  const isOneServer = /^(mcp_)?[^_*?]+_\*$/.test(name)
  return [...exact, ...own.flatMap((theirs) => toolsFor(theirs, dialect)), ...(isOneServer ? [] : ['mcp'])]
}
