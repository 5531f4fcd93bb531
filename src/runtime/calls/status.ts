// The `status` view of `read`. It takes what is in memory and the two ends of the log, however long that is.

import { withoutSecrets } from '../contract/diagnostic.ts'
import type { Header, Logged } from '../contract/events.ts'
import type { StopReason } from '../contract/notice.ts'
import { checkDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { doingOf, workingOf } from '../engine/now.ts'
import { progressOf } from '../session/run-progress.ts'
import { summaryOf } from '../session/run.ts'
import type { Session } from '../session/state.ts'
import { MOST_STEPS, pastSteps, renderStatus, STATUS_CHARS, type StatusFacts } from '../session/status.ts'
import type { SessionKey } from '../store/store.ts'
import { lastEvents, tail } from '../store/tail.ts'

/** What a tool's result puts around the text. */
const FRAME_CHARS = 150

type Known = Omit<StatusFacts, 'events' | 'withoutSecrets'> & { header: Header }

function fromSession({ live }: Core<'live'>, session: Session): Known {
  const { header, descriptor, ranOn: model = descriptor.model, inbox, lastSettlement, began, settledAt } = session
  const { run } = session
  const activation = live.get(header.id)
  const workflow = run && { ...progressOf(run, activation && session.live ? live : undefined), summary: summaryOf(run) }
  const named = { header, agent_id: header.id, label: descriptor.label, provider: descriptor.provider, model, workflow }
  const queued = inbox.length
  if (activation && session.live) {
    // Only the first few are named.
    const heldFirst = [...activation.children].sort((a, b) => Number(!a.waitingFor) - Number(!b.waitingFor))
    const children = heldFirst.map((child) => ({ id: child.agent.id, doing: doingOf(child) }))
    return { ...named, queued, state: { ...workingOf(activation), children } }
  }
  if (!session.live && lastSettlement && settledAt !== undefined)
    return { ...named, queued, state: { settlement: lastSettlement, began, at: settledAt } }
  // A log that was copied in while it was live.
  return {
    ...named,
    queued,
    state: { doing: 'not at work in this runtime', now: { calls: [] }, requests: [], children: [] },
  }
}

/** Nothing unless the log's first line and last events show an agent that has settled. */
function fromEnds(path: string, events: readonly Logged[]): Known | undefined {
  const [header] = tail(path, 0, 1024).events
  const index = events.findLastIndex(({ type }) => type === 'settled' || type === 'message' || type === 'landing-asked')
  const last = events[index]
  if (header?.type !== 'header' || last?.type !== 'settled') return undefined
  const { workflow, ...notice } = last.notice
  // Its phases are all over its log.
  if (workflow) return undefined
  const { began, at } = last
  const withdrawn = events.slice(index).filter(({ type }) => type === 'withdrawn').length
  return { ...notice, header, queued: (notice.parked ?? 0) - withdrawn, state: { settlement: notice, began, at } }
}

/** A workflow's status is that of its run, however little its last events say. */
function isEnough(events: readonly Logged[]): boolean {
  return pastSteps(events).length >= MOST_STEPS || events.some(({ type }) => type === 'call' || type === 'call-reused')
}

export async function statusOf(
  core: Core<'agents' | 'live'>,
  caller: Caller,
  key: SessionKey,
  limit: number,
): Promise<{ text: string; live: boolean; stopReason?: StopReason }> {
  const { agents, live } = core
  const path = agents.store.pathOf(key)
  const held = agents.inMemory(key)
  const events = held?.damage ? [] : lastEvents(path, isEnough)
  const isLong = events[0]?.seq !== 0
  const ends = !held && isLong ? fromEnds(path, events) : undefined
  const known =
    ends?.header.id === key.id ? ends : fromSession(core, held?.session ?? (await agents.indexOf(key)).session)
  checkDescendant(caller, known.header)
  const activation = live.get(key.id)
  const { context } = activation?.hasContext ? activation : caller
  const facts = { ...known, events, withoutSecrets: (text: string) => withoutSecrets(text, context) }
  const settlement = 'settlement' in known.state ? known.state.settlement : undefined
  return {
    text: renderStatus(facts, Date.now(), Math.min(limit, STATUS_CHARS) - FRAME_CHARS),
    live: !settlement && live.has(key.id),
    stopReason: (settlement ?? held?.session.lastSettlement)?.stop_reason,
  }
}
