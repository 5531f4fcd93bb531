import type { Replies, Request } from '../contract/api.ts'
import type { Attachment } from '../contract/attachment.ts'
import type { Entry, Logged } from '../contract/events.ts'
import { isAgentId } from '../contract/ids.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { nowOf } from '../engine/now.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { tail } from '../store/tail.ts'
import { allHandled } from '../util/exhaustive.ts'

/** A reply must fit in a frame of the socket, however long the log. */
const REPLY_BYTES = 4 * 1024 * 1024

/** Whoever watches needs only the names of attachments, and their bytes might not fit in a frame. */
function withoutBytes<Item extends Logged | Entry>(item: Item): Item {
  const each: Logged | Entry = item
  if (each.type === 'seed') return { ...item, entries: each.entries.map(withoutBytes), native: undefined }
  if (each.type === 'message' && each.workflow) return { ...item, workflow: { ...each.workflow, caller: undefined } }
  if (each.type === 'changed' || !('files' in each)) return item
  return { ...item, files: each.files?.map((file): Attachment => ({ ...file, data: '' })) }
}

/** `live` also holds while part of the log is left, so that whoever follows an agent to its end misses nothing. */
export function events(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { agentId, offset, ...rest }: Request<'events'>,
): Replies['events'] {
  allHandled(rest)
  const workspaceKey = workspaceKeyOf(caller.context.workspace)
  // The root may watch any log of its workspace, a damaged one too, and without parsing all of it on each call.
  const isRootWatching = !caller.activation && isAgentId(agentId) && agents.store.has({ workspaceKey, id: agentId })
  const id = isRootWatching ? agentId : ownDescendant(agents, caller, agentId).id
  const { more, ...read } = tail(agents.store.pathOf({ workspaceKey, id }), offset, REPLY_BYTES)
  const activation = live.get(id)
  const now = activation && !more && { now: nowOf(activation) }
  return { ...read, events: read.events.map(withoutBytes), live: more || live.has(id), ...now }
}
