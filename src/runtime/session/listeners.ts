// Which servers an agent's notices are due to.

import type { EventOf } from '../contract/events.ts'
import { isSettlement, type Notice } from '../contract/notice.ts'
import type { Outgoing, Pending, Session } from './state.ts'

/** Makes the session live, if it is not, for work that `server` has sent. */
export function admitSender(session: Session, server: string | undefined): void {
  if (!session.live) {
    session.live = true
    session.senders = new Set()
    session.listeners = new Set()
  }
  if (server === undefined) return
  session.senders.add(server)
  session.listeners.add(server)
}

export function outgoing({ listeners }: Session, { notice, wakes, seq, at }: Pending): Outgoing {
  return { notice, wakes, seq, at, dueTo: new Set(listeners), readBy: new Set() }
}

/** Someone who has yet to read a question must not answer it a second time. */
export function asAnswered(notice: Notice): Notice {
  if (isSettlement(notice)) return notice
  const { question, ...report } = notice
  return question ? { ...report, answered: true } : notice
}

export function foldAnswer(session: Session, noticeId: string): void {
  session.lastAnswered = noticeId
  for (const pending of session.outbox) pending.notice = asAnswered(pending.notice)
}

export function foldDelivery(session: Session, { notices, server }: EventOf<'delivered'>): void {
  session.outbox = session.outbox.filter(({ notice, dueTo, readBy }) => {
    if (!notices.includes(notice.notice_id)) return true
    if (server === undefined) return false
    dueTo.delete(server)
    readBy.add(server)
    return dueTo.size > 0
  })
}

export function foldAdoption(session: Session, { server, from }: EventOf<'adopted'>): void {
  /** Whether `server` is to take a place among them. */
  const vacate = (servers: Set<string>): boolean => {
    const gone = [...servers].filter((each) => from?.includes(each) ?? true)
    for (const each of gone) servers.delete(each)
    return gone.length > 0 || servers.size === 0
  }
  if (vacate(session.listeners)) session.listeners.add(server)
  for (const { dueTo, readBy } of session.outbox) if (vacate(dueTo) && !readBy.has(server)) dueTo.add(server)
  session.outbox = session.outbox.filter(({ dueTo }) => dueTo.size > 0)
}
