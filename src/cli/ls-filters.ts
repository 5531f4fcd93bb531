// Chooses and orders the rows of `ls`.
import { type Command, InvalidArgumentError, Option } from 'commander'
import { listOrder, type Replies, type Request } from '../runtime/contract/api.ts'
import { isFailure, stopReason } from '../runtime/contract/notice.ts'
import { dayOf } from '../runtime/util/day.ts'
import { IS_LIVE } from './agent-status.ts'

export type AgentRow = Replies['survey']['agents'][number]

export interface Filters {
  status?: string[]
  failed?: boolean
  waiting?: boolean
  provider?: string
  /** Epoch milliseconds. */
  since?: number
  query?: string
  order?: Request<'list'>['order']
  limit?: number
}

const STATES: readonly string[] = [...Object.keys(IS_LIVE), ...stopReason.options]
const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 }

function parseStates(typed: string, earlier: string[] = []): string[] {
  const states = typed
    .toLowerCase()
    .split(',')
    .map((word) => word.trim())
  if (states.every((state) => STATES.includes(state))) return [...earlier, ...states]
  throw new InvalidArgumentError(`Give one or more of ${STATES.join(', ')}.`)
}

function parseSince(typed: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([smhdw])$/.exec(typed.trim()) ?? []
  if (amount !== undefined) return Date.now() - Number(amount) * (UNIT_MS[unit] ?? 0)
  const [, day, time = '00:00'] = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d\S*))?$/.exec(typed.trim()) ?? []
  const at = Date.parse(`${day}T${time}`)
  // Date takes 30 February for a day in March.
  if (!Number.isNaN(at) && dayOf(new Date(`${day}T12:00`)) === day) return at
  throw new InvalidArgumentError(
    'Give an age such as 30m, 2h or 7d, or a date such as 2026-01-31 or "2026-01-31 14:00".',
  )
}

function parseLimit(typed: string): number {
  if (/^[1-9]\d*$/.test(typed.trim())) return Number(typed)
  throw new InvalidArgumentError('Give a whole number above 0.')
}

export function addFilters(command: Command): Command {
  return command
    .option('--status <states>', `only these: ${STATES.join(', ')}`, parseStates)
    .option('--failed', 'only those with a turn that failed, or that cannot be read')
    .option('--waiting', 'only those that wait for an answer, an approval, their model or their server')
    .option('-p, --provider <name>', 'only those that run on it')
    .option('--since <age or date>', 'only those active since then, such as 2h or 2026-01-31', parseSince)
    .option('-q, --query <text>', 'only those with this text in their label, a prompt or an answer')
    .addOption(new Option('--order <order>', 'which come first (default: oldest)').choices(listOrder.options))
    .option('-n, --limit <number>', 'only the first so many', parseLimit)
}

export function isFiltering({ status, failed, waiting, provider, since, query }: Filters): boolean {
  return [status, failed, waiting, provider, since, query].some((filter) => filter !== undefined)
}

export function passes(row: AgentRow, { status, failed, waiting, provider, since }: Filters): boolean {
  if ('diagnostic' in row) return [status, waiting, provider, since].every((filter) => filter === undefined)
  const { stop_reason: reason } = row
  return (
    (!status || status.some((state) => state === row.status || state === reason)) &&
    (!failed || isFailure(reason) || (row.activity?.failures ?? 0) > 0) &&
    (!waiting || row.waiting_for !== undefined) &&
    (provider === undefined || row.provider.toLowerCase() === provider.toLowerCase()) &&
    (since === undefined || (row.activity?.updated_at ?? 0) >= since)
  )
}

export function parentOf(row: AgentRow): string | undefined {
  return 'parent_id' in row ? row.parent_id : undefined
}

/** Reverses each family, and keeps children under their parent. One whose parent is not among them stands at the top. */
export function newestFirst(agents: readonly AgentRow[]): AgentRow[] {
  const families = new Map<string | undefined, AgentRow[]>(agents.map((row) => [row.agent_id, []]))
  families.set(undefined, [])
  for (const row of agents.toReversed()) (families.get(parentOf(row)) ?? families.get(undefined))?.push(row)
  const below = (parent: string | undefined): AgentRow[] =>
    (families.get(parent) ?? []).flatMap((row) => [row, ...below(row.agent_id)])
  return below(undefined)
}
