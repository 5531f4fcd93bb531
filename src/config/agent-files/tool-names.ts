// Maps other programs' tool names to ours.

import { normalizeWord } from '../spelling.ts'

export type Dialect = 'claude' | 'codex' | 'copilot' | 'cursor' | 'opencode' | 'gemini'

const DELEGATION = [
  'subagent',
  'send_message',
  'interrupt_agent',
  'list_agents',
  'wait_agent',
  'read_agent',
  'land_agent',
]
export const CHILD_TOOLS: readonly string[] = [
  'read_file',
  'write_file',
  'edit_file',
  'glob',
  'grep',
  'shell',
  ...DELEGATION,
]

/** One table for all dialects, because one program's names turn up in another's files. */
const ALIASES: [ours: string[], theirs: string][] = [
  [['read_file'], 'read view readmanyfiles notebookread'],
  [['write_file'], 'write create createfile'],
  [['edit_file'], 'edit multiedit replace patch applypatch strreplace strreplaceeditor'],
  [['edit_file', 'write_file'], 'editfiles'],
  [['glob'], 'ls list listdirectory filesearch'],
  [['grep'], 'grepsearch searchfilecontent textsearch'],
  [['grep', 'glob'], 'search codebase'],
  [['shell'], 'bash powershell execute runshellcommand runcommands runinterminal terminal'],
  [DELEGATION, 'task agent customagent runsubagent'],
]
const BY_NAME = new Map<string, string[]>([
  ...CHILD_TOOLS.map((tool): [string, string[]] => [normalizeWord(tool), [tool]]),
  ...ALIASES.flatMap(([ours, theirs]) => theirs.split(' ').map((name): [string, string[]] => [name, ours])),
])

/** Copilot's own tool sets. Any other name before a slash is an MCP server's. */
const TOOL_SETS = ['read', 'edit', 'search', 'execute', 'agent', 'web', 'vscode', 'todo', 'runcommands']

/** Our tools that another program's tool name stands for. There may be none. */
export function toolsFor(name: string, dialect: Dialect): string[] {
  if (/^mcp_+\*$/i.test(name)) return ['mcp']
  if (name.startsWith('mcp__')) return [name.replace(/__\*$/, '')].filter((ours) => !ours.includes('*'))
  const [set = '', member] = name.split('/')
  if (member !== undefined && !TOOL_SETS.includes(normalizeWord(set)))
    return toolsFor(`mcp__${set}__${member}`, dialect)
  const server = /^(?:mcp_)?(.+)_\*$/.exec(name)?.[1]
  if (server !== undefined) return [`mcp__${server}`]
  const key = normalizeWord(member === undefined || member === '*' ? set : member)
  if (key === 'edit' && (dialect === 'copilot' || dialect === 'opencode')) return ['edit_file', 'write_file']
  return BY_NAME.get(key) ?? []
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
  if (server !== undefined && !TOOL_SETS.includes(normalizeWord(server))) return [`mcp__${server}`]
  const own = [...BY_NAME.keys()].filter((theirs) => theirs.startsWith(normalizeWord(start)))
  const isOneServer = /^(mcp_)?[^_*?]+_\*$/.test(name)
  return [...exact, ...own.flatMap((theirs) => toolsFor(theirs, dialect)), ...(isOneServer ? [] : ['mcp'])]
}
