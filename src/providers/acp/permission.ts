import type { PermissionOption, RequestPermissionResponse } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { type Policy, policyOf, type Scope } from '../policy.ts'
import { matchesDomainPatternWithPort } from '../sandbox-runtime.ts'
import { type Call, WRITES } from './call.ts'

const withUrl = z.object({ url: z.url({ protocol: /^https?$/ }) })
const named = z.string().optional().catch(undefined)
/** The protocol leaves `locations` optional, so a path may be in the input alone. */
const inputPaths = z
  .object({ path: named, file_path: named, filePath: named })
  .transform((given) => Object.values(given).flatMap((path) => path || []))
  .catch([])

function whyNotPaths(paths: string[], judge: Policy['read']): string | undefined {
  for (const path of paths) {
    try {
      const { why } = judge(path)
      if (why) return `${path}: ${why}`
    } catch (error) {
      return `${path}: ${messageOf(error)}`
    }
  }
  return undefined
}

function isAllowedHost({ hostname, port, protocol }: URL, domains: string[]): boolean {
  const reached = Number(port || (protocol === 'https:' ? 443 : 80))
  return domains.some((domain) => matchesDomainPatternWithPort(hostname, reached, domain))
}

/** Why a child with these rights may not make a call that is not to one of our tools. */
export function whyNot(call: Call, scope: Scope): string | undefined {
  const { sandbox, context } = scope
  if (sandbox === 'full-access' || call.kind === 'think') return undefined
  const policy = policyOf(scope)
  const paths = [...new Set([...call.askedPaths, ...call.paths, ...inputPaths.parse(call.input)])]
  const lift = 'That takes a child started with the full-access sandbox.'
  if (call.kind === 'read' || call.kind === 'search') return whyNotPaths(paths, (path) => policy.read(path))
  if (WRITES.includes(call.kind)) {
    if (paths.length === 0) return `${call.title}: it does not say which file it changes. ${lift}`
    return whyNotPaths(paths, (path) => policy.write(path))
  }
  if (call.kind === 'execute') {
    if (sandbox === 'read-only') return `${call.title}: a command may change anything, and the sandbox is read-only.`
    // Nothing confines the command itself. That is what the user accepted as provider-managed.
    return whyNotPaths(paths, (path) => policy.read(path))
  }
  if (call.kind !== 'fetch') return `${call.title}: nothing says what it would touch. ${lift}`
  const url = withUrl.safeParse(call.input).data?.url
  if (url === undefined) return `${call.title}: it does not say which host it would reach. ${lift}`
  if (isAllowedHost(new URL(url), context.settings.allowedDomains)) return undefined
  return `${url}: its host is not among allowedDomains in ${context.settingsFile}.`
}

/** Never "always", which an agent may save in the user's own settings. Ids differ between agents, kinds do not. */
export function choose(options: PermissionOption[], allow: boolean): RequestPermissionResponse {
  const option = options.find(({ kind }) => kind === (allow ? 'allow_once' : 'reject_once'))
  return { outcome: option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' } }
}
