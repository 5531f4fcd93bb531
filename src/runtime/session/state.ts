// What folding a log gives.

import type { Descriptor, EventOf, Header, JsonObject, Rights, Span, Worktree } from '../contract/events.ts'
import type { Fingerprint } from '../contract/fingerprint.ts'
import type { MessageId } from '../contract/ids.ts'
import type { Landing, Notice, Report, Settlement, TurnOutcome, Usage } from '../contract/notice.ts'
import type { CutOffs } from './cut-offs.ts'
import type { Run } from './run.ts'

/** A notice that is not yet delivered or read. With `wakes` it starts a turn in a parent that has none. */
export interface Pending {
  notice: Notice
  wakes: boolean
  seq: number
  at: number
  /** For a child's notice, the server for which that child worked. */
  server?: string
}

/** For a child of the root, each listener gets its own copy. */
export interface Outgoing extends Pending {
  dueTo: Set<string>
  readBy: Set<string>
}

/** From a report that waits until the child has the answer or begins another turn. */
export interface Question {
  notice: Report
  answer?: EventOf<'message'>
}

export interface AccessRequest extends Omit<EventOf<'access-asked'>, 'type'> {
  answered?: EventOf<'access-answered'>
}

/** The message that the latest turn answers. A turn begun by notices goes on answering it. */
export interface Task {
  messageId: MessageId
  /** Its start, for a commit message. */
  text: string
  outputSchema?: JsonObject
  structured?: unknown
}

export interface OpenTurn {
  /** That of its `turn-started`. */
  seq: number
  task: Task
  /** The last non-empty assistant text. */
  output: string
  /** Why it was interrupted. */
  stopped?: string
  cutOffs: CutOffs
  reports: number
  /** Its message adds to the task of the turn before. */
  amends: boolean
  requests: AccessRequest[]
}

/** Its `Turn.id`. */
export function turnIdOf(turn: OpenTurn | undefined): string {
  return `turn-${turn?.seq}`
}

/** A landing from its request to its end. */
export interface OpenLanding {
  asked: EventOf<'landing-asked'>
  returns: EventOf<'landing-returned'>[]
  started?: EventOf<'landing-started'> & { at: number }
  /** Why it was interrupted. */
  stopped?: string
}

/** What the current activation's settlement will say. */
export interface Tally {
  turns: (TurnOutcome & { needsValue: boolean; amends: boolean })[]
  usage?: Usage
  settledChildren: number
  changed: Set<string>
  denied: Set<string>
  notes: Set<string>
  /** For the latest message. `passed` holds for the latest turn, and `isDue` from that one's end until it has run. */
  check: { rounds: number; passed: boolean; output: string; isDue: boolean }
  landing?: Landing
}

/** All that the runtime needs to know of a log, without its conversation. */
export interface Session {
  header: Header
  /** With the model and effort of the latest turn. */
  descriptor: Descriptor
  /** The model that ran that turn, where it is not the descriptor's. */
  ranOn?: string
  rights: Rights
  createdAt: number
  updatedAt: number
  format: number
  /** The sequence number of the next event. */
  seq: number
  /** Has taken a message and not settled since. */
  live: boolean
  /** When its latest activation began. */
  began?: number
  /** The server on whose keys its latest turn or landing runs. */
  server?: string
  /** The servers that sent the latest activation's messages. */
  senders: Set<string>
  /** Those that its notices go to, for a child of the root: the senders, or who took over from them. */
  listeners: Set<string>
  /** Of each sender, the latest for each model. */
  fingerprints: Map<string, Fingerprint[]>
  /** For a server that was gone, the sender of the message that continued its work. */
  standIns: Map<string, string>
  /** Ids of the messages and notices in the log, so that none is logged twice. */
  known: Set<string>
  inbox: EventOf<'message'>[]
  withdrawn: Set<string>
  /** Why it was interrupted. Nothing runs until the next message. */
  parked?: string
  task?: Task
  turn?: OpenTurn
  /** Only a workflow has one: its latest. */
  run?: Run
  /** That of its latest message or landing. */
  skipsWorkflow?: true
  question?: Question
  /** The id of the latest question that a message has answered. */
  lastAnswered?: string
  /** All that it has made, by id. */
  requests: Map<string, AccessRequest>
  tally: Tally
  /** Every file that it is known to have changed, over all its activations. */
  written: Set<string>
  state?: JsonObject
  /** Its own notices that its parent does not have yet. */
  outbox: Outgoing[]
  /** Its children's notices that its model has not seen yet. */
  unread: Pending[]
  /** The children that it has had a notice from, the latest last. */
  heardFrom: Set<string>
  lastSettlement?: Settlement
  settledAt?: number
  /** The runtime's words for the next turn: a failed check, or a landing that was returned. */
  feedback?: string
  /** The descriptor's, which starts from the parent's commit anew after a landing. */
  worktree?: Worktree
  span?: Span
  landing?: OpenLanding
  /** How its branch ended, until it has another. */
  landed?: Landing
}
