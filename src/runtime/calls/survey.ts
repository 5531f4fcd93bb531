import { statSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import type { Activity, Replies, Request, Row } from '../contract/api.ts'
import { isAgentId } from '../contract/ids.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { LiveAgents } from '../engine/live-agents.ts'
import { type ActivityFold, emptyActivityFold, foldActivity } from '../session/activity.ts'
import { progressOf } from '../session/run-progress.ts'
import { summaryOf } from '../session/run.ts'
import type { Catalog, CatalogRow } from '../store/catalog.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { tail } from '../store/tail.ts'
import { isShortage } from '../util/errno.ts'
import { allHandled } from '../util/exhaustive.ts'
import { list } from './list.ts'

/** Surveying must not stall the children that are working. */
const BYTES_BETWEEN_PAUSES = 256 * 1024

/** A log's activity so far, so that a second survey reads only what was appended. */
interface ReadSoFar extends ActivityFold {
  /** Detects a log that was replaced by another file. */
  identity: string
  offset: number
}

/** By workspace, the logs of its latest survey and no others. */
const surveyed = new WeakMap<Catalog, Map<string, ReadSoFar>>()

/** Undefined for a log that cannot be read just now, which must not hide the others. */
async function readAppended(
  path: string,
  before: ReadSoFar | undefined,
  pace: (bytes: number) => Promise<void>,
): Promise<ReadSoFar | undefined> {
  try {
    const { ino, birthtimeMs, size } = statSync(path)
    const identity = `${ino}:${birthtimeMs}`
    const seen =
      before?.identity === identity && before.offset <= size ? before : { identity, offset: 0, ...emptyActivityFold() }
    for (let more = seen.offset < size; more; ) {
      const read = tail(path, seen.offset, BYTES_BETWEEN_PAUSES)
      const bytes = read.offset - seen.offset
      for (const event of read.events) foldActivity(seen, event)
      seen.offset = read.offset
      more = read.more
      await pace(bytes)
    }
    return seen
  } catch (error) {
    if (isShortage(error)) throw error
    return undefined
  }
}

function activityOf(fold: ActivityFold | undefined, row: Row, live: LiveAgents): Activity | undefined {
  if (!fold?.run) return fold?.activity
  const progress = progressOf(fold.run, live.has(row.agent_id) ? live : undefined)
  return { ...fold.activity, workflow: { ...progress, summary: summaryOf(fold.run) } }
}

/** Every agent of the workspace with its activity, for the command line and the dashboard. Not offered to models. */
export async function survey(
  core: Core<'agents' | 'live'>,
  caller: Caller,
  { stepsSince, ...rest }: Request<'survey'>,
): Promise<Replies['survey']> {
  allHandled(rest)
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  const catalog = core.agents.catalogOf(workspaceKey)
  const at = Date.now()
  const leftOut = new Set<string>()
  const leaveOut = (step: CatalogRow): void => catalog.subtreeOf(step.id).forEach((id) => leftOut.add(id))
  const { rows } = await list(core, caller, { scope: 'descendants', all: true, stepsSince }, undefined, leaveOut)
  let unpaused = 0
  const pace = async (bytes: number): Promise<void> => {
    unpaused += bytes
    if (unpaused < BYTES_BETWEEN_PAUSES) return
    unpaused = 0
    await setImmediate()
  }
  const present = (leftOut.size > 0 && surveyed.get(catalog)) || new Map<string, ReadSoFar>()
  for (const row of rows) {
    const id = row.agent_id
    if (!('status' in row && isAgentId(id))) continue
    const seen = await readAppended(
      core.agents.store.pathOf({ workspaceKey, id }),
      surveyed.get(catalog)?.get(id),
      pace,
    )
    if (seen) present.set(id, seen)
  }
  surveyed.set(catalog, present)
  const agents = rows.map((row) => ({ ...row, activity: activityOf(present.get(row.agent_id), row, core.live) }))
  const others = core.live.all().filter(({ agent }) => agent.workspaceKey !== workspaceKey)
  const elsewhere = [...new Set(others.map(({ agent }) => agent.session.header.workspace))]
  return {
    workspace: caller.context.workspace,
    agents,
    elsewhere,
    ...(stepsSince !== undefined && { at, left_out: leftOut.size }),
  }
}
