import { type Command, InvalidArgumentError } from 'commander'
import { requests } from '../runtime/contract/api.ts'
import type { CostReport, Spent } from '../runtime/contract/cost.ts'
import { formatDollars } from '../runtime/util/dollars.ts'
import { oneLine } from '../runtime/util/text.ts'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print, type Text } from './output.ts'
import { compactNumber, tableOf } from './table.ts'

const TREES_SHOWN = 20
const COLUMNS = ['COST', 'REQUESTS', 'IN', 'CACHED', 'OUT']

function parseDays(typed: string): number {
  const { data } = requests.cost.shape.days.safeParse(Number(typed))
  if (data === undefined) throw new InvalidArgumentError('Give a whole number of days from 1 to 36500.')
  return data
}

function cellsOf(spent: Spent): string[] {
  const known = spent.cost_usd === undefined ? [] : [formatDollars(spent.cost_usd)]
  const cost = [...known, ...(spent.unpriced_requests > 0 ? ['unknown'] : [])].join(' + ')
  const counts = [spent.requests, spent.input_tokens, spent.cached_input_tokens ?? 0, spent.output_tokens]
  return [cost, ...counts.map((each) => compactNumber.format(each))]
}

function render({ total, days, models, trees }: CostReport): Text {
  const more = trees.length - TREES_SHOWN
  return [
    ...tableOf(['DAY', ...COLUMNS], [...days.map((row) => [row.day, ...cellsOf(row)]), ['total', ...cellsOf(total)]]),
    '\n\n',
    ...tableOf(
      ['MODEL', ...COLUMNS],
      models.map((row) => [oneLine(row.model), ...cellsOf(row)]),
    ),
    '\n\n',
    ...tableOf(
      ['TREE', ...COLUMNS, 'LABEL'],
      trees.slice(0, TREES_SHOWN).map((row) => [row.agent_id, ...cellsOf(row), row.label ?? '(removed)']),
    ),
    more > 0 ? `\n${more} cheaper tree(s) are left out. --json has them all.` : '',
    total.unpriced_requests > 0
      ? `\n\n${total.unpriced_requests} request(s) had no known price. Set "prices" on their endpoint or provider.`
      : '',
  ]
}

export function addCostCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'cost', 'show the money and tokens that the workspace has spent, by day, model and tree')
    .option('--days <number>', 'how many days, with today', parseDays, 30)
    .action((options: JsonOption & { days: number }) =>
      asAdmin(entryPoint, async (service) => {
        const report = await service.cost({ days: options.days })
        const nothing = `Nothing was spent in ${report.workspace} in the last ${options.days} day(s).`
        print(options, report, report.total.requests > 0 ? render(report) : nothing)
      }),
    )
}
