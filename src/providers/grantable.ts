// Turns what a child asks for into what a person is shown, which is exactly what a grant would open.

import { randomUUID } from 'node:crypto'
import { statSync } from 'node:fs'
import { isIP } from 'node:net'
import { tmpdir } from 'node:os'
import { dirname, join, relative } from 'node:path'
import { errnoOf, Refusal } from '../runtime/contract/errors.ts'
import type { Access, Scope } from '../runtime/contract/sandbox.ts'
import { isWithin, withAncestors } from '../runtime/util/paths.ts'
import { ellipsize, spellOut } from '../runtime/util/text.ts'
import { mayReach } from './domains.ts'
import { policyOf, type Withheld } from './policy.ts'
import { realPathOrSelf } from './real-path.ts'
import { canonicalizeHost, createResolvedAddressGuard, isValidHost, splitDomainPatternPort } from './sandbox-runtime.ts'

/** Characters that do not show, or that move or reorder the text around them. */
const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\ufffd]/gu
/** A form or a terminal line must be able to show all of it. */
const MAX_PATH_CHARS = 1000
/** The sandbox has its own of these. On Windows they would be C:\dev, where people keep projects, and C:\sys. */
const SYSTEM_FOLDERS = process.platform === 'win32' ? [] : ['/dev', '/sys']
const TEMPORARY_FOLDERS = process.platform === 'win32' ? [] : ['/tmp']
/** Our folders in the system's temporary one. Some hold commands that are about to run with another child's rights. */
const OUR_TEMPORARY = /^subagent-(shell(-\d+)?|codex|index|doctor|mcp)-\w{6}([\\/]|$)/
/** No entry names this port, so only one that names none matches it. */
const EVERY_PORT = 0

export function grantable(scope: Scope & { withheld?: Withheld }, access: Access): Access | undefined {
  if (scope.sandbox === 'full-access') return undefined
  return 'write' in access ? grantableFolder(scope, access.write) : grantableDomain(scope, access.domain)
}

function grantableFolder(scope: Scope, asked: string): Access | undefined {
  if (asked.trim() === '' || asked.includes('\0')) throw invalid(asked, 'is not a path. Name one folder.')
  if (/^~[^\\/]|^\$/.test(asked)) throw invalid(asked, 'is not expanded, as only a leading ~/ is. Give the full path.')
  const folder = realFolder(scope, asked)
  // A random name tests a folder, since no link can have it.
  const inside = join(folder, randomUUID())
  if (policyOf(scope).write(inside).why === undefined) return undefined

  if (folder.search(UNSEEN) >= 0 || folder.length > MAX_PATH_CHARS)
    throw invalid(
      folder,
      'is too long or has invisible characters, so a person could misread it. Ask for another folder.',
    )
  if (dirname(folder) === folder || SYSTEM_FOLDERS.some((each) => isWithin(each, folder)))
    throw invalid(folder, 'belongs to the system, and cannot be granted. Ask for the folder that the task needs.')
  if (opensOurTemporaries(folder)) {
    const why = "other agents' private files lie there. Commands have $TMPDIR; or ask for a subfolder of your own."
    throw new Refusal('UNAUTHORIZED', `No approval can open ${shown(folder)}: ${why}`)
  }
  const { why } = policyOf({ ...scope, grants: { write: [folder], domains: [] }, mayAsk: false }).write(inside)
  if (why !== undefined) throw new Refusal('UNAUTHORIZED', `No approval can open ${shown(folder)}: ${why}`)
  if (/[*?]/.test(folder) && !statSync(folder, { throwIfNoEntry: false }))
    throw invalid(asked, 'looks like a pattern. Name one folder: a grant covers all that is in it.')
  return { write: folder }
}

function opensOurTemporaries(folder: string): boolean {
  return [...TEMPORARY_FOLDERS, tmpdir()]
    .map(realPathOrSelf)
    .some((shared) => isWithin(folder, shared) || OUR_TEMPORARY.test(relative(shared, folder)))
}

/** It need not exist, but nothing else may stand in its place. */
function realFolder(scope: Scope, asked: string): string {
  const policy = policyOf(scope)
  try {
    const { path, why, isUntouchable } = policy.write(asked)
    if (isUntouchable) throw invalid(asked, `cannot be granted: ${why}`)
    // Whether a hidden path exists is hidden too.
    if (policy.whyHidden(path) !== undefined) return path
    const file = withAncestors(path)
      .toReversed()
      .find((each) => statSync(each, { throwIfNoEntry: false })?.isDirectory() === false)
    if (file === undefined) return path
    throw invalid(file, `is a file, and a grant is for a folder. Ask for ${shown(dirname(file))} if the task needs it.`)
  } catch (error) {
    const errno = error instanceof Refusal ? undefined : errnoOf(error)
    throw errno === undefined ? error : invalid(asked, `cannot be reached (${errno}). Ask for another folder.`)
  }
}

/** One host, on one port if it names one. Its subdomains are other hosts. */
function grantableDomain(scope: Scope, asked: string): Access | undefined {
  const { host, port } = hostOf(asked.trim())
  if (mayReach(scope, host, port ?? EVERY_PORT)) return undefined
  if (isIP(host) && !isOrdinaryAddress(host)) {
    const why = 'it is a link-local, metadata or other special address, where a cloud hands out credentials.'
    throw new Refusal('UNAUTHORIZED', `No approval can open ${host}: ${why} Only allowedDomains can list it.`)
  }
  const name = isIP(host) === 6 ? `[${host}]` : host
  return { domain: port === undefined ? name : `${name}:${port}` }
}

function hostOf(asked: string): { host: string; port?: number } {
  const authority = isIP(asked) === 6 ? `[${asked}]` : asked.replace(/^[a-z][a-z\d+.-]*:\/\/|[/?#].*/gis, '')
  if (authority.includes('*')) throw invalid(asked, 'is a pattern, and a grant is for one host. Name that host.')
  if (authority.includes('@')) throw invalid(authority.replace(/.*@/s, '…@'), 'has a login in it. Name the host alone.')
  const { hostPattern, port } = splitDomainPatternPort(authority)
  const isOneName = !/[\s\\%]/.test(authority) && (isIP(hostPattern) || !hostPattern.includes(':'))
  const isRange = /^[\d.]+\/\d+$/.test(asked)
  const host = isOneName && !isRange ? canonicalizeHost(hostPattern) : undefined
  if (host !== undefined && isValidHost(host) && !host.split('.').includes('')) return { host, port }
  throw invalid(asked, 'is not a host. Name one, such as example.com or localhost:5432.')
}

/** Loopback, private and public addresses are. The library's guard knows the others. */
function isOrdinaryAddress(address: string): boolean {
  const guard = createResolvedAddressGuard({ localAddresses: () => [] })
  return ['localhost', 'example.com'].some((name) => guard.permits(name, address, EVERY_PORT))
}

function shown(text: string): string {
  return `"${spellOut(ellipsize(text, 300), UNSEEN)}"`
}

function invalid(what: string, why: string): Refusal {
  return new Refusal('INVALID_ARGUMENT', `${shown(what)} ${why}`)
}
