import { describeStatus, type Replies, type Request, type Row } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { type AgentId, isAgentId } from '../contract/ids.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { LiveAgents } from '../engine/live-agents.ts'
import { progressNow } from '../engine/now.ts'
import type { Catalog, CatalogRow } from '../store/catalog.ts'
import { answersIn, logMentions, searchForm } from '../store/search.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { allHandled } from '../util/exhaustive.ts'
import { isQuiet } from './quiet-steps.ts'

function isWorkflow(row: CatalogRow | undefined): boolean {
  return row !== undefined && 'steps' in row && row.steps !== undefined
}

/** Leaves a workflow's step out with its descendants, before anything is read of them. */
type SkipsStep = (step: CatalogRow) => boolean

/** In pre-order, and with a workflow's steps in any scope. The order is that of creation, which never changes, so a cursor keeps its place. */
function* walk(
  catalog: Catalog,
  parent: AgentId | undefined,
  how: Pick<Request<'list'>, 'scope' | 'order'> & { skipsStep: SkipsStep },
): Generator<CatalogRow> {
  const family = catalog.childrenOf(parent)
  const skips = parent && isWorkflow(catalog.get(parent)) ? how.skipsStep : undefined
  for (const row of how.order === 'newest' ? family.toReversed() : family) {
    if (skips?.(row)) continue
    yield row
    if (how.scope === 'descendants' || isWorkflow(row)) yield* walk(catalog, row.id, how)
  }
}

function rowOf(live: LiveAgents, catalog: Catalog, stored: CatalogRow, deep: boolean): Row {
  if ('damage' in stored) return { agent_id: stored.id, diagnostic: stored.damage }
  const status = live.statusOf(stored.id, stored.mode)
  const activation = live.get(stored.id)
  const waitingFor = activation?.waitingFor
  const steps = activation ? progressNow(activation)?.steps : stored.steps
  return {
    agent_id: stored.id,
    label: activation?.agent.session.descriptor.label ?? stored.label,
    status,
    provider: stored.provider,
    updated_at: Math.floor(activation?.agent.session.updatedAt ?? stored.updatedAt),
    has_children: catalog.childrenOf(stored.id).length > 0,
    ...(waitingFor && { waiting_for: waitingFor }),
    ...(!live.has(stored.id) && stored.stopReason && { stop_reason: stored.stopReason }),
    ...(steps && { steps }),
    ...(deep && { ...(stored.parent && { parent_id: stored.parent }), depth: stored.depth }),
  }
}

/** Undefined if a row turned out to belong elsewhere, so that the walk must start over. */
function page(
  live: LiveAgents,
  catalog: Catalog,
  parent: AgentId | undefined,
  {
    scope,
    order,
    all,
    after,
    limit,
    ...rest
  }: Omit<Request<'list'>, 'parentId' | 'query' | 'withoutSteps' | 'stepsSince'>,
  skipsStep: SkipsStep,
): Replies['list'] | undefined {
  allHandled(rest)
  const deep = scope === 'descendants'
  const rows: Row[] = []
  let skipping = after !== undefined
  for (const stored of walk(catalog, parent, { scope, order, skipsStep })) {
    if (skipping) {
      skipping = stored.id !== after
      continue
    }
    // A step counts as a child while it works for its workflow's caller.
    const worksForParent = live.has(stored.id) && live.get(stored.id)?.agent.parentId === parent
    if (!deep && stored.parent !== parent && !worksForParent) continue
    if (!live.has(stored.id) && !catalog.refresh(stored)) return undefined
    const row = rowOf(live, catalog, catalog.get(stored.id) ?? stored, deep)
    // A workflow that has ended can be resumed.
    if (!all && 'status' in row && row.status === 'done' && !row.steps) continue
    if (rows.length === limit) return { rows, more: true }
    rows.push(row)
  }
  if (skipping) throw new Refusal('INVALID_ARGUMENT', 'That cursor is not from this list. List again without it.')
  return { rows, more: false }
}

async function matches(
  { agents, live }: Core<'agents' | 'live'>,
  workspaceKey: string,
  row: Row,
  words: string,
): Promise<boolean> {
  const id = row.agent_id
  const hasThem = (text: string): boolean => searchForm(text).includes(words)
  if ('diagnostic' in row) return [id, row.diagnostic].some(hasThem)
  if ([id, row.label, row.provider, describeStatus(row)].some(hasThem)) return true
  // Every command that is given a shortened id asks for it, and must not read all the logs.
  if (isAgentId(words) || !isAgentId(id)) return false
  // These are in no settlement yet.
  if (answersIn(live.get(id)?.agent.session.tally.turns ?? []).some(hasThem)) return true
  return logMentions(agents.store.pathOf({ workspaceKey, id }), words)
}

export async function list(
  core: Core<'agents' | 'live'>,
  caller: Caller,
  { parentId, query = '', limit, withoutSteps, stepsSince, ...request }: Request<'list'>,
  signal?: AbortSignal,
  onLeftOut?: (step: CatalogRow) => void,
): Promise<Replies['list']> {
  const { agents, live } = core
  const parent = parentId === undefined ? caller.activation?.agent : ownDescendant(agents, caller, parentId)
  if (withoutSteps && parent?.session.run) return { rows: [], more: false }
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  const catalog = agents.catalogOf(workspaceKey)
  const words = searchForm(query).trim()
  const skipsStep: SkipsStep = (step) => {
    const skips = withoutSteps || (stepsSince !== undefined && isQuiet(agents, workspaceKey, step, stepsSince))
    if (skips) onLeftOut?.(step)
    return skips
  }
  await catalog.scan()
  let found: Replies['list'] | undefined
  while (!found)
    found = page(live, catalog, parent?.id, { ...request, limit: words === '' ? limit : undefined }, skipsStep)
  if (words === '') return found

  const rows: Row[] = []
  for (const row of found.rows) {
    signal?.throwIfAborted()
    if (!(await matches(core, workspaceKey, row, words))) continue
    if (rows.length === limit) return { rows, more: true }
    rows.push(row)
  }
  return { rows, more: false }
}
