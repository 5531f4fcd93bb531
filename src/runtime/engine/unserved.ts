// What of a tree's work has no keys and settings to run with.

import type { Fingerprint } from '../contract/fingerprint.ts'
import { serversOf } from '../session/accounts.ts'
import { serverOf } from '../session/inbox.ts'
import type { Activation } from './activation.ts'

/** The agents of a tree that have work for each such server. Work that names no server is that of the tree's own. */
export function unservedIn(top: Activation): Map<string, Activation[]> {
  const unserved = new Map<string, Activation[]>()
  for (const activation of top.topDown()) {
    for (const named of activation.settlement ? [] : serversOf(activation.agent.session)) {
      if (top.tree.contexts.of(named)) continue
      const server = named ?? serverOf(top.agent.session) ?? ''
      unserved.set(server, [...(unserved.get(server) ?? []), activation])
    }
  }
  return unserved
}

/** Those that the work for this server last ran under. */
export function fingerprintsOf({ agent: { session }, top }: Activation, server: string): Fingerprint[] {
  const payer = session.standIns.get(server) ?? top.agent.session.standIns.get(server) ?? server
  return session.fingerprints.get(payer) ?? []
}
