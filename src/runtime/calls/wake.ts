import { setTimeout } from 'node:timers/promises'
import type { Replies, Request } from '../contract/api.ts'
import type { Caller, Core } from '../engine/core.ts'
import { announcedBy, ownedBy } from '../engine/delivery.ts'
import type { Pending } from '../session/session.ts'

/** A notice must stay unread from one look to the next: a tool call in progress may be about to carry it. */
const LOOK_MS = 500

/** A model that ignores a notice is not woken for it again. */
const wokenFor = new WeakSet<Pending>()

export async function wake(
  core: Core,
  _: Caller,
  request: Request<'wake'>,
  signal?: AbortSignal,
): Promise<Replies['wake']> {
  const { servers, live } = core
  const { hostPid } = request
  const isLatest = (): boolean => servers.wakers.get(hostPid) === request
  servers.wakers.set(hostPid, request)
  try {
    let seen = new Set<Pending>()
    while (isLatest()) {
      const children = servers.startedBy(hostPid).flatMap((context) => ownedBy(core, { context }))
      const news = children.flatMap(announcedBy).filter((pending) => pending.wakes && !wokenFor.has(pending))
      if (news.some((pending) => seen.has(pending))) {
        for (const pending of news) wokenFor.add(pending)
        return { due: true }
      }
      if (news.length === 0 && !children.some(({ id }) => live.has(id))) break
      seen = new Set(news)
      await setTimeout(LOOK_MS, undefined, { signal })
    }
    return { due: false }
  } finally {
    if (isLatest()) servers.wakers.delete(hostPid)
  }
}
