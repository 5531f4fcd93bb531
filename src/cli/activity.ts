// Follows agents' logs and turns their events into lines for a terminal.

import { setTimeout } from 'node:timers/promises'
import type { Replies, Request } from '../runtime/contract/api.ts'
import type { Logged } from '../runtime/contract/events.ts'
import type { Now } from '../runtime/contract/now.ts'
import { type Step, stepsOf } from '../runtime/contract/steps.ts'
import { shortLine } from '../runtime/util/text.ts'
import type { AdminService } from './admin.ts'
import { LiveLines } from './live-lines.ts'
import type { Text } from './output.ts'

const POLL_MS = 250
const LINE_CHARS = 160
const MOST_STEPS_NAMED = 30

function shorten(text: string): string {
  return shortLine(text, LINE_CHARS)
}

function lineOf(agentId: string, at: number, [style, verb, what]: Step): Text {
  const time = new Date(at).toTimeString().slice(0, 8)
  return [['dim', `${time} ${agentId} `], [style, verb], ` ${shorten(what)}`]
}

/** The lines that `run` and `watch` print for an event. */
export function activityLines(agentId: string, event: Logged): Text[] {
  return stepsOf(event).map((step) => lineOf(agentId, event.at, step))
}

export interface Feed {
  /** The agents to read in this poll. */
  agents(): Promise<string[]>
  /** Earlier events are left out. */
  since: number
  show(agentId: string, event: Logged): void
  /** Takes lines on waits, streaming text and the output of commands. */
  showLive?: (line: Text) => void
  /** Takes an agent's state at each poll. */
  showNow?: (agentId: string, now: Now | undefined) => void
}

export async function withDescendants(
  service: AdminService,
  id: string,
  options: Pick<Request<'list'>, 'withoutSteps' | 'stepsSince'> = {},
): Promise<string[]> {
  const { rows } = await service.list({ scope: 'descendants', parentId: id, all: true, ...options })
  return [id, ...rows.map((row) => row.agent_id)]
}

/** To the end of a log, which may take several replies. */
async function readOn(
  service: AdminService,
  agentId: string,
  offset: number,
  since: number,
): Promise<Replies['events']> {
  const reply = await service.events({ agentId, offset })
  const events = reply.events.filter(({ at }) => at >= since)
  if (!reply.live || reply.now || reply.offset === offset) return { ...reply, events }
  const rest = await readOn(service, agentId, reply.offset, since)
  return { ...rest, events: [...events, ...rest.events] }
}

/** Passes only the first of a workflow's steps that are done, and of those that failed. Its live lines count the rest. */
function firstSteps(): (event: Logged) => boolean {
  const seen = { done: 0, failed: 0 }
  return (event) => {
    if (event.type === 'message') Object.assign(seen, { done: 0, failed: 0 })
    if (event.type !== 'call-ended') return true
    return ++seen[(event.failure ?? event.error) === undefined ? 'done' : 'failed'] <= MOST_STEPS_NAMED
  }
}

/** Shows events as they are logged, and the last ones after `until` aborts. It marks no notice as read. */
export async function follow(service: AdminService, feed: Feed, until: AbortSignal): Promise<void> {
  const followed = new Map<string, { offset: number; lines: LiveLines; passes: (event: Logged) => boolean }>()
  for (;;) {
    const isLast = until.aborted
    const newEvents: [string, Logged][] = []
    const liveLines: Text[] = []
    for (const agentId of await feed.agents()) {
      const { offset: from = 0, lines = new LiveLines(), passes = firstSteps() } = followed.get(agentId) ?? {}
      const { events, offset, now } = await readOn(service, agentId, from, feed.since)
      for (const event of events) if (!feed.showLive || passes(event)) newEvents.push([agentId, event])
      followed.set(agentId, { offset, lines, passes })
      feed.showNow?.(agentId, now)
      const step = lines.next(now, Date.now())
      if (step) liveLines.push(lineOf(agentId, Date.now(), step))
    }
    for (const [agentId, event] of newEvents.sort(([, a], [, b]) => a.at - b.at)) feed.show(agentId, event)
    if (isLast) return
    for (const line of liveLines) feed.showLive?.(line)
    await setTimeout(POLL_MS, undefined, { signal: until }).catch(() => {})
  }
}
