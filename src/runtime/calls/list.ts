import type { Replies, Request, Row } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { AgentId } from '../contract/ids.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { LiveAgents } from '../engine/live-agents.ts'
import type { Catalog, CatalogRow } from '../store/catalog.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'

function* walk(catalog: Catalog, parent: AgentId | undefined, deep: boolean): Generator<CatalogRow> {
  for (const row of catalog.childrenOf(parent)) {
    yield row
    if (deep) yield* walk(catalog, row.id, deep)
  }
}

function rowOf(live: LiveAgents, catalog: Catalog, stored: CatalogRow, deep: boolean): Row {
  if ('damage' in stored) return { agent_id: stored.id, diagnostic: stored.damage }
  const status = live.statusOf(stored.id, stored.mode)
  const waitingFor = live.get(stored.id)?.waitingFor
  return {
    agent_id: stored.id,
    label: stored.label,
    status,
    provider: stored.provider,
    has_children: catalog.childrenOf(stored.id).length > 0,
    ...(waitingFor && { waiting_for: waitingFor }),
    ...(!live.has(stored.id) && stored.stopReason && { stop_reason: stored.stopReason }),
    ...(deep && { ...(stored.parent && { parent_id: stored.parent }), depth: stored.depth }),
  }
}

function isWanted(row: Row, { all, query }: Pick<Request<'list'>, 'all' | 'query'>): boolean {
  if (!all && 'status' in row && row.status === 'done') return false
  const words =
    'diagnostic' in row ? [row.agent_id, row.diagnostic] : [row.agent_id, row.label, row.provider, row.status]
  return query === undefined || words.some((word) => word.toLowerCase().includes(query.trim().toLowerCase()))
}

/** Undefined if a row turned out to belong elsewhere, so that the walk must start over. */
function page(
  live: LiveAgents,
  catalog: Catalog,
  parent: AgentId | undefined,
  { scope, all, query, after, limit, ...rest }: Omit<Request<'list'>, 'parentId'>,
): Replies['list'] | undefined {
  allHandled(rest)
  const deep = scope === 'descendants'
  const rows: Row[] = []
  let skipping = after !== undefined
  for (const stored of walk(catalog, parent, deep)) {
    if (skipping) {
      skipping = stored.id !== after
      continue
    }
    if (!live.has(stored.id) && !catalog.refresh(stored)) return undefined
    const row = rowOf(live, catalog, catalog.get(stored.id) ?? stored, deep)
    if (!isWanted(row, { all, query })) continue
    if (rows.length === limit) return { rows, more: true }
    rows.push(row)
  }
  if (skipping) throw new Refusal('INVALID_ARGUMENT', 'That cursor is not from this list. List again without it.')
  return { rows, more: false }
}

export async function list(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { parentId, ...request }: Request<'list'>,
): Promise<Replies['list']> {
  const parent = parentId === undefined ? caller.activation?.agent : ownDescendant(agents, caller, parentId)
  const catalog = agents.catalogOf(workspaceKeyOf(caller.context.workspace))
  await catalog.scan()
  for (;;) {
    const found = page(live, catalog, parent?.id, request)
    if (found) return found
  }
}
