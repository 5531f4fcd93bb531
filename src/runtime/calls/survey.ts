import { statSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import type { Activity, Replies, Request } from '../contract/api.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller, Core } from '../engine/core.ts'
import type { Logged } from '../contract/events.ts'
import { isAgentId } from '../contract/ids.ts'
import { list } from './list.ts'
import type { Catalog } from '../store/catalog.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { tail } from '../store/tail.ts'

// What a person watches through the command line and the dashboard. No model is served any of it.

const MOST_TURNS = 50
/** A reply must fit in a frame of the socket, however long the log. */
const REPLY_BYTES = 4 * 1024 * 1024
/** Surveying must not stall the children that are working. */
const BYTES_BETWEEN_PAUSES = 256 * 1024

/** A log's activity so far, so that a second survey reads only what was appended. */
interface Seen {
  /** Tells the file from one that was put in its place. */
  identity: string
  offset: number
  activity: Activity
}

/** By workspace, the logs of its latest survey and no others. */
const surveyed = new WeakMap<Catalog, Map<string, Seen>>()

function advance(activity: Activity, event: Logged): void {
  if (event.type !== 'delivered' && event.type !== 'adopted') activity.updated_at = event.at
  switch (event.type) {
    case 'header':
      activity.created_at = event.at
      break
    case 'descriptor':
      activity.model = event.model
      break
    case 'usage':
      activity.usage.input_tokens += event.usage.input_tokens
      activity.usage.output_tokens += event.usage.output_tokens
      activity.usage.cached_input_tokens += event.usage.cached_input_tokens ?? 0
      break
    case 'turn-started':
      activity.turns = [...activity.turns.slice(1 - MOST_TURNS), { started_at: event.at }]
      break
    case 'turn-ended':
      Object.assign(activity.turns.at(-1) ?? {}, { ended_at: event.at, stop_reason: event.stopReason })
      break
    case 'settled':
      activity.branch = event.notice.branch
      break
    default:
  }
}

/** Undefined for a log that cannot be read just now, which must not hide the others. */
async function catchUp(
  path: string,
  before: Seen | undefined,
  pace: (bytes: number) => Promise<void>,
): Promise<Seen | undefined> {
  try {
    const { ino, birthtimeMs, size } = statSync(path)
    const identity = `${ino}:${birthtimeMs}`
    const usage = { input_tokens: 0, output_tokens: 0, cached_input_tokens: 0 }
    const seen =
      before?.identity === identity && before.offset <= size
        ? before
        : { identity, offset: 0, activity: { created_at: 0, updated_at: 0, usage, turns: [] } }
    for (let more = seen.offset < size; more; ) {
      const read = tail(path, seen.offset, BYTES_BETWEEN_PAUSES)
      const bytes = read.offset - seen.offset
      for (const event of read.events) advance(seen.activity, event)
      seen.offset = read.offset
      more = read.more
      await pace(bytes)
    }
    return seen
  } catch {
    return undefined
  }
}

export async function survey(core: Core, caller: Caller): Promise<Replies['survey']> {
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  const catalog = core.agents.catalogOf(workspaceKey)
  const { rows } = await list(core, caller, { scope: 'descendants', all: true })
  let unpaused = 0
  const pace = async (bytes: number): Promise<void> => {
    unpaused += bytes
    if (unpaused < BYTES_BETWEEN_PAUSES) return
    unpaused = 0
    await setImmediate()
  }
  const present = new Map<string, Seen>()
  for (const row of rows) {
    const id = row.agent_id
    if (!('status' in row && isAgentId(id))) continue
    const seen = await catchUp(core.agents.store.pathOf({ workspaceKey, id }), surveyed.get(catalog)?.get(id), pace)
    if (seen) present.set(id, seen)
  }
  surveyed.set(catalog, present)
  const agents = rows.map((row) => ({ ...row, activity: present.get(row.agent_id)?.activity }))
  const others = [...core.live.values()].filter(({ agent }) => agent.workspaceKey !== workspaceKey)
  const elsewhere = [...new Set(others.map(({ agent }) => agent.session.header.workspace))]
  return { workspace: caller.context.workspace, agents, elsewhere }
}

/** `live` also holds while part of the log is left, so that whoever follows an agent to its end misses nothing. */
export function events(core: Core, caller: Caller, { agentId, offset }: Request<'events'>): Replies['events'] {
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  // The root may watch any log of its workspace, a damaged one too, and need not have it all parsed for each look.
  const isRoots = !caller.activation && isAgentId(agentId) && core.agents.store.has({ workspaceKey, id: agentId })
  const id = isRoots ? agentId : ownDescendant(core, caller, agentId).id
  const { more, ...read } = tail(core.agents.store.pathOf({ workspaceKey, id }), offset, REPLY_BYTES)
  return { ...read, live: more || core.live.has(id) }
}
