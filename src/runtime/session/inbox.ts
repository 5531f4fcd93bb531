// The order in which an agent takes its messages.

import type { EventOf } from '../contract/events.ts'
import { head } from '../util/text.ts'
import type { Session, Task } from './state.ts'

type Message = EventOf<'message'>

const TASK_CHARS = 200

/** A steer or an answer. It goes ahead of the queue, and keeps the output schema of the task at hand. */
export function amendsTask({ steer, answers }: Message): boolean {
  return steer === true || answers !== undefined
}

/** A turn cannot change its model or effort. */
export function canJoinTurn(message: Message): boolean {
  return amendsTask(message) && message.model === undefined && message.effort === undefined
}

/** Whether the first message is about to begin its turn, which makes it the task that a steer is meant for. */
export function isAboutToBegin({ turn, task, parked, tally, inbox }: Session): boolean {
  return !turn && inbox.length > 0 && (!task || (parked === undefined && tally.turns.length === 0))
}

export function enqueue(session: Session, message: Message): void {
  const { inbox, question } = session
  const first = isAboutToBegin(session) ? 1 : 0
  const place = amendsTask(message) ? inbox.findIndex((each, index) => index >= first && !amendsTask(each)) : -1
  inbox.splice(place === -1 ? inbox.length : place, 0, message)
  if (question && message.answers === question.notice.notice_id) question.answer = message
}

export function takeMessage(session: Session, id: string): Message | undefined {
  const index = session.inbox.findIndex((message) => message.id === id)
  if (session.question?.answer?.id === id) session.question = undefined
  return index === -1 ? undefined : session.inbox.splice(index, 1)[0]
}

/** Messages wait for an open landing, which would otherwise land or discard work that nobody has seen. */
export function nextMessage({ inbox, landing }: Session): Message | undefined {
  return landing ? undefined : inbox[0]
}

/** The message that began the open turn, while its program has not confirmed it. */
export function offeredIn({ turn, inbox }: Session): Message | undefined {
  return turn && inbox[0]?.id === turn.task.messageId ? inbox[0] : undefined
}

export function taskOf(message: Message, before: Task | undefined): Task {
  if (before && amendsTask(message)) return { ...before, messageId: message.id, structured: undefined }
  return { messageId: message.id, text: head(message.text.trim(), TASK_CHARS), outputSchema: message.outputSchema }
}

/** The server on whose keys the open or the next turn runs. One that a child's notice begins goes on with that work. */
export function serverOf(session: Session): string | undefined {
  if (session.turn || session.landing) return session.server
  return (nextMessage(session) ?? session.unread.find(({ wakes }) => wakes))?.server ?? session.server
}
