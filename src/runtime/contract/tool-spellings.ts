// What other agent programs call our tools.

import { normalizeWord, wordLike } from '../util/spelling.ts'

export const DELEGATION_TOOLS: readonly string[] = [
  'subagent',
  'send_message',
  'interrupt_agent',
  'list_agents',
  'wait_agent',
  'read_agent',
  'land_agent',
  'workflow',
]

/** Tools that do the same as ours, so that a call of one is a call of ours. All names here are normalized. */
const SAME_TOOLS: Record<string, string> = {
  read_file: 'read view viewfile',
  write_file: 'write create createfile writetofile',
  edit_file: 'edit replace strreplace replacestringinfile',
  glob: 'filesearch findfiles',
  grep: 'grepsearch searchfilecontent textsearch rg ripgrep',
  shell: 'bash runshellcommand runinterminal runterminalcommand runcommand execcommand executecommand shellcommand',
  web_fetch: 'fetch fetchwebpage',
  skill: 'activateskill',
  subagent: 'task agent spawnagent invokeagent runsubagent',
  send_message: 'sendinput followuptask',
}

/** Names that give or deny our tools in a list, although their calls look different or they stand for several. */
const TOOL_GROUPS: [ours: readonly string[], theirs: string][] = [
  [['read_file'], 'readmanyfiles notebookread'],
  [['edit_file'], 'multiedit patch applypatch strreplaceeditor multireplacestringinfile inserteditintofile'],
  [['edit_file', 'write_file'], 'editfiles'],
  [['glob'], 'ls list listdir listdirectory'],
  [['grep', 'glob'], 'search codebase semanticsearch'],
  [['shell'], 'powershell execute runcommands terminal terminalcommand'],
  [['web_fetch'], 'web'],
  [DELEGATION_TOOLS, 'task agent customagent spawnagent invokeagent runsubagent'],
]

/** Tools whose calls ours takes, although they are only one way to do its job. */
const PARTS = new Map([['multiedit', 'edit_file']])

const BY_CALL = new Map(
  Object.entries(SAME_TOOLS).flatMap(([ours, theirs]) =>
    [normalizeWord(ours), ...theirs.split(' ')].map((name) => [name, ours] as const),
  ),
)

/** The tools that a normalized name stands for in a list of tools. */
export const TOOLS_BY_NAME: ReadonlyMap<string, readonly string[]> = new Map([
  ...[...BY_CALL].map(([name, ours]) => [name, [ours]] as const),
  ...DELEGATION_TOOLS.map((ours) => [normalizeWord(ours), [ours]] as const),
  ...TOOL_GROUPS.flatMap(([ours, theirs]) => theirs.split(' ').map((name) => [name, ours] as const)),
])

/** A namespace or a special token of the model's own format, which some servers leave in a tool's name. */
const FRAMING = /^(functions|default_api)[.:]|<\|.*/gs

/** The one of `tools` that a call of `called` is for. */
export function toolCalled(called: string, tools: readonly string[]): string | undefined {
  const bare = called.replace(FRAMING, '')
  const name = normalizeWord(bare)
  return wordLike(bare, tools) ?? tools.find((tool) => tool === (BY_CALL.get(name) ?? PARTS.get(name)))
}

/** Whether another program's tool does all that ours does. */
export function isSameTool(theirs: string, ours: string): boolean {
  const name = normalizeWord(theirs)
  return name === normalizeWord(ours) || BY_CALL.get(name) === ours
}

/** A list of tools to allow or deny, in the names of `known`. A name that stands for none of them stays as it is. */
export function inOurNames(names: readonly string[], known: readonly string[]): string[] {
  const translated = names.flatMap((name) => {
    if (name.startsWith('mcp__')) return name.replace(/__\*$/, '')
    const ours = wordLike(name, known)
    const others = TOOLS_BY_NAME.get(normalizeWord(name))?.filter((tool) => known.includes(tool)) ?? []
    return ours ?? (others.length > 0 ? others : name)
  })
  return [...new Set(translated)]
}
