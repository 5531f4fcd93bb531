import { setImmediate } from 'node:timers/promises'
import type { Replies, Request } from '../contract/api.ts'
import type { Spent } from '../contract/cost.ts'
import { isAgentId } from '../contract/ids.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { NOTHING, plus } from '../session/spent.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { dayOf } from '../util/day.ts'
import { allHandled } from '../util/exhaustive.ts'

function dearestFirst(groups: Map<string, Spent>): [string, Spent][] {
  return [...groups].sort(([, a], [, b]) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0) || b.input_tokens - a.input_tokens)
}

/** What the workspace has spent, for the command line. Not offered to models. */
export async function cost(
  { agents, spending }: Core<'agents' | 'spending'>,
  { context }: Caller,
  { days: count, ...rest }: Request<'cost'>,
): Promise<Replies['cost']> {
  allHandled(rest)
  const first = new Date()
  first.setDate(first.getDate() - count + 1)
  const { ledger } = spending.of(context)
  const [days, models, trees] = [new Map<string, Spent>(), new Map<string, Spent>(), new Map<string, Spent>()]
  let total = NOTHING
  for (const day of ledger.days().filter((each) => each >= dayOf(first))) {
    for (const { model, tree, usage } of ledger.read(day)) {
      total = plus(total, usage)
      days.set(day, plus(days.get(day) ?? NOTHING, usage))
      models.set(model, plus(models.get(model) ?? NOTHING, usage))
      trees.set(tree, plus(trees.get(tree) ?? NOTHING, usage))
    }
    // A long report must not stall the children that are working.
    await setImmediate()
  }
  const catalog = agents.catalogOf(workspaceKeyOf(context.workspace))
  await catalog.scan()
  return {
    workspace: context.workspace,
    total,
    days: [...days].map(([day, spent]) => ({ day, ...spent })),
    models: dearestFirst(models).map(([model, spent]) => ({ model, ...spent })),
    trees: dearestFirst(trees).map(([id, spent]) => {
      const row = isAgentId(id) ? catalog.get(id) : undefined
      return { agent_id: id, ...(row && 'label' in row && { label: row.label }), ...spent }
    }),
  }
}
