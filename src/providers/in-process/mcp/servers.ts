// Reads the `mcpServers` setting, and gives the servers' tools names that every model API accepts.

import { Refusal } from '../../../runtime/contract/errors.ts'
import { shortHash } from '../../../runtime/contract/ids.ts'
import {
  endpointKeyNames,
  isPlainValue,
  secretsInCommand,
  secretsInVariables,
} from '../../../runtime/contract/secrets.ts'
import type { McpServerSettings } from '../../../runtime/contract/mcp-server-settings.ts'
import type { Context } from '../../../runtime/contract/settings.ts'

/** The longest name of a tool that every model API takes. */
const NAME_CHARS = 64
const SERVER_CHARS = 32

/** `${NAME}` and `${NAME:-default}` as Claude Code writes them, `${env:NAME}` as Cursor and VS Code do. */
const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g

export type ServerAddress =
  | { type: 'stdio'; command: string; args: string[]; env: Record<string, string>; cwd?: string }
  | { type: 'http' | 'sse'; url: string; headers: Record<string, string> }

/** An entry of `mcpServers`, with its variables filled in. */
export interface Server {
  name: string
  /** What the names of its tools start with, and what a filter calls all of them. */
  prefix: string
  address: ServerAddress
  /** Values to redact from error messages. */
  secrets: string[]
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

/** Returns the address, or else what is wrong with the entry. */
function addressOf(entry: McpServerSettings, expand: (text: string) => string): ServerAddress | string {
  const { type, command, url } = entry
  const firstGiven = (...fields: (keyof McpServerSettings)[]): string | undefined =>
    fields.find((field) => entry[field] !== undefined)
  const expandValues = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, expand(value)]))

  if (command !== undefined) {
    const other = firstGiven('url', 'headers') ?? (type !== undefined && type !== 'stdio' ? 'type' : undefined)
    if (other) return `has a "command", and its "${other}" is for a server on HTTP. Remove one of the two`
    const args = entry.args?.map(expand) ?? []
    return {
      type: 'stdio',
      command: expand(command),
      args,
      env: expandValues(entry.env),
      cwd: entry.cwd && expand(entry.cwd),
    }
  }
  if (url === undefined) return 'has neither a "command" nor a "url". Add one of them'
  const other = firstGiven('args', 'env', 'cwd') ?? (type === 'stdio' ? 'type' : undefined)
  if (other) return `has a "url", and its "${other}" is for a program that we start. Remove one of the two`
  return { type: type === 'sse' ? 'sse' : 'http', url: expand(url), headers: expandValues(entry.headers) }
}

const PASSPHRASE = /^[a-z]+([-_][a-z]+){2,}[-_]?\d*$/i

/** A server's variables and headers can have any name, so what looks like a key or a passphrase always counts. */
function secretWordsIn(values: Record<string, string>, keyNames: string[]): string[] {
  const wordsOf = (texts: string[]): string[] => texts.flatMap((text) => text.split(/\s+/))
  const keyLike = wordsOf(Object.values(values)).filter((word) => PASSPHRASE.test(word) || !isPlainValue(word))
  return [...wordsOf(secretsInVariables(values, keyNames)), ...keyLike]
}

/** The servers that are not disabled. Throws a `Refusal` for an entry that cannot work. */
export function serversOf({ settings, settingsFile, env }: Context): Server[] {
  const servers: Server[] = []
  for (const [name, entry] of Object.entries(settings.mcpServers)) {
    if (entry.disabled) continue
    const refuse = (problem: string): Refusal =>
      new Refusal('BAD_CONFIG', `mcpServers.${name} in ${settingsFile} ${problem}.`)
    const substituted: Record<string, string> = {}
    const address = addressOf(entry, (text) =>
      text.replace(VARIABLE, (written, variable: string, fallback: string | undefined) => {
        const value = Object.hasOwn(env, variable) ? env[variable] : undefined
        if (value) substituted[variable] = value
        return value || (fallback ?? value ?? written)
      }),
    )
    if (typeof address === 'string') throw refuse(address)
    const prefix = prefixOf(name)
    const clashing = servers.find((server) => server.prefix === prefix)
    if (clashing)
      throw refuse(`would name its tools ${prefix}, as mcpServers.${clashing.name} does. Rename one of them`)
    const given = address.type === 'stdio' ? address.env : address.headers
    const secrets = [substituted, given].flatMap((values) => secretWordsIn(values, endpointKeyNames(settings)))
    if (address.type === 'stdio') secrets.push(...secretsInCommand(address.args.join(' ')))
    servers.push({ name, prefix, address, secrets })
  }
  return servers
}
