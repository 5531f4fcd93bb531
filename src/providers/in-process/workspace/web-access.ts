// Which addresses web_fetch may reach.

import type { LookupFunction } from 'node:net'
import { domainsOf } from '../../domains.ts'
import type { Scope } from '../../policy.ts'
import { createResolvedAddressGuard, isResolvedAddressDenied } from '../../sandbox-runtime.ts'

/** The guard itself refuses loopback, link-local and metadata addresses, and this machine's own. */
const PRIVATE_RANGES = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', 'fc00::/7']

export function portOf({ port, protocol }: URL): number {
  return Number(port || (protocol === 'https:' ? 443 : 80))
}

/**
 * Resolves a name only to public addresses, and to those that the user listed or granted. Whoever controls an allowed name
 * could otherwise point it into the user's network.
 */
export function guardedLookup(url: URL, scope: Scope): LookupFunction | undefined {
  if (scope.sandbox === 'full-access') return undefined
  const allowedDomains = domainsOf(scope)
  return createResolvedAddressGuard({ allowedDomains, deniedResolvedAddresses: PRIVATE_RANGES }).lookupFor(portOf(url))
}

/** Whether this error, or its cause, is a refusal by `guardedLookup`. */
export function isPrivateAddress(error: unknown): boolean {
  return isResolvedAddressDenied(error) || (error instanceof Error && isResolvedAddressDenied(error.cause))
}
