// Follows agents' logs and turns their events into lines for a terminal.

import { setTimeout } from 'node:timers/promises'
import type { Logged } from '../runtime/contract/events.ts'
import { type Step, stepsOf } from '../runtime/contract/steps.ts'
import { ellipsize, head, oneLine } from '../runtime/util/text.ts'
import type { AdminService } from './admin.ts'
import { LiveLines } from './live-lines.ts'
import type { Text } from './output.ts'

const POLL_MS = 250
const LINE_CHARS = 160

function shorten(text: string): string {
  return ellipsize(oneLine(head(text, LINE_CHARS * 10)), LINE_CHARS)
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
}

export async function withDescendants(service: AdminService, id: string): Promise<string[]> {
  const { rows } = await service.list({ scope: 'descendants', parentId: id, all: true })
  return [id, ...rows.map((row) => row.agent_id)]
}

/** Shows events as they are logged, and the last ones after `until` aborts. It marks no notice as read. */
export async function follow(service: AdminService, feed: Feed, until: AbortSignal): Promise<void> {
  const followed = new Map<string, { offset: number; lines: LiveLines }>()
  for (;;) {
    const isLast = until.aborted
    const newEvents: [string, Logged][] = []
    const liveLines: Text[] = []
    for (const agentId of await feed.agents()) {
      const { offset: from = 0, lines = new LiveLines() } = followed.get(agentId) ?? {}
      const { events, offset, now } = await service.events({ agentId, offset: from })
      followed.set(agentId, { offset, lines })
      const step = lines.next(now, Date.now())
      if (step) liveLines.push(lineOf(agentId, Date.now(), step))
      for (const event of events) if (event.at >= feed.since) newEvents.push([agentId, event])
    }
    for (const [agentId, event] of newEvents.sort(([, a], [, b]) => a.at - b.at)) feed.show(agentId, event)
    if (isLast) return
    for (const line of liveLines) feed.showLive?.(line)
    await setTimeout(POLL_MS, undefined, { signal: until }).catch(() => {})
  }
}
