// The hosts that `setup` knows, and the form of a server's entry in each.

import { normalizeWord } from '../../config/spelling.ts'
import type { HostName } from '../../runtime/contract/config-files.ts'
import { Refusal } from '../../runtime/contract/errors.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import { jsonc } from './jsonc.ts'
import { toml } from './toml.ts'
import type { Format } from './value-paths.ts'

/** Our key among a host's servers, and so the prefix of our tools' names. */
export const SERVER_NAME = 'subagent'

export interface Host {
  /** Its row in `HOST_FILES`, which says where its configuration is. */
  name: HostName
  title: string
  /** Other spellings, as `normalizeWord` gives them. */
  aliases: string[]
  /** Its `clientInfo.name`, if the server has a longer wait for this host. */
  client?: string
  format: Format
  /** The key that holds its servers. */
  servers: string
  /** The key of an entry's variables. */
  env: string
  /** The program and its arguments are one list. */
  commandIsList?: true
  /** The rest of an entry, for calls of up to `seconds`. */
  fields(seconds: number): Record<string, unknown>
  /** How the server gets the user's variables. A function gives the fields that forward them by name. */
  variables: 'inherited' | 'withheld' | ((names: string[]) => Record<string, unknown>)
  /** The field that spares the user a question before each call. */
  approval?: [key: string, value: unknown]
  /** It keeps permissions and hooks in a second file, Claude Code's settings.json. */
  hasClaudeSettings?: true
  /** A call's timeout runs on while its form waits for the user. */
  timesForms?: true
  /** On Windows it ends all that its server has started, unless that leaves its job object. */
  hasJob?: true
  /** What is left for the user to do. */
  next: string
}

function references(names: string[], spell: (name: string) => string): Record<string, unknown> {
  return names.length > 0 ? { env: Object.fromEntries(names.map((name) => [name, spell(name)])) } : {}
}

/** Codex passes only listed variables. These carry a child's depth and widest sandbox, and where the user's logins are. */
const ALWAYS_FORWARDED = ['SUBAGENT_PARENT_DEPTH', 'SUBAGENT_SANDBOX', 'CODEX_HOME', 'CLAUDE_CONFIG_DIR']

const COMMON = { format: jsonc, servers: 'mcpServers', env: 'env' }

export const HOSTS: Host[] = [
  {
    ...COMMON,
    name: 'claude-desktop',
    title: 'Claude Desktop',
    aliases: ['desktop', 'claudeapp'],
    fields: () => ({}),
    variables: 'withheld',
    next: 'Quit Claude Desktop and open it again; closing its window is not enough.',
  },
  {
    ...COMMON,
    name: 'claude-code',
    title: 'Claude Code',
    aliases: ['claudecli', 'claudecodecli'],
    client: 'claude-code',
    hasClaudeSettings: true,
    timesForms: true,
    fields: (seconds) => ({ type: 'stdio', timeout: seconds * 1000 }),
    variables: 'inherited',
    next: 'Start Claude Code again; /mcp shows the server.',
  },
  {
    ...COMMON,
    name: 'cursor',
    title: 'Cursor',
    aliases: ['cursoragent', 'cursorcli', 'cursoride'],
    fields: () => ({ type: 'stdio' }),
    variables: (names) => references(names, (name) => `\${env:${name}}`),
    next: 'Restart Cursor; its MCP settings show the server.',
  },
  {
    ...COMMON,
    name: 'vscode',
    title: 'VS Code',
    aliases: ['code', 'visualstudiocode'],
    servers: 'servers',
    fields: () => ({ type: 'stdio' }),
    variables: 'inherited',
    next: 'In VS Code, run "MCP: List Servers" and start the server.',
  },
  {
    ...COMMON,
    name: 'codex',
    title: 'Codex',
    aliases: ['codexcli', 'openaicodex'],
    client: 'codex-mcp-client',
    format: toml,
    servers: 'mcp_servers',
    fields: (seconds) => ({
      // Otherwise Codex waits about a second for the server, and goes on without its tools.
      required: true,
      startup_timeout_sec: 30,
      tool_timeout_sec: seconds,
      supports_parallel_tool_calls: true,
      // In code mode, a result that the model's script does not print never reaches the model.
      omit_tools_from: ['code_mode', 'deferred'],
    }),
    variables: (names) => ({ env_vars: [...new Set([...names, ...ALWAYS_FORWARDED])] }),
    approval: ['default_tools_approval_mode', 'approve'],
    hasJob: true,
    next: 'Start Codex again; /mcp shows the server.',
  },
  {
    ...COMMON,
    name: 'gemini',
    title: 'Gemini CLI',
    aliases: ['geminicli'],
    client: 'gemini-cli-mcp-client',
    fields: (seconds) => ({ timeout: seconds * 1000 }),
    variables: (names) => references(names, (name) => `$${name}`),
    approval: ['trust', true],
    next: 'Start Gemini CLI again, in a folder that it trusts; /mcp shows the server.',
  },
  {
    name: 'opencode',
    title: 'opencode',
    aliases: ['opencodeai'],
    client: 'opencode',
    format: jsonc,
    servers: 'mcp',
    env: 'environment',
    commandIsList: true,
    fields: (seconds) => ({ type: 'local', timeout: seconds * 1000 }),
    variables: 'inherited',
    next: 'Start opencode again; "opencode mcp list" shows the server.',
  },
]

export function hostNamed(typed: string): Host {
  const word = normalizeWord(typed)
  const host = HOSTS.find(({ name, aliases }) => normalizeWord(name) === word || aliases.includes(word))
  if (host) return host
  const fix =
    word === 'claude' ? 'Say claude-code or claude-desktop' : `Use one of: ${HOSTS.map(({ name }) => name).join(', ')}`
  throw new Refusal('INVALID_ARGUMENT', `"${ellipsize(typed, 80)}" does not name one host. ${fix}.`)
}
