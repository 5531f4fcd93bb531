import { existsSync, readFileSync } from 'node:fs'
import { isAbsolute, join } from 'node:path'
import { Refusal } from '../../runtime/contract/errors.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import type { Settings } from '../../runtime/contract/settings.ts'
import { hostWaitSeconds } from '../../tools/mcp/timeouts.ts'
import { listAt, type Path, valueAt } from './changes.ts'
import type { Draft } from './draft.ts'
import { type Host, SERVER_NAME } from './hosts.ts'

/** Absolute paths: a host that was started from a desktop has a bare PATH. */
export interface Launch {
  node: string
  server: string
}

export interface Entry {
  launch: Launch
  settings: Settings
  /** Variables that pass by name. */
  forwarded: string[]
  /** Variables whose values are written out. None is a secret. */
  pinned: Record<string, string>
  /** Absent: left as it is. */
  approve?: boolean
}

/** Between the end of our longest wait and the host's timeout. */
const MARGIN_SECONDS = 30

export function entryPath(host: Host): Path {
  return [host.servers, SERVER_NAME]
}

/** Many servers are built to dist/server.js. One that is gone counts as ours, moved. */
function isAnotherPackage(script: string): boolean {
  if (!script.endsWith('.js')) return false
  const manifest = join(script, '../../package.json')
  if (!isAbsolute(script) || !existsSync(manifest)) return false
  return valueAt(parseJson(readFileSync(manifest, 'utf8')), ['name']) !== 'subagent-mcp'
}

/** The same command line on today's node and server, with its flags kept. Nothing unless it is surely ours. */
export function relaunched(words: unknown[], { node, server }: Launch): unknown[] | undefined {
  const named = (word: unknown, path: string, pattern: RegExp): boolean => word === path || pattern.test(String(word))
  const at = words.findIndex((word) => named(word, server, /(^|[\\/])(dist[\\/]server\.js|subagent-mcp(\.cmd)?)$/))
  if (words[at] !== server && isAnotherPackage(String(words[at]))) return undefined
  if (at === 0) return [node, server, ...words.slice(1)]
  const nodeAt = words.findLastIndex((word, index) => index < at && named(word, node, /(^|[\\/])node(js|\.exe)?$/i))
  if (nodeAt <= 0) return nodeAt < 0 ? undefined : words.with(0, node).with(at, server)
  // A wrapper may be docker or ssh, whose paths are another machine's, so none behind it is ever changed.
  const isCurrent = words[at] === server && (words[nodeAt] === node || !isAbsolute(String(words[nodeAt])))
  return isCurrent ? words : undefined
}

/** Word by word where it can, which keeps the comments between them. */
export function setWords(draft: Draft, path: Path, words: unknown[]): void {
  if (listAt(draft.value, path).length !== words.length) return draft.set(path, words)
  words.forEach((word, index) => draft.set([...path, index], word))
}

export function mergeEntry(draft: Draft, host: Host, { launch, settings, forwarded, pinned, approve }: Entry): void {
  const path = entryPath(host)
  const seconds = Math.ceil(settings.limits.waitSeconds ?? hostWaitSeconds(host.client, true)) + MARGIN_SECONDS
  const forwarding = typeof host.variables === 'function' ? host.variables(forwarded) : {}
  const variables = Object.assign({}, forwarding[host.env], pinned)
  const fields = {
    ...host.fields(seconds),
    ...forwarding,
    ...(approve && host.approval && { [host.approval[0]]: host.approval[1] }),
    ...(Object.keys(variables).length > 0 && { [host.env]: variables }),
  }
  const { node, server } = launch
  const entry = { ...(host.joinsCommand ? { command: [node, server] } : { command: node, args: [server] }), ...fields }
  draft.ask(path, entry)
  if (draft.at(path) === undefined) return draft.set(path, entry)

  const [command, args] = [
    [...path, 'command'],
    [...path, 'args'],
  ] as const
  const words = relaunched([draft.at(command), ...listAt(draft.value, args)].flat(), launch)
  if (!words)
    throw new Refusal(
      'BAD_CONFIG',
      `"${path.join('.')}" in ${draft.file} starts another program, or goes through a wrapper, which setup does not change. Rename or remove that entry, or have it start ${node} ${server}, and run setup again.`,
    )
  if (!host.joinsCommand) draft.set(command, words[0])
  setWords(draft, host.joinsCommand ? command : args, host.joinsCommand ? words : words.slice(1))
  draft.fill(path, fields)
  for (const [name, value] of Object.entries(pinned)) draft.set([...path, host.env, name], value)
  if (approve !== undefined && host.approval)
    draft.set([...path, host.approval[0]], approve ? host.approval[1] : undefined)
}
