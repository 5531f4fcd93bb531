// What a Codex child may ask a person for, and which folders Codex's own requests stand for.

import { existsSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import type { Access, Scope } from '../../runtime/contract/sandbox.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { listed } from '../../runtime/util/text.ts'
import { grantable } from '../grantable.ts'
import { findPrograms } from '../in-process/shell/programs.ts'
import { policyOf } from '../policy.ts'
import { accessTools } from '../request-access.ts'
import { deniedFoldersOf } from './deny-rules.ts'
import { scopeOf } from './filesystem.ts'
import type { Thread } from './thread.ts'
import type { UserConfig } from './user-config.ts'

/** One of Codex's own requests, as arguments of `request_access`. */
export interface Wanted {
  write: string
  reason: string
}

const permissionsRequest = z.object({
  cwd: z.string(),
  reason: z.string().nullish(),
  permissions: z.object({
    network: z.object({ enabled: z.boolean().nullish() }).nullish(),
    fileSystem: z.object({ write: z.array(z.string()).nullish() }).nullish(),
  }),
})

/** Our `request_access`, if this child may ask. */
export function accessToolOf(launch: Launch, thread: Thread, turn: Turn): Tool | undefined {
  const { requestAccess, signal } = turn
  if (!requestAccess) return undefined
  const checked: typeof requestAccess = async (access, ...rest) => {
    if (thread.userConfig) checkAccess(launch, thread.userConfig, access)
    return requestAccess(access, ...rest)
  }
  return accessTools(launch, { requestAccess: checked, signal, record: (fact) => turn.record(fact) })[0]
}

/** Throws a `Refusal` if a grant would not work for this child, or would undo one of the user's rules for Codex. */
function checkAccess(launch: Launch, { deniedPaths, hasDenyRules }: UserConfig, access: Access): void {
  const scope = scopeOf(launch)
  if ('write' in access) {
    // In Codex's sandbox the most specific path decides, so a grant in a denied folder would win.
    const unreadable = deniedFoldersOf(deniedPaths, scope)
    const folder = grantable({ ...scope, withheld: { unreadable, unwritable: [] } }, access)
    if (folder && 'write' in folder) requireNoMissingSecret(scope, folder.write)
    return
  }
  const programs = findPrograms(scope)
  const why = hasDenyRules
    ? "which cannot keep the deny rules in the user's Codex configuration. Do what you can, and say what you lack."
    : 'problem' in programs && `which cannot run here. ${programs.problem}`
  if (why) throw new Refusal('UNSUPPORTED_CAPABILITY', `A Codex child reaches a host only through our shell, ${why}`)
}

/** Codex's sandbox closes only paths that exist, so the child could create `~/.ssh`, or our settings file. */
function requireNoMissingSecret(scope: Scope, folder: string): void {
  const missing = policyOf(scope).unreadable.find((path) => isWithin(folder, path) && !existsSync(path))
  if (missing === undefined) return
  throw new Refusal(
    'UNAUTHORIZED',
    `No approval can open ${folder} to a Codex child: its sandbox could not keep you from creating ${missing}, which is hidden. Ask for a folder below it.`,
  )
}

/** For `item/permissions/requestApproval`. Codex's switch for the network would open every host. */
export function wantedByRequest(params: unknown, turn: Turn): Wanted[] {
  const { cwd, reason, permissions } = permissionsRequest.parse(params)
  if (permissions.network?.enabled)
    turn.record({ type: 'denied', what: 'request_permissions for the network: a grant is for one host' })
  const folders = permissions.fileSystem?.write ?? []
  return folders.map((folder) => ({ write: resolve(cwd, folder), reason: reason?.trim() || 'It gave no reason.' }))
}

/** For a patch that the sandbox stopped. Nothing unless one more folder would let all of it through. */
export function wantedByPatch(launch: Launch, files: string[]): Wanted[] {
  const scope = scopeOf(launch)
  const policy = policyOf(scope)
  const refused = files.map((file) => policy.write(file)).flatMap(({ path, why }) => (why ? [path] : []))
  const folder = refused.map(dirname).find((each) => refused.every((path) => isWithin(each, path)))
  if (folder === undefined) return []
  const widened = policyOf({ ...scope, grants: { write: [folder], domains: [] } })
  if (refused.some((path) => widened.write(path).why)) return []
  return [{ write: folder, reason: `To apply a patch to ${listed(refused)}.` }]
}
