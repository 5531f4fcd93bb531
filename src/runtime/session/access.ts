// An agent's requests for more access, and what a person has granted.

import type { EventOf } from '../contract/events.ts'
import { targetOf } from '../contract/sandbox.ts'
import type { AccessRequest, Session } from './state.ts'

export function foldAccess(session: Session, event: EventOf<'access-asked' | 'access-answered'>): void {
  if (event.type === 'access-asked') {
    const request = { id: event.id, access: event.access, reason: event.reason }
    session.requests.set(event.id, request)
    session.turn?.requests.push(request)
    return
  }
  const request = session.requests.get(event.id)
  if (!request) return
  request.answered = event
  const { access } = request
  const { write, domains } = session.grants
  if (!event.granted) session.tally.denied.add(`${targetOf(access)}: denied by the user`)
  else if ('write' in access) session.grants = { write: [...write, access.write], domains }
  else session.grants = { write, domains: [...domains, access.domain] }
}

/** A request closes with its turn. */
export function openRequests({ turn }: Session): AccessRequest[] {
  return turn && turn.stopped === undefined ? turn.requests.filter(({ answered }) => !answered) : []
}
