import type { Command } from 'commander'
import type { Replies } from '../runtime/contract/api.ts'
import { styleOf } from './activity.ts'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print, type Style, type Text } from './output.ts'

type AgentRow = Replies['survey']['agents'][number]

const compact = new Intl.NumberFormat('en', { notation: 'compact' })

function ago(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000)
  if (minutes < 60) return minutes < 1 ? 'now' : `${minutes}m ago`
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`
}

/** The lines that join each agent to its parent. The agents are in pre-order. */
function treePrefixes(agents: readonly AgentRow[]): string[] {
  const parentOf = (row: AgentRow): string | undefined => ('parent_id' in row ? row.parent_id : undefined)
  const lastChild = new Map(agents.map((row) => [parentOf(row), row]))
  const indents = new Map<string, string>()
  return agents.map((row) => {
    const parent = parentOf(row)
    if (parent === undefined) return ''
    const [indent, isLast] = [indents.get(parent) ?? '', lastChild.get(parent) === row]
    indents.set(row.agent_id, indent + (isLast ? '   ' : '│  '))
    return indent + (isLast ? '└─ ' : '├─ ')
  })
}

function cellsOf(row: AgentRow, prefix: string): { cells: string[]; style: Style } {
  const id = prefix + row.agent_id
  if ('diagnostic' in row) return { cells: [id, row.diagnostic, '', '', '', ''], style: 'red' }
  const { activity, stop_reason: reason } = row
  const tokens = activity ? compact.format(activity.usage.input_tokens + activity.usage.output_tokens) : ''
  const label = activity?.branch === undefined ? row.label : `${row.label} [${activity.branch}]`
  const status = reason ? `${row.status} (${reason})` : row.status
  return {
    cells: [id, status, row.provider, tokens, activity ? ago(activity.updated_at) : '', label],
    style: reason ? styleOf(reason) : 'cyan',
  }
}

function tableOf(agents: readonly AgentRow[]): Exclude<Text, string> {
  const prefixes = treePrefixes(agents)
  const heading = { cells: ['AGENT', 'STATUS', 'PROVIDER', 'TOKENS', 'ACTIVE', 'LABEL'], style: 'dim' as const }
  const rows = [heading, ...agents.map((row, index) => cellsOf(row, prefixes[index] ?? ''))]
  // The last column is not padded.
  const widths = heading.cells
    .slice(0, -1)
    .map((_, column) => rows.reduce((most, { cells }) => Math.max(most, cells[column]?.length ?? 0), 0) + 2)
  return rows.flatMap((row, index) => [
    index === 0 ? '' : '\n',
    ...row.cells.map((cell, column): string | [Style, string] => {
      const padded = cell.padEnd(widths[column] ?? 0)
      return row === heading || column === 1 ? [row.style, padded] : padded
    }),
  ])
}

export function addLsCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'ls', "show the workspace's agents as a tree, with their tokens").action((options: JsonOption) =>
    asAdmin(entryPoint, async (service) => {
      const listing = await service.survey({})
      const table = listing.agents.length > 0 ? tableOf(listing.agents) : [`No agents in ${listing.workspace}.`]
      const elsewhere = listing.elsewhere.map(
        (workspace) => `\nAgents are running in ${workspace}: add --workspace to see them.`,
      )
      print(options, listing, [...table, ...elsewhere])
    }),
  )
}
