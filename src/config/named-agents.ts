import { Refusal } from '../runtime/contract/errors.ts'
import { settingsPlace } from '../runtime/contract/extension-form.ts'
import type { AgentDefinition, Context } from '../runtime/contract/settings.ts'
import { importKept } from '../runtime/util/kept-build.ts'
import { normalizeWord } from '../runtime/util/spelling.ts'
import { ellipsize } from '../runtime/util/text.ts'
import { findAgentFiles } from './agent-files/folders.ts'

type Parsers = typeof import('./agent-files/load.ts')
let loaded: Parsers | undefined

/** They load on first use, so they do not slow the server's start, and not a second time from the build's copy. */
const parsers = async (): Promise<Parsers> =>
  (loaded ??= await importKept('load.js', () => import('./agent-files/load.ts')))

const GENERAL: AgentDefinition = { description: '' }
const READER: AgentDefinition = { description: '', sandbox: 'read-only' }

/** The agents that hosts have built in, which their models ask for here too. An agent of the user's comes first. */
const HOSTS_AGENTS = new Map([
  ...['generalpurpose', 'general', 'generalist', 'default', 'worker', 'task'].map((name) => [name, GENERAL] as const),
  ...['explore', 'explorer', 'plan', 'codebaseinvestigator'].map((name) => [name, READER] as const),
])

export async function namedAgents(context: Context): Promise<ReadonlyMap<string, AgentDefinition>> {
  const { loadAgents } = await parsers()
  return new Map((await loadAgents(context)).agents.map(({ name, definition }) => [name, definition]))
}

/** For a tool's description, which must not fail: a call that names an agent says what is wrong with its file. */
export async function namesInAgentFiles(context: Context): Promise<string[]> {
  if (findAgentFiles(context).files.length === 0) return []
  const all = await namedAgents(context).catch(() => new Map<string, AgentDefinition>())
  return [...all.keys()].filter((name) => !Object.hasOwn(context.settings.agents, name))
}

export async function namedAgent(context: Context, asked: string): Promise<AgentDefinition> {
  const { loadAgents } = await parsers()
  const { agents, problems } = await loadAgents(context)
  const normalize = (name: string): string => name.trim().normalize().toLowerCase()
  const matches = (name: string): boolean => normalize(name) === normalize(asked)
  // The settings may hold two names that differ only in letter case.
  const found = agents.find(({ name }) => name === asked) ?? agents.find(({ name }) => matches(name))
  if (found) return found.definition
  const quoted = JSON.stringify(ellipsize(asked, 100))
  const leftOut = problems.find(({ names }) => names?.some(matches))
  if (leftOut)
    throw new Refusal(
      'BAD_CONFIG',
      `The file of the agent ${quoted}, ${JSON.stringify(leftOut.file)}, was left out. ${leftOut.message}`,
    )
  const builtIn = HOSTS_AGENTS.get(normalizeWord(asked))
  if (builtIn) {
    const ran = builtIn.sandbox ? 'a read-only one' : 'a plain one'
    return { ...builtIn, notes: [`No agent is defined as ${quoted}, which is a host's own type, so ${ran} ran.`] }
  }
  throw new Refusal(
    'UNKNOWN_AGENT',
    `No agent is defined as ${quoted}. list_agents with scope "definitions", or "subagent-mcp agents", shows those that are; more can be added under "agents" in ${settingsPlace(context)}.`,
  )
}
