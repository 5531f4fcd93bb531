import { setTimeout } from 'node:timers/promises'
import type { Logged, Part } from '../runtime/contract/events.ts'
import type { StopReason } from '../runtime/contract/notice.ts'
import { ellipsize, head, oneLine } from '../runtime/util/text.ts'
import type { Style, Text } from './output.ts'
import type { Oversight } from './oversight.ts'

const POLL_MS = 250
const LINE_CHARS = 160

export function styleOf(reason: StopReason): Style {
  if (reason === 'completed') return 'green'
  return reason === 'error' ? 'red' : 'yellow'
}

function brief(text: string): string {
  return ellipsize(oneLine(head(text, LINE_CHARS * 10)), LINE_CHARS)
}

function describePart(part: Part): [Style, string, string][] {
  if (part.type === 'tool-call') return [['cyan', 'calls', `${part.name} ${part.input}`]]
  return part.type === 'text' && part.text.trim() !== '' ? [['bold', 'says', part.text]] : []
}

function describe(event: Logged): [style: Style, verb: string, what: string][] {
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
      return [['yellow', 'reports', event.notice.output]]
    case 'compacted':
      return [['dim', 'compacts', 'its history']]
    case 'interrupted':
      return [['yellow', 'is stopped', event.diagnostic]]
    case 'settled':
      return [[styleOf(event.notice.stop_reason), 'ends', event.notice.stop_reason]]
    default:
      return []
  }
}

/** A line for each thing that a person would want to see of an event. */
export function linesOf(agentId: string, event: Logged): Text[] {
  const time = new Date(event.at).toTimeString().slice(0, 8)
  return describe(event).map(([style, verb, what]) => [
    ['dim', `${time} ${agentId} `],
    [style, verb],
    ` ${brief(what)}`,
  ])
}

export interface Feed {
  /** The agents to look at in this round. */
  agents(): Promise<string[]>
  /** Earlier events are left out. */
  since: number
  show(agentId: string, event: Logged): void
}

export async function treeOf(service: Oversight, id: string): Promise<string[]> {
  const { rows } = await service.list({ scope: 'descendants', parentId: id, all: true })
  return [id, ...rows.map((row) => row.agent_id)]
}

/** Shows events as they are logged, and the last ones after `until` aborts. It reads no notice. */
export async function follow(service: Oversight, feed: Feed, until: AbortSignal): Promise<void> {
  const offsets = new Map<string, number>()
  for (;;) {
    const isLast = until.aborted
    const fresh: [string, Logged][] = []
    for (const agentId of await feed.agents()) {
      const { events, offset } = await service.events({ agentId, offset: offsets.get(agentId) ?? 0 })
      offsets.set(agentId, offset)
      for (const event of events) if (event.at >= feed.since) fresh.push([agentId, event])
    }
    for (const [agentId, event] of fresh.sort(([, a], [, b]) => a.at - b.at)) feed.show(agentId, event)
    if (isLast) return
    await setTimeout(POLL_MS, undefined, { signal: until }).catch(() => {})
  }
}
