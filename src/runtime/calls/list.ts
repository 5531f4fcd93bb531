import type { Definition, Replies, Request, Row, Status } from '../contract/api.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller, Core } from '../engine/core.ts'
import { Refusal } from '../contract/errors.ts'
import type { AgentId } from '../contract/ids.ts'
import type { Mode } from '../contract/settings.ts'
import type { Catalog, CatalogRow } from '../store/catalog.ts'
import { workspaceKeyOf } from '../store/store.ts'

export function statusOf({ live }: Core, id: AgentId, mode: Mode): Status {
  const activation = live.get(id)
  if (activation) return activation.isIdle ? 'idle' : 'running'
  return mode === 'one-shot' ? 'done' : 'ready'
}

function* walk(catalog: Catalog, parent: AgentId | undefined, deep: boolean): Generator<CatalogRow> {
  for (const row of catalog.childrenOf(parent)) {
    yield row
    if (deep) yield* walk(catalog, row.id, deep)
  }
}

function rowOf(core: Core, catalog: Catalog, stored: CatalogRow, deep: boolean): Row {
  if ('damage' in stored) return { agent_id: stored.id, diagnostic: stored.damage }
  const status = statusOf(core, stored.id, stored.mode)
  return {
    agent_id: stored.id,
    label: stored.label,
    status,
    provider: stored.provider,
    has_children: catalog.childrenOf(stored.id).length > 0,
    ...(!core.live.has(stored.id) && stored.stopReason && { stop_reason: stored.stopReason }),
    ...(deep && { ...(stored.parent && { parent_id: stored.parent }), depth: stored.depth }),
  }
}

function isWanted(row: Row, { all, query }: Request<'list'>): boolean {
  if (!all && 'status' in row && row.status === 'done') return false
  const words =
    'diagnostic' in row ? [row.agent_id, row.diagnostic] : [row.agent_id, row.label, row.provider, row.status]
  return query === undefined || words.some((word) => word.toLowerCase().includes(query.trim().toLowerCase()))
}

/** Undefined if a row turned out to belong elsewhere, so that the walk must start over. */
function page(
  core: Core,
  catalog: Catalog,
  parent: AgentId | undefined,
  request: Request<'list'>,
): Replies['list'] | undefined {
  const deep = request.scope === 'descendants'
  const rows: Row[] = []
  let skipping = request.after !== undefined
  for (const stored of walk(catalog, parent, deep)) {
    if (skipping) {
      skipping = stored.id !== request.after
      continue
    }
    if (!core.live.has(stored.id) && !catalog.refresh(stored)) return undefined
    const row = rowOf(core, catalog, catalog.get(stored.id) ?? stored, deep)
    if (!isWanted(row, request)) continue
    if (rows.length === request.limit) return { rows, more: true }
    rows.push(row)
  }
  if (skipping) throw new Refusal('INVALID_ARGUMENT', 'That cursor is not from this list. List again without it.')
  return { rows, more: false }
}

export async function list(core: Core, caller: Caller, request: Request<'list'>): Promise<Replies['list']> {
  const parent =
    request.parentId === undefined ? caller.activation?.agent : ownDescendant(core, caller, request.parentId)
  const catalog = core.agents.catalogOf(workspaceKeyOf(caller.context.workspace))
  await catalog.scan()
  for (;;) {
    const found = page(core, catalog, parent?.id, request)
    if (found) return found
  }
}

export async function definitions(core: Core, { context }: Caller): Promise<Replies['definitions']> {
  const providers = core.registry.providers(context).map((provider): Definition => {
    const problem = provider.problem?.(context)
    return {
      kind: 'provider',
      name: provider.name,
      description: problem ? `Not available: ${problem}` : provider.description,
    }
  })
  const agents = [...(await core.namedAgents(context))]
  return [...providers, ...agents.map(([name, { description }]): Definition => ({ kind: 'agent', name, description }))]
}
