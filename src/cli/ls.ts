import type { Command } from 'commander'
import { dataDirOf } from '../config/data-dir.ts'
import { describeStatus } from '../runtime/contract/api.ts'
import { isFailure } from '../runtime/contract/notice.ts'
import { styleOf } from '../runtime/contract/steps.ts'
import { minuteOf } from '../runtime/util/day.ts'
import { type AdminService, asAdmin } from './admin.ts'
import { addCommand, type JsonOption } from './command.ts'
import { type AgentRow, addFilters, type Filters, isFiltering, newestFirst, parentOf, passes } from './ls-filters.ts'
import { progressOf, tokensByAgent, withFewSteps } from './ls-workflows.ts'
import { print } from './output.ts'
import { type Cell, compactNumber, tableOf } from './table.ts'
import { leftBehind } from './whereabouts/follow.ts'
import { workspacesAbove } from './workspace-above.ts'

function ago(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000)
  if (minutes < 60) return minutes < 1 ? 'now' : `${minutes}m ago`
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`
}

/** The lines that join each agent to its parent, where that is shown. The agents are in pre-order. */
function treePrefixes(agents: readonly AgentRow[]): string[] {
  const shown = new Set(agents.map((row) => row.agent_id))
  const lastChild = new Map(agents.map((row) => [parentOf(row), row]))
  const indents = new Map<string, string>()
  return agents.map((row) => {
    const parent = parentOf(row)
    if (parent === undefined || !shown.has(parent)) return ''
    const [indent, isLast] = [indents.get(parent) ?? '', lastChild.get(parent) === row]
    indents.set(row.agent_id, indent + (isLast ? '   ' : '│  '))
    return indent + (isLast ? '└─ ' : '├─ ')
  })
}

function cellsOf(row: AgentRow, prefix: string, tokensOf: Map<string, number>): Cell[] {
  const id = prefix + row.agent_id
  if ('diagnostic' in row) return [id, ['red', row.diagnostic], '', '', '', '', '']
  const { activity, stop_reason: reason } = row
  const tokens = activity ? compactNumber.format(tokensOf.get(row.agent_id) ?? 0) : ''
  const detail = row.steps
    ? progressOf(row.steps, reason === 'completed' ? undefined : activity?.workflow?.phase)
    : activity?.branch
  const label = detail === undefined ? row.label : `${row.label} [${detail}]`
  const failed = activity?.failures && !isFailure(reason) ? `, ${activity.failures} failed turn(s)` : ''
  const status: Cell = [reason ? styleOf(reason) : row.waiting_for ? 'yellow' : 'cyan', describeStatus(row) + failed]
  const times = activity ? [minuteOf(new Date(activity.created_at)), ago(activity.updated_at)] : ['', '']
  return [id, status, row.provider, tokens, ...times, label]
}

function agentTable(agents: readonly AgentRow[], all: readonly AgentRow[]): Cell[] {
  const tokens = tokensByAgent(all)
  const prefixes = treePrefixes(agents)
  const rows = agents.map((row, index) => cellsOf(row, prefixes[index] ?? '', tokens))
  return tableOf(['AGENT', 'STATUS', 'PROVIDER', 'TOKENS', 'STARTED', 'ACTIVE', 'LABEL'], rows)
}

async function chosenBy(service: AdminService, agents: AgentRow[], filters: Filters): Promise<AgentRow[]> {
  const { query, order } = filters
  const found = query === undefined ? agents : (await service.list({ scope: 'descendants', all: true, query })).rows
  const ids = new Set(found.map((row) => row.agent_id))
  const kept = agents.filter((row) => ids.has(row.agent_id) && passes(row, filters))
  return order === 'newest' ? newestFirst(kept) : kept
}

export function addLsCommand(program: Command, entryPoint: string): void {
  const command = addCommand(program, 'ls', "show the workspace's agents as a tree, with their tokens and dates")
  addFilters(command)
    .option('--steps', "show all of each workflow's steps, as any filter does")
    .action((options: JsonOption & Filters & { steps?: boolean }) =>
      asAdmin(entryPoint, async (service) => {
        const listing = await service.survey({})
        const { workspace, agents: all, elsewhere } = listing
        const found = await chosenBy(service, all, options)
        const isWhole = options.steps || options.json || isFiltering(options)
        const chosen = isWhole ? found : withFewSteps(found)
        const agents = chosen.slice(0, options.limit)
        const none =
          all.length > 0 ? `None of the ${all.length} agent(s) in ${workspace} matches.` : `No agents in ${workspace}.`
        const above = workspacesAbove(workspace).filter((other) => !elsewhere.includes(other))
        const notes = all.length > 0 ? [] : leftBehind({ workspace, dataDir: dataDirOf(process.env, process.cwd()) })
        print(options, { ...listing, agents, ...(notes.length > 0 && { notes }) }, [
          ...(agents.length > 0 ? agentTable(agents, all) : [none]),
          chosen.length > agents.length ? `\n${chosen.length - agents.length} more: raise --limit to see them.` : '',
          found.length > chosen.length
            ? `\n${found.length - chosen.length} step(s) of workflows are left out: add --steps, or a filter such as --failed.`
            : '',
          ...elsewhere.map((other) => `\nAgents are running in ${other}: add --workspace to see them.`),
          ...notes.map((note) => `\n${note}`),
          ...above.map((other) => `\n${other} has agents too: add --workspace to see them.`),
        ])
      }),
    )
}
