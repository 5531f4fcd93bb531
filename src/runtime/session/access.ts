// An agent's requests for more access, and what a person has granted.

import type { EventOf } from '../contract/events.ts'
import { targetOf } from '../contract/sandbox.ts'
import type { Grants } from '../contract/sandbox.ts'
import { isWider, narrower, type Settings } from '../contract/settings.ts'
import type { AccessRequest, Session } from './state.ts'

export function foldAccess(session: Session, event: EventOf<'access-asked' | 'access-answered'>): void {
  if (event.type === 'access-asked') {
    const request = { id: event.id, access: event.access, reason: event.reason, sandbox: event.sandbox }
    session.requests.set(event.id, request)
    session.turn?.requests.push(request)
    return
  }
  const request = session.requests.get(event.id)
  if (!request) return
  request.answered = event
  const { access } = request
  if (!event.granted) session.tally.denied.add(`${targetOf(access)}: denied by the user`)
}

/** Those that hold under these settings. None does with approvals off, and a folder closes when the ceiling comes down. */
export function grantsOf({ requests, rights }: Session, settings: Settings): Grants {
  const grants: Grants = { write: [], domains: [] }
  if (settings.approvals !== 'ask') return grants
  const held = narrower(settings.sandbox, rights.sandbox)
  for (const { access, sandbox, answered } of requests.values()) {
    if (!answered?.granted) continue
    if ('domain' in access) grants.domains.push(access.domain)
    else if (!isWider(sandbox, held)) grants.write.push(access.write)
  }
  return grants
}

/** A request closes with its turn. */
export function openRequests({ turn }: Session): AccessRequest[] {
  return turn && turn.stopped === undefined ? turn.requests.filter(({ answered }) => !answered) : []
}
