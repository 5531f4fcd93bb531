// Tells a model, in the description of `subagent`, which named agents and models there are.
import { namedModels } from '../runtime/contract/named-models.ts'
import type { Settings } from '../runtime/contract/settings.ts'
import { ellipsize, largest, oneLine } from '../runtime/util/text.ts'
import { subagent } from './subagent.ts'

/** All of it, as JSON, however much is defined. */
const ROSTER_BYTES = 640
const MODELS_BYTES = 200
const SHORTEST_DESCRIPTION = 24
const LONGEST_DESCRIPTION = 120

/** A host trusts a tool's description, and an agent file may be a stranger's. So a file gives a plain name at most. */
const PLAIN_NAME = /^[\p{L}\p{N}][\p{L}\p{N} _./-]{0,39}$/u

function bytesOf(text: string): number {
  return Buffer.byteLength(JSON.stringify(text))
}

/** As many of the items as fit, and how many of `total` that leaves out. */
function fitted(title: string, items: readonly string[], total: number, bytes: number): string {
  if (total === 0) return ''
  const line = (count: number): string => {
    const rest = count < total ? [`${total - count} more in list_agents`] : []
    return `\n${title}: ${[...items.slice(0, count), ...rest].join(', ')}.`
  }
  return line(largest(0, items.length, (count) => bytesOf(line(count)) <= bytes))
}

function modelsLine(settings: Settings): string {
  const items = [...namedModels(settings), ...Object.keys(settings.endpoints).map((name) => `${name}/<id>`)].map(
    oneLine,
  )
  return fitted('Models', items, items.length, MODELS_BYTES)
}

/** Names come before descriptions, which are shortened alike until all of them fit. */
function agentsLine({ agents }: Settings, fromFiles: readonly string[], bytes: number): string {
  const total = Object.keys(agents).length + fromFiles.length
  const plain = fromFiles.filter((name) => PLAIN_NAME.test(name))
  const items = (chars: number): string[] => [
    ...Object.entries(agents).map(([name, { description }]) => {
      const about = chars < SHORTEST_DESCRIPTION ? '' : ellipsize(oneLine(description), chars)
      return about ? `${oneLine(name)} (${about})` : oneLine(name)
    }),
    ...plain,
  ]
  const line = (chars: number, room: number): string => fitted('Named agents', items(chars), total, room)
  return line(
    largest(0, LONGEST_DESCRIPTION, (chars) => bytesOf(line(chars, Infinity)) <= bytes),
    bytes,
  )
}

/** `fromFiles` are the names of the agents that agent files define. */
export function rosterOf(settings: Settings, fromFiles: readonly string[]): string {
  const { sandbox, defaultSandbox } = settings
  const rights = defaultSandbox ? `\nSandbox: ${defaultSandbox} by default, at most ${sandbox}.` : ''
  const rest = modelsLine(settings) + rights
  return agentsLine(settings, fromFiles, ROSTER_BYTES - bytesOf(rest)) + rest
}

export function withRoster<Tool extends { name: string; description: string }>(tools: Tool[], roster: string): Tool[] {
  return tools.map((tool) => (tool.name === subagent.name ? { ...tool, description: tool.description + roster } : tool))
}
