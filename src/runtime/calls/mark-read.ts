import type { Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { ownedBy } from '../engine/unread.ts'
import type { Pending } from '../session/state.ts'
import { allHandled } from '../util/exhaustive.ts'

export function markRead(
  { agents }: Core<'agents'>,
  caller: Caller,
  { noticeIds, ...rest }: Request<'markRead'>,
): null {
  allHandled(rest)
  const markedIn = (pending: Pending[]): string[] =>
    pending.map(({ notice }) => notice.notice_id).filter((id) => noticeIds.includes(id))
  if (caller.activation) {
    const { agent } = caller.activation
    const notices = markedIn(agent.session.unread)
    if (notices.length > 0) agent.append({ type: 'read', notices })
    return null
  }
  for (const child of ownedBy(agents, caller.context)) {
    const notices = markedIn(child.session.outbox)
    if (notices.length === 0) continue
    child.appendOrRemember({ type: 'delivered', notices })
    agents.closeIfDone(child)
  }
  return null
}
