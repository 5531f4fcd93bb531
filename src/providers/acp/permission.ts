// Decides an ACP agent's permission requests by our path policy and the child's sandbox.

import type { PermissionOption, RequestPermissionResponse } from '@agentclientprotocol/sdk'
import * as z from 'zod'
import { messageOf } from '../../runtime/contract/errors.ts'
import { domainsPlace } from '../../runtime/contract/extension-form.ts'
import type { Access } from '../../runtime/contract/sandbox.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { mayReach } from '../domains.ts'
import { type Policy, policyOf, type Scope } from '../policy.ts'
import { accessToWrite } from '../subprocess/pass-up.ts'
import { type AgentToolCall, WRITING_KINDS } from './tool-call.ts'

const withUrl = z.object({ url: z.url({ protocol: /^https?$/ }) })
const optionalPath = z.string().optional().catch(undefined)
/** The protocol leaves `locations` optional, so a path may be in the input alone. */
const inputPaths = z
  .object({ path: optionalPath, file_path: optionalPath, filePath: optionalPath })
  .transform((fields) => Object.values(fields).flatMap((path) => path || []))
  .catch([])

function whyNotPaths(paths: string[], check: Policy['read']): string | undefined {
  for (const path of paths) {
    try {
      const { why } = check(path)
      if (why) return `${path}: ${why}`
    } catch (error) {
      return `${path}: ${messageOf(error)}`
    }
  }
  return undefined
}

function isAllowedUrl({ hostname, port, protocol }: URL, scope: Scope): boolean {
  return mayReach(scope, hostname, Number(port || (protocol === 'https:' ? 443 : 80)))
}

function pathsOf(call: AgentToolCall): string[] {
  return [...new Set([...call.askedPaths, ...call.paths, ...inputPaths.parse(call.input)])]
}

/** Why a child with these rights may not make the call, or undefined if it may. Not for calls to our own tools. */
export function whyNotAllowed(call: AgentToolCall, scope: Scope): string | undefined {
  const { sandbox, context } = scope
  if (sandbox === 'full-access' || call.kind === 'think') return undefined
  const policy = policyOf(scope)
  const paths = pathsOf(call)
  const needsFullAccess = 'That takes a child started with the full-access sandbox.'
  if (call.kind === 'read' || call.kind === 'search') return whyNotPaths(paths, (path) => policy.read(path))
  if (WRITING_KINDS.includes(call.kind)) {
    if (paths.length === 0) return `${call.title}: it does not say which file it changes. ${needsFullAccess}`
    return whyNotPaths(paths, (path) => policy.write(path))
  }
  if (call.kind === 'execute') {
    if (sandbox === 'read-only') return `${call.title}: a command may change anything, and the sandbox is read-only.`
    // Nothing confines the command itself. The user accepted that by setting the provider to provider-managed.
    return whyNotPaths(paths, (path) => policy.read(path))
  }
  if (call.kind !== 'fetch') return `${call.title}: nothing says what it would touch. ${needsFullAccess}`
  const url = withUrl.safeParse(call.input).data?.url
  if (url === undefined) return `${call.title}: it does not say which host it would reach. ${needsFullAccess}`
  if (isAllowedUrl(new URL(url), scope)) return undefined
  return `${url}: its host is not among ${domainsPlace(context)}.`
}

/** The grants that a call lacks, with a reason for each. None if the call would be refused even with them. */
export function grantsNeeded(call: AgentToolCall, scope: Scope): { access: Access; reason: string }[] {
  if (whyNotAllowed(call, scope) === undefined) return []
  if (call.kind === 'fetch') {
    const given = withUrl.safeParse(call.input).data?.url
    const url = given === undefined ? undefined : new URL(given)
    return url ? [{ access: { domain: url.host }, reason: `To fetch ${url.origin}${url.pathname}` }] : []
  }
  if (!WRITING_KINDS.includes(call.kind)) return []
  const paths = pathsOf(call)
  const files = paths.filter((path) => !paths.some((other) => other !== path && isWithin(path, other)))
  const needed = files.flatMap((file) => {
    const access = orElse(undefined, () => accessToWrite(scope, file))
    return access ? [{ access, reason: `To write ${file}` }] : []
  })
  const write = [...(scope.grants?.write ?? []), ...needed.map(({ access }) => access.write)]
  return whyNotAllowed(call, { ...scope, grants: { write, domains: [] } }) === undefined ? needed : []
}

/**
 * Never picks "always", which an agent may save in the user's own settings. Options are found by kind, because their
 * ids differ between agents.
 */
export function permissionResponse(options: PermissionOption[], allow: boolean): RequestPermissionResponse {
  const option = options.find(({ kind }) => kind === (allow ? 'allow_once' : 'reject_once'))
  return { outcome: option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' } }
}
