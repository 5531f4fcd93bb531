import type { Replies, Request } from '../contract/api.ts'
import { clipNotice } from '../contract/notice-fit.ts'
import { isSettlement, type Notice } from '../contract/notice.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { requestRow, requestsDueTo } from '../engine/open-requests.ts'
import { countOrphans, unreadOf } from '../engine/unread.ts'
import { asAnswered } from '../session/listeners.ts'
import { allHandled } from '../util/exhaustive.ts'

/** More notices than this never fit in one tool result. */
const MOST_AT_ONCE = 200

/** The caller's unread notices. It marks none of them read. */
export function collect(
  { agents, live, servers }: Core<'agents' | 'live' | 'servers'>,
  caller: Caller,
  { about: aboutIds, except: exceptIds, leave, again, whole, ...rest }: Request<'collect'>,
): Replies['collect'] {
  allHandled(rest)
  const about = new Set(aboutIds)
  const except = new Set(exceptIds)
  const left = new Set(leave)
  const isAnswered = ({ agent_id, notice_id }: Notice): boolean =>
    live.get(agent_id)?.agent.session.lastAnswered === notice_id
  const unread = unreadOf(agents, caller)
    // An agent's copy is in its own log, which does not say what it has sent.
    .map(({ notice }) => (isAnswered(notice) ? asAnswered(notice) : notice))
    .filter((notice) => about.has(notice.agent_id) || !left.has(notice.agent_id))
    .filter((notice) => about.has(notice.agent_id) || !(isSettlement(notice) && except.has(notice.agent_id)))
  const ordered = [
    ...unread.filter((notice) => about.has(notice.agent_id)),
    ...unread.filter((notice) => !about.has(notice.agent_id)),
  ]
  const settled = new Set(unread.filter(isSettlement).map((notice) => notice.agent_id))
  const running = [...about].flatMap((agentId) => {
    const { agent, status, waitingFor } = live.get(agentId) ?? {}
    // Only its own parent can answer it.
    const asksAnother = waitingFor === 'answer' && agent?.parentId !== caller.activation?.agent.id
    return status ? [{ agentId, status, ...(waitingFor && !asksAnother && { waitingFor }) }] : []
  })
  const repeated = again ? [...about].filter((id) => !settled.has(id) && !live.has(id)) : []
  const repeats = repeated.flatMap((id) => ownDescendant(agents, caller, id).session.lastSettlement ?? [])
  const taken = whole ? ordered : ordered.slice(0, MOST_AT_ONCE)
  const clip = (notice: Notice): Notice =>
    whole ? notice : clipNotice(notice, caller.context.settings.limits.resultChars)
  const orphans = caller.activation ? 0 : countOrphans({ agents, servers }, caller.context)
  const open = caller.activation ? [] : requestsDueTo({ agents, live }, caller.context)
  return {
    notices: [...taken, ...repeats].map(clip),
    unread: taken.length,
    more: ordered.length - taken.length + orphans,
    running,
    ...(open.length > 0 && { requests: open.map(({ agent, request }) => requestRow(agent, request)) }),
  }
}
