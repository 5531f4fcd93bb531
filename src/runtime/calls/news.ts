import type { Replies, Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { newRequestsFor, requestsDueTo } from '../engine/open-requests.ts'
import { isDueTo, ownedBy } from '../engine/unread.ts'
import { allHandled } from '../util/exhaustive.ts'

/** What a host could be woken for. It marks nothing, since who has been woken must outlast this runtime. */
export function news(
  core: Core<'agents' | 'live' | 'servers'>,
  _: Caller,
  { hostPid, ...rest }: Request<'news'>,
): Replies['news'] {
  allHandled(rest)
  const { agents, live, servers } = core
  const children = servers.startedBy(hostPid).flatMap((context) => {
    const { server } = context
    const fresh = new Set(newRequestsFor(core, context))
    const requests = requestsDueTo(core, context).filter(({ request }) => fresh.has(request))
    return ownedBy(agents, context).map((child) => {
      const notices = child.syncedNotices().filter(isDueTo(server))
      const asked = requests.filter(({ agent }) => [agent.id, ...agent.session.header.ancestors].includes(child.id))
      return {
        agentId: child.id,
        server,
        isLive: live.has(child.id),
        isAwaited: servers.awaits(server, child.id),
        unread: [
          ...notices.flatMap(({ notice, wakes }) => (wakes ? [notice.notice_id] : [])),
          ...asked.map(({ request }) => request.id),
        ],
      }
    })
  })
  return { children, isPartial: servers.expectsAny }
}
