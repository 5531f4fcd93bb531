import type { Command } from 'commander'
import { describeStatus, type Replies } from '../runtime/contract/api.ts'
import { styleOf } from './activity.ts'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print } from './output.ts'
import { type Cell, compactNumber, tableOf } from './table.ts'

type AgentRow = Replies['survey']['agents'][number]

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

function cellsOf(row: AgentRow, prefix: string): Cell[] {
  const id = prefix + row.agent_id
  if ('diagnostic' in row) return [id, ['red', row.diagnostic], '', '', '', '']
  const { activity, stop_reason: reason } = row
  const tokens = activity ? compactNumber.format(activity.usage.input_tokens + activity.usage.output_tokens) : ''
  const label = activity?.branch === undefined ? row.label : `${row.label} [${activity.branch}]`
  const status: Cell = [reason ? styleOf(reason) : 'cyan', describeStatus(row)]
  return [id, status, row.provider, tokens, activity ? ago(activity.updated_at) : '', label]
}

function agentTable(agents: readonly AgentRow[]): Cell[] {
  const prefixes = treePrefixes(agents)
  const rows = agents.map((row, index) => cellsOf(row, prefixes[index] ?? ''))
  return tableOf(['AGENT', 'STATUS', 'PROVIDER', 'TOKENS', 'ACTIVE', 'LABEL'], rows)
}

export function addLsCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'ls', "show the workspace's agents as a tree, with their tokens").action((options: JsonOption) =>
    asAdmin(entryPoint, async (service) => {
      const listing = await service.survey({})
      const table = listing.agents.length > 0 ? agentTable(listing.agents) : [`No agents in ${listing.workspace}.`]
      const elsewhere = listing.elsewhere.map(
        (workspace) => `\nAgents are running in ${workspace}: add --workspace to see them.`,
      )
      print(options, listing, [...table, ...elsewhere])
    }),
  )
}
