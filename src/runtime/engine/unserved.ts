// What of a tree's work has no keys and settings to run with.

import type { Fingerprint } from '../contract/fingerprint.ts'
import { serversOf } from '../session/accounts.ts'
import { serverOf } from '../session/inbox.ts'
import type { Session } from '../session/state.ts'
import type { Activation } from './activation.ts'

/** The agents of a tree that have work for each such server. Work that names no server is that of the tree's own. */
export function unservedIn(top: Activation): Map<string, Activation[]> {
  const unserved = new Map<string, Activation[]>()
  for (const activation of top.topDown()) {
    for (const named of activation.settlement ? [] : serversOf(activation.agent.session)) {
      if (top.tree.contexts.of(named)) continue
      const server = named ?? serverOf(top.agent.session) ?? ''
      const agents = unserved.get(server) ?? []
      unserved.set(server, agents)
      agents.push(activation)
    }
  }
  return unserved
}

/** An agent, and what a server must match for it. */
interface Terms {
  session: Session
  fingerprints: Fingerprint[]
}

/** What the agent's work for this server last ran under. Only a log of release 0.1.0 has no fingerprint at all. */
export function termsOf(activation: Activation, server: string): Terms[] {
  const { session } = activation.agent
  const logged = loggedFor(activation, server)
  if (logged) return logged
  // A child's notice names the server that had taken this agent over, which had to match those that gave it work.
  const senders = [...session.fingerprints.keys()].flatMap((sender) => loggedFor(activation, sender) ?? [])
  return senders.length > 0 ? senders : [{ session, fingerprints: [] }]
}

function loggedFor({ agent: { session }, top }: Activation, server: string): Terms[] | undefined {
  const first = top.agent.session
  const payer = session.standIns.get(server) ?? first.standIns.get(server) ?? server
  const own = session.fingerprints.get(payer)
  if (own) return [{ session, fingerprints: own }]
  // The message that moved the whole tree to this payer is in the first agent's log alone.
  const fingerprints = first.fingerprints.get(payer)
  return (
    fingerprints && [
      { session: first, fingerprints },
      { session, fingerprints: [] },
    ]
  )
}
