import type { Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { isDueTo, ownedBy } from '../engine/unread.ts'
import type { Pending } from '../session/state.ts'
import { allHandled } from '../util/exhaustive.ts'

export function markRead(
  { agents }: Core<'agents'>,
  { activation, context }: Caller,
  { noticeIds, ...rest }: Request<'markRead'>,
): null {
  allHandled(rest)
  const marked = (ids: string[]): string[] => ids.filter((id) => noticeIds.includes(id))
  const idsOf = (pending: Pending[]): string[] => pending.map(({ notice }) => notice.notice_id)
  if (activation) {
    const { unread, inbox } = activation.agent.session
    const answers = inbox.flatMap(({ id, answers }) => (answers === undefined ? [] : [id]))
    const notices = marked([...idsOf(unread), ...answers])
    if (notices.length > 0) activation.agent.record({ type: 'read', notices })
    return null
  }
  const { server } = context
  for (const child of ownedBy(agents, context)) {
    const notices = marked(idsOf(child.session.outbox.filter(isDueTo(server))))
    if (notices.length === 0) continue
    child.appendOrRemember({ type: 'delivered', notices, server })
    agents.closeIfDone(child)
  }
  return null
}
