// Works out a new child's tool filter from its call, its named agent and its parent.

import type { StartOptions } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { NamedAgent } from '../contract/settings.ts'
import { allowsTool, combineFilters, namesTool, type ToolFilter } from '../contract/tool-filter.ts'
import { inOurNames, TOOLS_BY_NAME } from '../contract/tool-spellings.ts'
import { normalizeWord } from '../util/spelling.ts'
import { ellipsize, listed, oneLine } from '../util/text.ts'
import type { Requester } from './requester.ts'

type Lists = Pick<StartOptions, 'tools' | 'denyTools'>

const MAX_TOOLS_NAMED = 100
const NAME_CHARS = 100

function filterOf({ tools, denyTools }: Lists, known: readonly string[]): ToolFilter {
  return { allow: tools && inOurNames(tools, known), deny: denyTools && inOurNames(denyTools, known) }
}

/** A server's tools are known only once it runs, so any name under its prefix passes. */
function isKnown(name: string, known: readonly string[]): boolean {
  return name === 'mcp' || known.some((tool) => (tool.startsWith('mcp__') ? namesTool(tool, name) : tool === name))
}

function checkNames({ allow = [], deny = [] }: ToolFilter, known: readonly string[]): void {
  const unknown = [...allow, ...deny].find((name) => !isKnown(name, known))
  if (unknown === undefined) return
  throw new Refusal(
    'INVALID_ARGUMENT',
    `There is no tool "${unknown}" to allow or deny. Use these names: ${known.join(', ')}.`,
  )
}

/** A named agent is written for any provider and any parent, so what it cannot have here refuses nothing. */
function notesOn({ allow = [], deny = [] }: ToolFilter, parent: ToolFilter | undefined, known: string[]): string[] {
  const isServer = (name: string): boolean => namesTool('mcp', name)
  const absent = allow.filter((name) => !isKnown(name, known))
  const lists: [string, string[]][] = [
    ['It runs without these tools, which its provider does not have', absent.filter((name) => !isServer(name))],
    [
      'It runs without these tools, whose servers are not in "mcpServers" or not for its provider',
      absent.filter(isServer),
    ],
    [
      'It runs without these tools, which its parent does not have',
      allow.filter((name) => isKnown(name, known) && !allowsTool(parent, name)),
    ],
    [
      'These names in its denyTools are no tools, so they deny nothing',
      deny.filter((name) => !isKnown(name, known) && !isServer(name) && !TOOLS_BY_NAME.has(normalizeWord(name))),
    ],
  ]
  const short = (name: string): string => ellipsize(oneLine(name), NAME_CHARS)
  return lists.flatMap(([what, names]) =>
    names.length > 0 ? `${what}: ${listed(names.map(short), MAX_TOOLS_NAMED)}.` : [],
  )
}

/** `known` are the tools of the child's provider. Without them it takes no filter, and the caller refuses any. */
export function grantTools(
  { agent }: Requester,
  { named = {}, asked, known }: { named?: Pick<NamedAgent, keyof Lists>; asked: Lists; known: string[] | undefined },
): { toolFilter: ToolFilter | undefined; notes: string[] } {
  const parent = agent?.descriptor.toolFilter
  const [own, call] = [filterOf(named, known ?? []), filterOf(asked, known ?? [])]
  if (known) checkNames(call, known)
  const bound = combineFilters(parent, own)
  const wider = call.allow?.find((tool) => tool !== 'report' && !allowsTool(bound, tool))
  if (wider === undefined) return { toolFilter: combineFilters(bound, call), notes: notesOn(own, parent, known ?? []) }
  throw new Refusal(
    'UNAUTHORIZED',
    `tools names "${wider}", which you or the named agent do not have. A call can only narrow tools: leave it out.`,
  )
}
