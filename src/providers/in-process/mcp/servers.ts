// Reads the `mcpServers` setting, and gives the servers' tools names that every model API accepts.

import { messageOf } from '../../../runtime/contract/errors.ts'
import { shortHash } from '../../../runtime/contract/ids.ts'
import type { McpServerSettings } from '../../../runtime/contract/mcp-server-settings.ts'
import {
  endpointKeyNames,
  isPlainValue,
  secretsInCommand,
  secretsInVariables,
} from '../../../runtime/contract/secrets.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { matchesWildcards } from '../../../runtime/util/spelling.ts'
import { addressOf, type ServerAddress } from './address.ts'

/** The longest name of a tool that every model API takes. */
const NAME_CHARS = 64
const SERVER_CHARS = 32

/** An entry of `mcpServers`, with its variables filled in. */
export interface Server extends Pick<McpServerSettings, 'includeTools' | 'excludeTools' | 'timeoutSeconds'> {
  name: string
  /** What the names of its tools start with, and what a filter calls all of them. */
  prefix: string
  address: ServerAddress
  /** Values to redact from error messages. */
  secrets: string[]
}

/** An entry that cannot work. It costs children that server alone. */
export interface BrokenServer extends Pick<Server, 'name' | 'prefix'> {
  problem: string
}

function shorten(name: string, chars: number, whole = name): string {
  const hash = shortHash(whole)
  return `${name.slice(0, chars - hash.length - 1).replace(/_$/, '')}_${hash}`
}

function prefixOf(server: string): string {
  // A double underscore in the prefix would make a tool filter read it as a tool of another server.
  const sanitized = server.replace(/[^A-Za-z0-9-]+/g, '_').replace(/^_|_$/g, '')
  return `mcp__${sanitized !== '' && sanitized.length <= SERVER_CHARS ? sanitized : shorten(sanitized || 'server', SERVER_CHARS, server)}`
}

/**
 * The name under which the model sees `tool`. `siblings` are all the server's tool names, so that the result does not
 * depend on their order.
 */
export function toolName({ prefix }: Server, tool: string, siblings: readonly string[]): string {
  const sanitized = (name: string): string => name.replace(/[^\w-]/g, '_')
  const name = `${prefix}__${sanitized(tool)}`
  const clashes =
    sanitized(tool) !== tool && siblings.some((other) => other !== tool && sanitized(other) === sanitized(tool))
  return clashes || name.length > NAME_CHARS ? shorten(name, NAME_CHARS, tool) : name
}

const PASSPHRASE = /^[a-z]+([-_][a-z]+){2,}[-_]?\d*$/i

/** A server's variables and headers can have any name, so what looks like a key or a passphrase always counts. */
function secretWordsIn(values: Record<string, string>, keyNames: string[]): string[] {
  const wordsOf = (texts: string[]): string[] => texts.flatMap((text) => text.split(/\s+/))
  const keyLike = wordsOf(Object.values(values)).filter((word) => PASSPHRASE.test(word) || !isPlainValue(word))
  return [...wordsOf(secretsInVariables(values, keyNames)), ...keyLike]
}

function serverOf(name: string, entry: McpServerSettings, context: Context): Server | BrokenServer {
  const prefix = prefixOf(name)
  const substituted: Record<string, string> = {}
  try {
    const address = addressOf(entry, context, (variable, value) => (substituted[variable] = value))
    const given = address.type === 'stdio' ? address.env : address.headers
    const secrets = [substituted, given].flatMap((values) => secretWordsIn(values, endpointKeyNames(context.settings)))
    if (address.type === 'stdio') secrets.push(...secretsInCommand(address.args.join(' ')))
    const { includeTools, excludeTools, timeoutSeconds } = entry
    return { name, prefix, address, secrets, includeTools, excludeTools, timeoutSeconds }
  } catch (error) {
    return { name, prefix, problem: messageOf(error) }
  }
}

/** The servers that are not disabled. */
export function serversOf(context: Context): (Server | BrokenServer)[] {
  const servers: (Server | BrokenServer)[] = []
  for (const [name, entry] of Object.entries(context.settings.mcpServers)) {
    if (entry.disabled) continue
    const prefix = prefixOf(name)
    const clashing = servers.find((server) => server.prefix === prefix)
    const problem =
      clashing && `it would name its tools ${prefix}, as mcpServers.${clashing.name} does. Rename one of them`
    servers.push(problem ? { name, prefix, problem } : serverOf(name, entry, context))
  }
  return servers
}

/** Whether the server's entry lets children have this tool. A name in its lists may hold `*`. */
export function offersTool({ includeTools, excludeTools }: Server, tool: string): boolean {
  const matches = (pattern: string): boolean => matchesWildcards(pattern, tool)
  return (includeTools?.some(matches) ?? true) && !excludeTools?.some(matches)
}
