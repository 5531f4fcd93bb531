// What the log has of a turn that was cut off.

import type { EventOf, Input, Logged, Part } from '../contract/events.ts'
import type { Notice } from '../contract/notice.ts'
import { inputOf } from './history.ts'

type Message = EventOf<'message'>

export interface LoggedCall extends Extract<Part, { type: 'tool-call' }> {
  seq: number
  result?: EventOf<'tool-result'>
}

export interface CutTurn {
  opening: Input
  /** The messages whose receipt it has logged. */
  delivered: Message[]
  hasResponses: boolean
  calls: LoggedCall[]
  /** The calls with no result. */
  open: LoggedCall[]
  /** Those, and any that an earlier cut closed if the model has not responded since. */
  unknown: LoggedCall[]
  /** What our tools handed out while one of those ran. It is marked read, though the program may have died with it. */
  handedOut: (Notice | Message)[]
}

/** `seq` is that of the turn's `turn-started`. */
export function cutTurnOf(events: readonly Logged[], seq: number): CutTurn {
  const messages = new Map<string | undefined, Message>()
  const notices = new Map<string, Notice>()
  for (const event of events) {
    if (event.type === 'message') messages.set(event.id, event)
    if (event.type === 'received') notices.set(event.notice.notice_id, event.notice)
  }
  const [started, ...rest] = events.filter((event) => event.seq >= seq)
  if (started?.type !== 'turn-started') throw new Error(`Event ${seq} of the log begins no turn`)

  const calls: LoggedCall[] = []
  let closedByCut: LoggedCall[] = []
  for (const event of rest) {
    if (event.type === 'assistant') {
      closedByCut = []
      for (const part of event.parts) if (part.type === 'tool-call') calls.push({ ...part, seq: event.seq })
    }
    if (event.type !== 'tool-result') continue
    const call = calls.findLast(({ id }) => id === event.id)
    if (call) call.result = event
    if (call && event.isCutOff) closedByCut.push(call)
  }
  const open = calls.filter(({ result }) => !result)
  const unknown = [...closedByCut, ...open]
  const since = unknown[0]?.seq ?? Infinity
  const read = rest.flatMap((event) => (event.type === 'read' && event.seq > since ? event.notices : []))
  return {
    opening: inputOf(started.preface, messages.get(started.messageId ?? started.offered)),
    delivered: rest.flatMap((event) => (event.type === 'steered' ? (messages.get(event.messageId) ?? []) : [])),
    hasResponses: rest.some(({ type }) => type === 'assistant'),
    calls,
    open,
    unknown,
    handedOut: read.flatMap((id) => notices.get(id) ?? messages.get(id) ?? []),
  }
}
