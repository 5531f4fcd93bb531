import type { Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { ownedBy } from '../engine/unread.ts'
import type { Pending } from '../session/session.ts'

export function markRead({ agents }: Core<'agents'>, caller: Caller, { noticeIds }: Request<'markRead'>): null {
  const among = (pending: Pending[]): string[] =>
    pending.map(({ notice }) => notice.notice_id).filter((id) => noticeIds.includes(id))
  if (caller.activation) {
    const { agent } = caller.activation
    const notices = among(agent.session.unread)
    if (notices.length > 0) agent.append({ type: 'read', notices })
    return null
  }
  for (const child of ownedBy(agents, caller.context)) {
    const notices = among(child.session.outbox)
    if (notices.length === 0) continue
    child.appendOrRemember({ type: 'delivered', notices })
    agents.closeIfDone(child)
  }
  return null
}
