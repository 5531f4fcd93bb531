// Adds or updates our entry in a host's list of MCP servers.

import { existsSync, readFileSync } from 'node:fs'
import { isAbsolute, join } from 'node:path'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Settings } from '../../runtime/contract/settings.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { hostWaitSeconds } from '../../tools/mcp/timeouts.ts'
import type { Draft } from './draft.ts'
import { type Host, SERVER_NAME } from './hosts.ts'
import { listAt, type ValuePath, valueAt } from './value-paths.ts'

/** Absolute paths, because a host that was started from a desktop has a minimal PATH. */
export interface ServerCommand {
  node: string
  server: string
}

export interface EntryOptions {
  serverCommand: ServerCommand
  settings: Settings
  /** Variables that the host passes on from its environment. */
  forwarded: string[]
  /** Variables whose values are written out. None is a secret. */
  literal: Record<string, string>
  /** If absent, the approval setting is not changed. */
  approve?: boolean
}

/** How much longer the host's timeout is than our longest wait. */
const MARGIN_SECONDS = 30
/** A person may be away for the night when a form comes up. */
const FORM_SECONDS = 86_400

export function entryPath(host: Host): ValuePath {
  return [host.servers, SERVER_NAME]
}

/** Many packages have a dist/server.js. A path that no longer exists is taken for an old install of ours. */
function isAnotherPackage(script: string): boolean {
  if (!script.endsWith('.js')) return false
  const manifest = join(script, '../../package.json')
  if (!isAbsolute(script) || !existsSync(manifest)) return false
  return valueAt(parseJson(readFileSync(manifest, 'utf8')), ['name']) !== 'subagent-mcp'
}

/** Points a command line at the current node and server, keeping its flags. Undefined if it may start another program. */
export function updateCommandLine(argv: unknown[], { node, server }: ServerCommand): unknown[] | undefined {
  const matches = (arg: unknown, path: string, pattern: RegExp): boolean => arg === path || pattern.test(String(arg))
  const at = argv.findIndex((arg) => matches(arg, server, /(^|[\\/])(dist[\\/]server\.js|subagent-mcp(\.cmd)?)$/))
  if (argv[at] !== server && isAnotherPackage(String(argv[at]))) return undefined
  if (at === 0) return [node, server, ...argv.slice(1)]
  const nodeAt = argv.findLastIndex((arg, index) => index < at && matches(arg, node, /(^|[\\/])node(js|\.exe)?$/i))
  if (nodeAt <= 0) return nodeAt < 0 ? undefined : argv.with(0, node).with(at, server)
  // Behind a wrapper such as docker or ssh the paths are another machine's, so they are never changed.
  const isCurrent = argv[at] === server && (argv[nodeAt] === node || !isAbsolute(String(argv[nodeAt])))
  return isCurrent ? argv : undefined
}

/** Sets one argument at a time if their number is the same, which keeps the comments between them. */
export function setCommandLine(draft: Draft, path: ValuePath, argv: unknown[]): void {
  if (listAt(draft.value, path).length !== argv.length) return draft.set(path, argv)
  argv.forEach((arg, index) => draft.set([...path, index], arg))
}

export function mergeEntry(
  draft: Draft,
  host: Host,
  { serverCommand, settings, forwarded, literal, approve }: EntryOptions,
): void {
  const path = entryPath(host)
  const waitSeconds = Math.ceil(settings.limits.waitSeconds ?? hostWaitSeconds(host.client, true))
  const seconds = waitSeconds + (host.timesForms && settings.approvals === 'ask' ? FORM_SECONDS : MARGIN_SECONDS)
  const forwarding = typeof host.variables === 'function' ? host.variables(forwarded) : {}
  const variables = Object.assign({}, forwarding[host.env], literal)
  const fields = {
    ...host.fields(seconds),
    ...forwarding,
    ...(approve && host.approval && { [host.approval[0]]: host.approval[1] }),
    ...(Object.keys(variables).length > 0 && { [host.env]: variables }),
  }
  const { node, server } = serverCommand
  const entry = { ...(host.commandIsList ? { command: [node, server] } : { command: node, args: [server] }), ...fields }
  draft.addToPreview(path, entry)
  if (draft.at(path) === undefined) return draft.set(path, entry)

  const [command, args] = [
    [...path, 'command'],
    [...path, 'args'],
  ] as const
  const argv = updateCommandLine([draft.at(command), ...listAt(draft.value, args)].flat(), serverCommand)
  if (!argv)
    throw new Refusal(
      'BAD_CONFIG',
      `"${path.join('.')}" in ${draft.file} starts another program, or goes through a wrapper, which setup does not change. Rename or remove that entry, or have it start ${node} ${server}, and run setup again.`,
    )
  if (!host.commandIsList) draft.set(command, argv[0])
  setCommandLine(draft, host.commandIsList ? command : args, host.commandIsList ? argv : argv.slice(1))
  draft.addMissing(path, fields)
  for (const [name, value] of Object.entries(literal)) draft.set([...path, host.env, name], value)
  if (approve !== undefined && host.approval)
    draft.set([...path, host.approval[0]], approve ? host.approval[1] : undefined)
}
