import {
  type Descriptor,
  type EventOf,
  type Header,
  type JsonObject,
  type Logged,
  type Rights,
  textOf,
} from '../contract/events.ts'
import type { MessageId } from '../contract/ids.ts'
import { isSettlement, type Notice, type Settlement, type TurnOutcome, type Usage } from '../contract/notice.ts'
import { noCaseLeft } from '../util/exhaustive.ts'

/** A notice that is not yet delivered or read. With `wakes` it starts a turn in a parent that has none. */
export interface Pending {
  notice: Notice
  wakes: boolean
  seq: number
  at: number
}

/** The message that the latest turn answers. A turn begun by notices goes on answering it. */
interface Task {
  messageId: MessageId
  outputSchema?: JsonObject
  structured?: unknown
}

export interface OpenTurn {
  task: Task
  /** The last non-empty assistant text. */
  output: string
  /** Why it was interrupted. */
  stopped?: string
  cutOffs: number
  reports: number
}

/** What the current activation's settlement will say. */
export interface Tally {
  turns: (TurnOutcome & { needsValue: boolean })[]
  usage?: Usage
  settledChildren: number
  changed: Set<string>
  denied: Set<string>
  notes: Set<string>
}

/** All that the runtime needs to know of a log, without its conversation. */
export interface Session {
  header: Header
  descriptor: Descriptor
  rights: Rights
  createdAt: number
  /** The sequence number of the next event. */
  seq: number
  /** Has taken a message and not settled since. */
  live: boolean
  /** The server that its notices belong to, for a child of the root. */
  owner?: string
  /** Ids of the messages and notices in the log, so that none is logged twice. */
  known: Set<string>
  inbox: EventOf<'message'>[]
  /** Why it was interrupted. Nothing runs until the next message. */
  parked?: string
  task?: Task
  turn?: OpenTurn
  tally: Tally
  /** Every file that it is known to have changed, over all its activations. */
  written: Set<string>
  state?: JsonObject
  /** Its own notices that its parent does not have yet. */
  outbox: Pending[]
  /** Its children's notices that its model has not seen yet. */
  unread: Pending[]
  /** The children that it has had a notice from, the latest last. */
  heardFrom: Set<string>
  lastSettlement?: Settlement
}

function emptyTally(): Tally {
  return { turns: [], settledChildren: 0, changed: new Set(), denied: new Set(), notes: new Set() }
}

export function sessionOf(events: readonly Logged[]): Session {
  const [header, descriptor, rights] = events
  if (header?.type !== 'header' || descriptor?.type !== 'descriptor' || rights?.type !== 'rights') {
    throw new Error('A session opens with its header, descriptor and rights')
  }
  const session: Session = {
    header,
    descriptor,
    rights,
    createdAt: header.at,
    seq: 0,
    live: false,
    known: new Set(),
    inbox: [],
    tally: emptyTally(),
    written: new Set(),
    outbox: [],
    unread: [],
    heardFrom: new Set(),
  }
  for (const event of events) fold(session, event)
  return session
}

/** Advances `session` by one event. It depends on nothing else, so a replay gives the same state. */
export function fold(session: Session, event: Logged): void {
  const { tally, turn } = session
  session.seq = event.seq + 1
  switch (event.type) {
    case 'message':
      session.live = true
      session.parked = undefined
      session.owner = event.server ?? session.owner
      session.known.add(event.id)
      session.inbox.push(event)
      break
    case 'turn-started': {
      const message = event.messageId === undefined ? undefined : session.inbox.shift()
      if (message) session.task = { messageId: message.id, outputSchema: message.outputSchema }
      if (session.task) session.turn = { task: session.task, output: '', cutOffs: 0, reports: 0 }
      session.unread = without(session.unread, event.notices)
      break
    }
    case 'assistant': {
      const text = textOf(event.parts)
      if (turn && text.trim() !== '') turn.output = text
      break
    }
    case 'tool-result':
    case 'read':
      session.unread = without(session.unread, event.notices)
      break
    case 'usage':
      addUsage(tally, event.usage)
      break
    case 'changed':
      for (const file of event.files) {
        tally.changed.add(file)
        session.written.add(file)
      }
      break
    case 'denied':
      tally.denied.add(event.what)
      break
    case 'note':
      tally.notes.add(event.text)
      break
    case 'state':
      session.state = event.state
      break
    case 'structured':
      if (turn) turn.task.structured = event.value
      break
    case 'turn-ended':
      if (turn) tally.turns.push(outcomeOf(turn, event))
      session.turn = undefined
      break
    case 'interrupted':
      session.parked = event.diagnostic
      if (turn) turn.stopped ??= event.diagnostic
      break
    case 'cut-off':
      if (turn) turn.cutOffs += 1
      break
    case 'reported':
      if (turn) turn.reports += 1
      session.known.add(event.notice.notice_id)
      session.outbox.push(event)
      break
    case 'settled':
      session.live = false
      session.tally = emptyTally()
      session.lastSettlement = event.notice
      session.outbox.push({ ...event, wakes: true })
      break
    case 'received':
      session.known.add(event.notice.notice_id)
      session.unread.push(event)
      session.heardFrom.delete(event.notice.agent_id)
      session.heardFrom.add(event.notice.agent_id)
      if (isSettlement(event.notice)) {
        tally.settledChildren += 1
        if (event.notice.usage) addUsage(tally, event.notice.usage)
      }
      break
    case 'delivered':
      session.outbox = without(session.outbox, event.notices)
      break
    case 'adopted':
      session.owner = event.server
      break
    case 'header':
    case 'descriptor':
    case 'rights':
    case 'seed':
    case 'compacted':
      break
    default:
      noCaseLeft(event)
  }
}

export function isWakingReport({ notice, wakes }: Pending): boolean {
  return wakes && !isSettlement(notice)
}

/** Whether a turn is open or due. */
export function hasWork({ turn, parked, inbox, unread }: Session): boolean {
  return turn !== undefined || (parked === undefined && (inbox.length > 0 || unread.some(({ wakes }) => wakes)))
}

function outcomeOf({ task, output }: OpenTurn, ended: EventOf<'turn-ended'>): Tally['turns'][number] {
  return {
    message_id: task.messageId,
    stop_reason: ended.stopReason,
    output: ended.output ?? output,
    ...(task.structured !== undefined && { structured: task.structured }),
    ...(ended.diagnostic !== undefined && { diagnostic: ended.diagnostic }),
    needsValue: task.outputSchema !== undefined && task.structured === undefined,
  }
}

function without(pending: Pending[], ids: readonly string[] | undefined): Pending[] {
  return ids ? pending.filter(({ notice }) => !ids.includes(notice.notice_id)) : pending
}

function addUsage(tally: Tally, more: Usage): void {
  const cached = (tally.usage?.cached_input_tokens ?? 0) + (more.cached_input_tokens ?? 0)
  tally.usage = {
    input_tokens: (tally.usage?.input_tokens ?? 0) + more.input_tokens,
    output_tokens: (tally.usage?.output_tokens ?? 0) + more.output_tokens,
    ...(cached > 0 && { cached_input_tokens: cached }),
  }
}
