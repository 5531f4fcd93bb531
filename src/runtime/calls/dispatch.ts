// Hands a call of the service to its method's file.

import { type Method, type Replies, type Request, takesEffect } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Caller } from '../engine/caller.ts'
import type { WholeCore } from '../engine/core.ts'
import { DamagedLog } from '../store/format.ts'
import { patiently } from '../util/shortage.ts'
import { approvals } from './approvals.ts'
import { collect } from './collect.ts'
import { cost } from './cost.ts'
import { decide } from './decide.ts'
import { definitions } from './definitions.ts'
import { events } from './events.ts'
import { interrupt } from './interrupt.ts'
import { land } from './land.ts'
import { list } from './list.ts'
import { markRead } from './mark-read.ts'
import { outcome } from './outcome.ts'
import { withOwnId } from './own-id.ts'
import { news } from './news.ts'
import { progress } from './progress.ts'
import { read } from './read.ts'
import { reclaim } from './reclaim.ts'
import { remove } from './remove.ts'
import { report } from './report.ts'
import { send } from './send.ts'
import { start } from './start.ts'
import { survey } from './survey.ts'
import { wait } from './wait.ts'
import { wake } from './wake.ts'
import { withdraw } from './withdraw.ts'
import { workflow } from './workflow.ts'

type Handlers = {
  [Name in Method]: (
    core: WholeCore,
    caller: Caller,
    request: Request<Name>,
    signal?: AbortSignal,
  ) => Replies[Name] | Promise<Replies[Name]>
}
const handlers: Handlers = {
  start: withOwnId(start, () => true),
  send: withOwnId(send),
  workflow: withOwnId(workflow, ({ resumeFrom }) => resumeFrom === undefined),
  land: withOwnId(land),
  withdraw,
  interrupt,
  report,
  approvals,
  decide,
  wait,
  outcome,
  collect,
  markRead,
  wake,
  news,
  list,
  definitions,
  read,
  progress,
  survey,
  cost,
  events,
  remove,
  reclaim,
}

/** How long a call waits for a descriptor before it is refused. */
const SHORTAGE_MS = 10_000

function refusalFor({ damage, message }: DamagedLog): Refusal {
  if (damage === 'unavailable')
    return new Refusal('UNAVAILABLE', `${message}. Check the disk and the file, and try again.`)
  const fix = damage === 'unsupported' ? 'Update subagent-mcp' : 'Restore the file from a backup'
  return new Refusal('NOT_RESUMABLE', `${message}, and was left as it is. ${fix}, or start a new agent.`)
}

export async function dispatch<Name extends Method>(
  core: WholeCore,
  caller: Caller,
  method: Name,
  request: Request<Name>,
  signal?: AbortSignal,
): Promise<Replies[Name]> {
  const { store } = core.agents
  store.checkOpen()
  try {
    const handle = (): Promise<Replies[Name]> =>
      patiently(() => handlers[method](core, caller, request, signal), { signal, patienceMs: SHORTAGE_MS })
    const reply = await (caller.activation?.despiteDisk(handle, signal) ?? handle())
    // What is in memory after the seal is not what the next runtime will find.
    if (!takesEffect(request)) store.checkOpen()
    return reply
  } catch (error) {
    store.checkOpen()
    throw error instanceof DamagedLog ? refusalFor(error) : error
  }
}
