import { asksForValue, type Descriptor, type EventOf, type Logged, textOf } from '../contract/events.ts'
import { isSettlement, type Report } from '../contract/notice.ts'
import { noCaseLeft } from '../util/exhaustive.ts'
import { foldAccess, openRequests } from './access.ts'
import { foldAccount, forgetAccounts } from './accounts.ts'
import { foldCutOffs } from './cut-offs.ts'
import { amendsTask, enqueue, nextMessage, serverOf, takeMessage, taskOf } from './inbox.ts'
import { foldLanding } from './landing.ts'
import { admitSender, foldAdoption, foldAnswer, foldDelivery, outgoing } from './listeners.ts'
import { foldMove } from './move.ts'
import { foldRun, runOf } from './run.ts'
import type { OpenTurn, Pending, Session, Tally } from './state.ts'
import { sumOfUsage } from './usage.ts'

const NOBODY_ANSWERED = 'It asked a question that its parent could not answer, and went on by its own judgement.'

function emptyTally(): Tally {
  const check = { rounds: 0, passed: false, output: '', isDue: false }
  return { turns: [], settledChildren: 0, changed: new Set(), denied: new Set(), notes: new Set(), check }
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
    updatedAt: header.at,
    format: header.format,
    worktree: descriptor.worktree,
    seq: 0,
    live: false,
    known: new Set(),
    senders: new Set(),
    listeners: new Set(),
    fingerprints: new Map(),
    standIns: new Map(),
    inbox: [],
    withdrawn: new Set(),
    requests: new Map(),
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
  const { tally, turn, live: wasLive } = session
  session.seq = event.seq + 1
  // Reading its outcome is no work of its own, nor is a restart.
  if (!['delivered', 'adopted', 'moved', 'cut-off'].includes(event.type)) session.updatedAt = event.at
  if (turn && (event.type !== 'cut-off' || isAtWork(session))) foldCutOffs(turn.cutOffs, event)
  if (session.run) foldRun(session.run, event)
  if (event.type === 'message' || event.type === 'landing-asked') session.skipsWorkflow = event.skipsWorkflow
  switch (event.type) {
    case 'message':
      if (event.workflow) beginRun(session, event)
      enqueue(session, event)
      foldAccount(session, event)
      if (event.answers !== undefined) foldAnswer(session, event.answers)
      // Parked messages run now as well.
      for (const { server } of session.parked === undefined ? [event] : session.inbox) admitSender(session, server)
      session.parked = undefined
      session.known.add(event.id)
      break
    case 'turn-started':
      startTurn(session, event)
      break
    case 'steered':
      takeMessage(session, event.messageId)
      // A value that was given before the steer does not answer it.
      if (turn && turn.task.messageId !== event.messageId) turn.task.structured = undefined
      break
    case 'withdrawn':
      takeMessage(session, event.messageId)
      session.withdrawn.add(event.messageId)
      break
    case 'unanswered':
      session.question = undefined
      tally.notes.add(NOBODY_ANSWERED)
      break
    case 'access-asked':
    case 'access-answered':
      foldAccess(session, event)
      break
    case 'assistant': {
      const text = textOf(event.parts)
      if (turn && text.trim() !== '') turn.output = text
      break
    }
    case 'tool-result':
    case 'read':
      session.unread = without(session.unread, event.notices)
      for (const id of event.notices ?? []) takeMessage(session, id)
      break
    case 'usage':
      tally.usage = sumOfUsage(tally.usage, event.usage)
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
      if (turn) tally.turns.push(turnOutcomeOf(turn, event))
      session.turn = undefined
      if (event.stopReason === 'completed') session.question = undefined
      session.ranOn = event.model
      tally.check.isDue = session.descriptor.check !== undefined && event.stopReason === 'completed'
      break
    case 'checked':
      tally.check = { rounds: tally.check.rounds + 1, passed: event.passed, output: event.output, isDue: false }
      session.feedback = event.feedback
      break
    case 'committed':
      session.span = event.span
      session.landed = undefined
      break
    case 'landing-asked':
    case 'landing-returned':
    case 'landing-started':
    case 'landing-ended':
      foldLanding(session, event)
      break
    case 'interrupted':
      session.parked = event.diagnostic
      if (turn) turn.stopped ??= event.diagnostic
      if (session.landing) session.landing.stopped ??= event.diagnostic
      break
    case 'reported':
      if (turn) turn.reports += 1
      session.known.add(event.notice.notice_id)
      session.outbox.push(outgoing(session, event))
      // With no turn it passes on a child's, which is open for as long as that one is.
      if (turn && event.notice.question) session.question = { notice: event.notice }
      break
    case 'settled':
      session.live = false
      forgetAccounts(session)
      session.feedback = undefined
      session.tally = emptyTally()
      session.lastSettlement = event.notice
      session.settledAt = event.at
      session.outbox.push(outgoing(session, { ...event, wakes: true }))
      break
    case 'received':
      session.known.add(event.notice.notice_id)
      if (isSettlement(event.notice) && event.notice.usage) tally.usage = sumOfUsage(tally.usage, event.notice.usage)
      // A script takes its results from its run, and its steps have a limit of their own.
      if (session.run) break
      session.unread.push(event)
      session.heardFrom.delete(event.notice.agent_id)
      session.heardFrom.add(event.notice.agent_id)
      if (isSettlement(event.notice)) tally.settledChildren += 1
      break
    case 'delivered':
      foldDelivery(session, event)
      break
    case 'adopted':
      foldAdoption(session, event)
      break
    case 'moved':
      foldMove(session, event)
      break
    case 'header':
      session.format = event.format
      break
    case 'descriptor':
    case 'rights':
    case 'seed':
    case 'compacted':
    case 'nudge':
    case 'cut-off':
    case 'call':
    case 'call-ended':
    case 'call-reused':
    case 'script-line':
      break
    default:
      noCaseLeft(event)
  }
  if (session.live && !wasLive) session.began = event.at
}

function beginRun(session: Session, message: EventOf<'message'>): void {
  const { descriptor, rights } = session
  // A run that was stopped before it began has left its script there.
  session.inbox.length = 0
  session.run = runOf(message)
  session.rights = { ...rights, sandbox: message.workflow?.sandbox ?? rights.sandbox }
  session.descriptor = { ...descriptor, label: message.workflow?.label ?? descriptor.label }
}

function startTurn(session: Session, event: EventOf<'turn-started'> & { seq: number }): void {
  const { tally } = session
  session.server = serverOf(session)
  const message = event.offered ? nextMessage(session) : event.messageId && takeMessage(session, event.messageId)
  if (message) {
    session.task = taskOf(message, session.task)
    session.descriptor = switchedBy(session.descriptor, message)
    tally.check.rounds = 0
  }
  // An answer that its check refuted is no outcome.
  else if (session.feedback !== undefined && tally.check.rounds > 0) tally.turns.pop()
  session.feedback = undefined
  // An answer that is only offered may have to begin another turn, under its question.
  if (!event.offered || session.question?.answer !== message) session.question = undefined
  tally.check.passed = false
  const amends = message !== undefined && amendsTask(message)
  if (session.task)
    session.turn = {
      seq: event.seq,
      task: session.task,
      output: '',
      cutOffs: { total: 0, alone: 0, shared: 0 },
      reports: 0,
      amends,
      requests: [],
    }
  session.unread = without(session.unread, event.notices)
}

/** What the open turn has asked, and has no answer to. */
export function openQuestion({ turn, question }: Session): Report | undefined {
  return turn && turn.stopped === undefined && !question?.answer ? question?.notice : undefined
}

/** A turn that only waits for an answer, or for its steps, is not what kills a process. */
export function isAtWork(session: Session): boolean {
  const awaitsSteps = [...(session.run?.awaited.values() ?? [])].some(({ settlement }) => !settlement)
  return session.turn !== undefined && !awaitsSteps && !openQuestion(session) && openRequests(session).length === 0
}

/** The descriptor with the model and effort that a message asks for. The same object if it changes neither. */
export function switchedBy(descriptor: Descriptor, asked: Pick<Descriptor, 'model' | 'effort'>): Descriptor {
  const { model = descriptor.model, effort = descriptor.effort } = asked
  return model === descriptor.model && effort === descriptor.effort ? descriptor : { ...descriptor, model, effort }
}

export function isWakingReport({ notice, wakes }: Pending): boolean {
  return wakes && !isSettlement(notice)
}

/** Whether a turn is open or due. */
export function hasWork(session: Session): boolean {
  return session.turn !== undefined || (session.parked === undefined && hasInput(session))
}

/** Whether something waits for a turn, parked or not. */
export function hasInput(session: Session): boolean {
  const { unread, feedback } = session
  return nextMessage(session) !== undefined || feedback !== undefined || unread.some(({ wakes }) => wakes)
}

function turnOutcomeOf({ task, output, amends }: OpenTurn, ended: EventOf<'turn-ended'>): Tally['turns'][number] {
  return {
    message_id: task.messageId,
    stop_reason: ended.stopReason,
    output: ended.output ?? output,
    ...(task.structured !== undefined && { structured: task.structured }),
    ...(ended.diagnostic !== undefined && { diagnostic: ended.diagnostic }),
    needsValue: asksForValue(task.outputSchema) && task.structured === undefined,
    amends,
  }
}

function without(pending: Pending[], ids: readonly string[] | undefined): Pending[] {
  return ids ? pending.filter(({ notice }) => !ids.includes(notice.notice_id)) : pending
}
