// The library's `wait`. A program that is run again hears what its first run heard, from calls that did nothing.

import type { OpenRequest, Repeated, Service } from './contract/api.ts'
import { Refusal } from './contract/errors.ts'
import { isSettlement, type Notice } from './contract/notice.ts'

export interface CallOptions {
  /** The live agent in whose name the call is made. Default: the root. */
  parent?: string
  signal?: AbortSignal
}

export interface WaitOptions extends CallOptions {
  until?: 'all' | 'any'
  /** Hears once of each request for access below the root's children. The wait goes on when it has returned. */
  onRequest?: (request: OpenRequest) => unknown
}

async function takeNotices(service: Service, agentIds: string[], again: boolean): Promise<Notice[]> {
  const all: Notice[] = []
  for (let about = agentIds; ; ) {
    const { notices, more } = await service.collect({ about, again, whole: true })
    await service.markRead({ noticeIds: notices.map((notice) => notice.notice_id) })
    all.push(...notices)
    if (more === 0 || notices.length === 0) return all
    const settled = new Set(notices.filter(isSettlement).map((notice) => notice.agent_id))
    about = about.filter((id) => !settled.has(id))
  }
}

export class Waits {
  /** What repeated calls were told and no wait has returned, by notice id. */
  private readonly repeats = new Map<string, Notice>()
  /** The agents whose latest call had a `callId`, until a wait has returned its end. True if that is among the repeats. */
  private readonly isOver = new Map<string, boolean>()

  /** `adoptsAll` takes over the children of every server that is gone, and not only those that a wait names. */
  constructor(
    private readonly serviceAs: (agent: string | undefined) => Service,
    private readonly adoptsAll: boolean,
  ) {}

  /** After each message that the root has sent. */
  expect({ agentId, again }: Repeated & { agentId: string }, hasOwnId: boolean): void {
    for (const [id, notice] of this.repeats)
      if (notice.agent_id === agentId && !isSettlement(notice)) this.repeats.delete(id)
    if (again) this.repeats.set(again.notice_id, again)
    if (hasOwnId) this.isOver.set(agentId, again !== undefined && isSettlement(again))
    else this.isOver.delete(agentId)
  }

  /** For a notice that the program has got. */
  heard(notice: Notice): void {
    const { notice_id, agent_id } = notice
    this.repeats.delete(notice_id)
    const hasMore = [...this.repeats.values()].some((each) => each.agent_id === agent_id)
    if (isSettlement(notice) && !hasMore) this.isOver.delete(agent_id)
  }

  async wait(ids: string[] | undefined, options: WaitOptions = {}): Promise<Notice[]> {
    const { parent, signal, until = 'all', onRequest } = options
    if (onRequest && parent !== undefined)
      throw new Refusal(
        'INVALID_ARGUMENT',
        'Only the root hears of requests for access. Leave out parent or onRequest.',
      )
    const service = this.serviceAs(parent)
    const isRoot = parent === undefined
    const named = ids ?? (isRoot ? await this.everyChild(service, signal) : undefined)
    const open = isRoot && Array.isArray(named) ? named.filter((id) => !this.isOver.get(id)) : named
    const hasQuestion = isRoot && [...this.repeats.values()].some((notice) => !isSettlement(notice))
    const isDone = hasQuestion || (until === 'any' && open?.length !== named?.length)
    const adopt = this.adoptsAll || (Array.isArray(ids) && 'named')
    const request = { agentIds: open, until, adopt, requests: onRequest !== undefined } as const
    const { agentIds, asked } = await service.wait({ ...request, ...(isDone && { deadline: 0 }) }, signal)
    if (asked) {
      const { requests } = await service.approvals({})
      for (const each of requests) if (asked.includes(each.request_id)) await onRequest?.(each)
      return this.wait(ids, options)
    }
    const taken = await takeNotices(service, agentIds, named !== undefined)
    if (!isRoot) return taken
    const fresh = new Set(taken.map(({ notice_id }) => notice_id))
    const all = [...[...this.repeats.values()].filter(({ notice_id }) => !fresh.has(notice_id)), ...taken]
    this.repeats.clear()
    for (const notice of all) this.heard(notice)
    return all
  }

  /** The runtime does not count a child as this process's if another that still runs made the same call first. */
  private async everyChild(service: Service, signal: AbortSignal | undefined): Promise<string[] | undefined> {
    if (this.isOver.size === 0) return undefined
    const { agentIds } = await service.wait({ until: 'all', deadline: 0, adopt: this.adoptsAll }, signal)
    return [...new Set([...agentIds, ...this.isOver.keys()])]
  }
}
