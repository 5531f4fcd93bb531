// For which servers a session has work, and on whose account that runs.

import type { EventOf } from '../contract/events.ts'
import { serverOf } from './inbox.ts'
import type { Session } from './state.ts'

/** A nested message of release 0.1.0 names no server. */
export function serversOf(session: Session): (string | undefined)[] {
  const waiting = [...session.inbox, ...session.unread.filter(({ wakes }) => wakes)]
  return [...new Set([serverOf(session), ...waiting.map(({ server }) => server)])]
}

export function foldAccount({ fingerprints, standIns }: Session, event: EventOf<'message' | 'landing-asked'>): void {
  const { server, fingerprint } = event
  if (server === undefined || !fingerprint) return
  const others = (fingerprints.get(server) ?? []).filter(
    ({ model, credentials }) => model !== fingerprint.model || !credentials !== !fingerprint.credentials,
  )
  fingerprints.set(server, [...others, fingerprint])
  standIns.delete(server)
  if (event.type === 'message') for (const gone of event.standsInFor ?? []) standIns.set(gone, server)
}

/** At a settlement. Parked messages still need theirs. */
export function forgetAccounts({ inbox, fingerprints, standIns }: Session): void {
  if (inbox.length > 0) return
  fingerprints.clear()
  standIns.clear()
}
