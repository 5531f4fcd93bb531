import * as z from 'zod'
import { type OpenRequest, type Replies, requests, type Service } from '../../runtime/contract/api.ts'
import type { Spent } from '../../runtime/contract/cost.ts'
import { asRefusal, parseArguments } from '../../runtime/contract/errors.ts'
import type { Now } from '../../runtime/contract/now.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { type Item, itemsOf } from './items.ts'
import type { OwnNotices } from './own-notices.ts'
import { readDiff, readPatch, type ShownDiff } from './patch.ts'

const inputs = {
  /** Asks nothing of the runtime, so it tells the page which of the two does not answer. */
  ping: z.object({}),
  survey: requests.survey,
  /** With `ifRunning` it starts no runtime, and gives null if there is none. */
  overview: requests.survey.extend({ ifRunning: z.boolean().optional() }),
  today: z.object({}),
  /** A workflow may have received thousands of answers, which its steps show. */
  transcript: requests.events.extend({ withoutReceived: z.boolean().optional() }),
  diff: z.object({ agentId: z.string() }),
  patch: z.object({ agentId: z.string(), key: z.string(), offset: z.int().nonnegative() }),
  send: requests.send,
  interrupt: requests.interrupt,
  land: requests.land,
  withdraw: requests.withdraw,
  decide: requests.decide.omit({ by: true }),
  /** Marks these notices of one agent read, before `ui` does so by itself. */
  shown: z.object({ agentId: z.string(), noticeIds: z.array(z.string()) }),
}
export type RouteInputs = { [Name in keyof typeof inputs]: z.infer<(typeof inputs)[Name]> }

export type Overview = Replies['survey'] & {
  requests: OpenRequest[]
  /** What the page needs of them, or why they cannot be read. `revision` changes when they do. */
  settings: { revision?: number; maxCostPerDay?: number; problem?: string }
}

export interface RouteOutputs extends Pick<Replies, 'survey' | 'send' | 'interrupt' | 'land' | 'withdraw' | 'decide'> {
  ping: null
  overview: Overview | null
  today: Spent
  transcript: { items: Item[]; offset: number; now?: Now }
  diff: ShownDiff
  patch: { text: string; next?: number }
  shown: null
}

export interface Connections {
  /** Reads no settings and owns no agent. So it works through a typo, and no work can come to run on its defaults. */
  admin: Pick<Service, 'survey' | 'cost' | 'events' | 'read' | 'interrupt' | 'withdraw' | 'approvals' | 'decide'>
  /** For what gives an agent work, which runs on this process's settings and keys. */
  root: { service: Service; context(): Promise<Context> }
  isRunning: () => Promise<boolean>
}

/** All that the page may ask of the runtime. `ownNotices` is for a connection that no model reads. */
export function routesOf(
  { admin, root, isRunning }: Connections,
  ownNotices?: OwnNotices,
): { [Name in keyof RouteInputs]: (input: unknown) => Promise<RouteOutputs[Name]> } {
  let last: Context | undefined
  let revision = 0
  function settingsOf(context: Context): Overview['settings'] {
    if (context !== last) revision += 1
    last = context
    return { revision, maxCostPerDay: context.settings.limits.maxCostPerDay ?? undefined }
  }
  async function followed<Reply extends { agentId: string }>(accepted: Promise<Reply>): Promise<Reply> {
    const { agentId } = await accepted
    ownNotices?.follow(agentId)
    return accepted
  }
  return {
    ping: async () => null,
    survey: (input) => admin.survey(parseArguments(inputs.survey, input)),
    async overview(input) {
      const { ifRunning, ...request } = parseArguments(inputs.overview, input)
      if (ifRunning && !(await isRunning())) return null
      const settings = await root.context().then(settingsOf, (error) => ({ problem: asRefusal(error).detail }))
      const survey = await admin.survey(request)
      // An older runtime has no such call, and no such agent.
      const isAsked = survey.agents.some(
        (row) => 'status' in row && ['answer', 'approval'].includes(row.waiting_for ?? ''),
      )
      return { ...survey, settings, requests: isAsked ? (await admin.approvals({})).requests : [] }
    },
    today: async () => (await admin.cost({ days: 1 })).total,
    // A closed window's notices stay for the next host, since `ownNotices` would read them unseen.
    send: (input) => followed(root.service.send({ ...parseArguments(inputs.send, input), adopt: false })),
    land: (input) => followed(root.service.land({ ...parseArguments(inputs.land, input), adopt: false })),
    interrupt: (input) => admin.interrupt(parseArguments(inputs.interrupt, input)),
    withdraw: (input) => admin.withdraw(parseArguments(inputs.withdraw, input)),
    decide: (input) => admin.decide({ ...parseArguments(inputs.decide, input), by: 'dashboard' }),
    async transcript(input) {
      const { withoutReceived, ...request } = parseArguments(inputs.transcript, input)
      const { events, offset, now } = await admin.events(request)
      const shown = events.filter(({ type }) => !withoutReceived || type !== 'received')
      return { items: shown.flatMap(itemsOf), offset, now }
    },
    diff: (input) => readDiff(admin, parseArguments(inputs.diff, input).agentId),
    patch: (input) => readPatch(admin, parseArguments(inputs.patch, input)),
    async shown(input) {
      const { agentId, noticeIds } = parseArguments(inputs.shown, input)
      // The page also sees notices that are not yet synced or that belong to a host. `collect` leaves both out.
      const { notices } = await root.service.collect({ about: [agentId] })
      const ours = new Set(notices.map((notice) => notice.notice_id))
      return root.service.markRead({ noticeIds: noticeIds.filter((id) => ours.has(id)) })
    },
  }
}
