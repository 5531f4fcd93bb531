// Which hosts a sandboxed child may reach.

import { domainsPlace } from '../runtime/contract/extension-form.ts'
import { REQUEST_ACCESS, type Scope } from '../runtime/contract/sandbox.ts'
import { canonicalizeHost, isValidHost, matchesDomainPatternWithPort } from './sandbox-runtime.ts'

/** The user's `allowedDomains`, and those that this child was granted. */
export function domainsOf({ context, grants }: Scope): string[] {
  return [...context.settings.allowedDomains, ...(grants?.domains ?? [])]
}

export interface LocalService {
  host: string
  port: number
}

/** The granted ports of the user's loopback. */
export function grantedServices({ grants }: Scope): LocalService[] {
  return (grants?.domains ?? []).flatMap((domain) => {
    const [, host, port] = /^(localhost|127(?:\.\d+){3}):(\d+)$/.exec(domain) ?? []
    return host ? [{ host, port: Number(port) }] : []
  })
}

export function mayReach(scope: Scope, hostname: string, port: number): boolean {
  if (scope.sandbox === 'full-access') return true
  const name = isValidHost(hostname) ? canonicalizeHost(hostname) : undefined
  return name !== undefined && domainsOf(scope).some((pattern) => matchesDomainPatternWithPort(name, port, pattern))
}

/** The sentence that ends a refusal of a host. */
export function howToReach({ context, mayAsk }: Scope, what: string): string {
  return mayAsk
    ? `If the task needs it, ask for ${what} with ${REQUEST_ACCESS}.`
    : `The user can add ${what} to ${domainsPlace(context)}.`
}
