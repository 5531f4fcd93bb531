// Which hosts web_fetch may reach.

import type { LookupFunction } from 'node:net'
import type { Scope } from '../../policy.ts'
import {
  canonicalizeHost,
  isValidHost,
  loadSandboxModule,
  matchesDomainPatternWithPort,
} from '../../sandbox-runtime.ts'

/** The guard itself refuses loopback, link-local and metadata addresses, and this machine's own. */
const PRIVATE_RANGES = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', 'fc00::/7']

export function portOf({ port, protocol }: URL): number {
  return Number(port || (protocol === 'https:' ? 443 : 80))
}

export function isListed(url: URL, { sandbox, context }: Scope): boolean {
  if (sandbox === 'full-access') return true
  const name = isValidHost(url.hostname) ? canonicalizeHost(url.hostname) : undefined
  return (
    name !== undefined &&
    context.settings.allowedDomains.some((pattern) => matchesDomainPatternWithPort(name, portOf(url), pattern))
  )
}

/**
 * Resolves a name only to public addresses, and to those that the user listed. Whoever controls an allowed name could
 * otherwise point it into the user's network.
 */
export async function guardedLookup(url: URL, { sandbox, context }: Scope): Promise<LookupFunction | undefined> {
  if (sandbox === 'full-access') return undefined
  const { createResolvedAddressGuard } = await loadSandboxModule.addressGuard()
  const { allowedDomains } = context.settings
  return createResolvedAddressGuard({ allowedDomains, deniedResolvedAddresses: PRIVATE_RANGES }).lookupFor(portOf(url))
}

/** Whether this error, or its cause, is a refusal by `guardedLookup`. */
export async function isPrivateAddress(error: unknown): Promise<boolean> {
  const { isResolvedAddressDenied } = await loadSandboxModule.addressGuard()
  return isResolvedAddressDenied(error) || (error instanceof Error && isResolvedAddressDenied(error.cause))
}
