import { setTimeout } from 'node:timers/promises'
import type { Replies, Request } from '../contract/api.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { newRequestsFor } from '../engine/open-requests.ts'
import { noticesFor, ownedBy } from '../engine/unread.ts'
import type { AccessRequest, Pending } from '../session/state.ts'
import { allHandled } from '../util/exhaustive.ts'

/** A notice must stay unread from one poll to the next: a tool call in progress may be about to carry it. */
const POLL_MS = 500

type News = Pending | AccessRequest

/** A model that ignores a notice or a request is not woken for it again. */
const wokenFor = new WeakMap<News, number[]>()

export async function wake(
  { agents, live, servers }: Core<'agents' | 'live' | 'servers'>,
  _: Caller,
  { hostPid, ...rest }: Request<'wake'>,
  signal?: AbortSignal,
): Promise<Replies['wake']> {
  allHandled(rest)
  const { isLatest, end } = servers.beginWake(hostPid)
  try {
    let seen = new Set<News>()
    while (isLatest()) {
      const contexts = servers.startedBy(hostPid)
      const children = contexts.flatMap((context) => ownedBy(agents, context))
      const news = contexts
        .flatMap((context): News[] => [
          ...noticesFor(agents, context).filter(({ wakes }) => wakes),
          ...newRequestsFor({ agents, live }, context),
        ])
        .filter((pending) => !wokenFor.get(pending)?.includes(hostPid))
      if (news.some((pending) => seen.has(pending))) {
        for (const pending of news) wokenFor.set(pending, [...(wokenFor.get(pending) ?? []), hostPid])
        return { due: true }
      }
      if (news.length === 0 && !children.some(({ id }) => live.has(id))) break
      seen = new Set(news)
      await setTimeout(POLL_MS, undefined, { signal })
    }
    return { due: false }
  } finally {
    end()
  }
}
