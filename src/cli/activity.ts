// Follows agents' logs and turns their events into lines for a terminal.

import { setTimeout } from 'node:timers/promises'
import type { Logged, Part } from '../runtime/contract/events.ts'
import type { Landing, StopReason } from '../runtime/contract/notice.ts'
import { targetOf } from '../runtime/contract/sandbox.ts'
import { headlineOf, isFailedLanding } from '../runtime/contract/verdicts.ts'
import { ellipsize, head, oneLine } from '../runtime/util/text.ts'
import type { AdminService } from './admin.ts'
import type { Style, Text } from './output.ts'
import { skipUnknown } from './skip-unknown.ts'

const POLL_MS = 250
const LINE_CHARS = 160

const STYLES: Record<StopReason, Style> = {
  completed: 'green',
  aborted: 'yellow',
  error: 'red',
  'max-tokens': 'yellow',
  refusal: 'yellow',
  limit: 'yellow',
}

export function styleOf(reason: StopReason): Style {
  // A newer runtime may have more reasons.
  return STYLES[reason] ?? 'yellow'
}

function shorten(text: string): string {
  return ellipsize(oneLine(head(text, LINE_CHARS * 10)), LINE_CHARS)
}

type Description = [style: Style, verb: string, what: string]

function describePart(part: Part): Description[] {
  switch (part.type) {
    case 'tool-call':
      return [['cyan', 'calls', `${part.name} ${part.input}`]]
    case 'text':
      return part.text.trim() === '' ? [] : [['bold', 'says', part.text]]
    case 'reasoning':
      return []
  }
  return skipUnknown(part)
}

function describeLanding(outcome: Landing): Description {
  const what = [headlineOf(outcome), outcome.reason].filter(Boolean).join(': ')
  return [isFailedLanding(outcome) ? 'red' : 'green', 'ends', what]
}

function describe(event: Logged): Description[] {
  switch (event.type) {
    case 'descriptor':
      return [['bold', 'starts', `${event.label} (${event.model ?? event.provider})`]]
    case 'message':
      return [['dim', 'is asked', event.text]]
    case 'assistant':
      return event.parts.flatMap(describePart)
    case 'tool-result':
      return event.isError ? [['red', 'tool error', event.text]] : []
    case 'reported':
      return [['yellow', event.notice.question ? 'asks' : 'reports', event.notice.output]]
    case 'steered':
      return [['dim', 'is steered', `by ${event.messageId}`]]
    case 'withdrawn':
      return [['dim', 'will not run', event.messageId]]
    case 'unanswered':
      return [['yellow', 'goes on', 'without an answer']]
    case 'access-asked':
      return [['yellow', 'asks for access', `${event.id}, to ${targetOf(event.access)}`]]
    case 'access-answered':
      return [event.granted ? ['green', 'is granted', event.id] : ['red', 'is denied', event.id]]
    case 'nudge':
      return [['yellow', 'is nudged', event.text]]
    case 'compacted':
      return [['dim', 'compacts', 'its history']]
    case 'interrupted':
      return [['yellow', 'is stopped', event.diagnostic]]
    case 'settled':
      // Beside a landing, the stop reason is that of the child's last turn, and would read as the landing's.
      return event.notice.landing ? [] : [[styleOf(event.notice.stop_reason), 'ends', event.notice.stop_reason]]
    case 'checked': {
      const lastLine = event.output.trimEnd().split('\n').at(-1) ?? ''
      return [event.passed ? ['green', 'passes its check', lastLine] : ['red', 'fails its check', lastLine]]
    }
    case 'landing-asked':
      return [['dim', 'is to land', `(${event.how})`]]
    case 'landing-returned':
      return [['yellow', 'must mend', event.outcome.reason ?? '']]
    case 'landing-ended':
      return [describeLanding(event.outcome)]
    case 'header':
    case 'rights':
    case 'seed':
    case 'turn-started':
    case 'usage':
    case 'changed':
    case 'denied':
    case 'note':
    case 'state':
    case 'structured':
    case 'turn-ended':
    case 'cut-off':
    case 'received':
    case 'delivered':
    case 'read':
    case 'adopted':
    case 'committed':
    case 'landing-started':
      return []
  }
  return skipUnknown(event)
}

/** The lines that `run` and `watch` print for an event. Most bookkeeping events have none. */
export function activityLines(agentId: string, event: Logged): Text[] {
  const time = new Date(event.at).toTimeString().slice(0, 8)
  return describe(event).map(([style, verb, what]) => [
    ['dim', `${time} ${agentId} `],
    [style, verb],
    ` ${shorten(what)}`,
  ])
}

export interface Feed {
  /** The agents to read in this poll. */
  agents(): Promise<string[]>
  /** Earlier events are left out. */
  since: number
  show(agentId: string, event: Logged): void
}

export async function withDescendants(service: AdminService, id: string): Promise<string[]> {
  const { rows } = await service.list({ scope: 'descendants', parentId: id, all: true })
  return [id, ...rows.map((row) => row.agent_id)]
}

/** Shows events as they are logged, and the last ones after `until` aborts. It marks no notice as read. */
export async function follow(service: AdminService, feed: Feed, until: AbortSignal): Promise<void> {
  const offsets = new Map<string, number>()
  for (;;) {
    const isLast = until.aborted
    const newEvents: [string, Logged][] = []
    for (const agentId of await feed.agents()) {
      const { events, offset } = await service.events({ agentId, offset: offsets.get(agentId) ?? 0 })
      offsets.set(agentId, offset)
      for (const event of events) if (event.at >= feed.since) newEvents.push([agentId, event])
    }
    for (const [agentId, event] of newEvents.sort(([, a], [, b]) => a.at - b.at)) feed.show(agentId, event)
    if (isLast) return
    await setTimeout(POLL_MS, undefined, { signal: until }).catch(() => {})
  }
}
