import * as z from 'zod'
import { type Replies, requests, type Service } from '../../runtime/contract/api.ts'
import { parseArguments } from '../../runtime/contract/errors.ts'
import type { Now } from '../../runtime/contract/now.ts'
import { type Item, itemsOf } from './items.ts'
import { readDiff, readPatch, type ShownDiff } from './patch.ts'

const inputs = {
  survey: requests.survey,
  transcript: requests.events,
  diff: z.object({ agentId: z.string() }),
  patch: z.object({ agentId: z.string(), key: z.string(), offset: z.int().nonnegative() }),
  send: requests.send,
  interrupt: requests.interrupt,
  /** The page has displayed these notices of one agent, so they can be marked read. */
  shown: z.object({ agentId: z.string(), noticeIds: z.array(z.string()) }),
}
export type RouteInputs = { [Name in keyof typeof inputs]: z.infer<(typeof inputs)[Name]> }

export interface RouteOutputs extends Pick<Replies, 'survey' | 'send' | 'interrupt'> {
  transcript: { items: Item[]; offset: number; now?: Now }
  diff: ShownDiff
  patch: { text: string; next?: number }
  shown: null
}

/** The handlers of `POST /api/NAME`: all that the page may ask of the runtime. */
export function routesOf(service: Service): {
  [Name in keyof RouteInputs]: (input: unknown) => Promise<RouteOutputs[Name]>
} {
  return {
    survey: (input) => service.survey(parseArguments(inputs.survey, input)),
    send: (input) => service.send(parseArguments(inputs.send, input)),
    interrupt: (input) => service.interrupt(parseArguments(inputs.interrupt, input)),
    async transcript(input) {
      const { events, offset, now } = await service.events(parseArguments(inputs.transcript, input))
      return { items: events.flatMap(itemsOf), offset, now }
    },
    diff: (input) => readDiff(service, parseArguments(inputs.diff, input).agentId),
    patch: (input) => readPatch(service, parseArguments(inputs.patch, input)),
    async shown(input) {
      const { agentId, noticeIds } = parseArguments(inputs.shown, input)
      // The page also sees notices that are not yet synced or that belong to a host. `collect` leaves both out.
      const { notices } = await service.collect({ about: [agentId] })
      const ours = new Set(notices.map((notice) => notice.notice_id))
      return service.markRead({ noticeIds: noticeIds.filter((id) => ours.has(id)) })
    },
  }
}
