// Works out how to reach the server of an `mcpServers` entry, with its variables filled in.

import { readFileSync, statSync } from 'node:fs'
import { basename, dirname, resolve, sep } from 'node:path'
import { parseEnv } from 'node:util'
import { errnoOf, messageOf } from '../../../runtime/contract/errors.ts'
import type { McpServerSettings } from '../../../runtime/contract/mcp-server-settings.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { decode } from '../../../runtime/util/decode.ts'
import { foldedName, withFoldedNames } from '../../../runtime/util/environment.ts'
import { homeOf } from '../../../runtime/util/paths.ts'

/** `${NAME}` and `${NAME:-default}` as Claude Code writes them, `${env:NAME}` as Cursor and VS Code do. */
const VARIABLE = /\$\{(?:env:)?(\w+|\/)(?::-([^}]*))?\}/g
/** VS Code asks the user for these. */
const INPUT = /\$\{input:[^}]*\}/

export type ServerAddress =
  | { type: 'stdio'; command: string; args: string[]; env: Record<string, string>; cwd?: string }
  | { type: 'http' | 'sse'; url: string; headers: Record<string, string>; isGuessed?: boolean }

/** A path in the settings: from the home folder with `~`, or else from the settings file's folder. */
export function pathInSettings(path: string, { env, settingsFile }: Context): string {
  return resolve(
    dirname(settingsFile),
    path.replace(/^~(?=[\\/]|$)/, () => homeOf(env)),
  )
}

function readEnvFile(path: string): Record<string, string> {
  try {
    // Reading a pipe would stall every agent.
    if (!statSync(path).isFile()) throw new Error('not a regular file')
    return Object.fromEntries(
      Object.entries(parseEnv(decode(readFileSync(path)))).map(([name, value = '']) => [name, value]),
    )
  } catch (error) {
    throw new Error(`its envFile ${path} cannot be read (${errnoOf(error) ?? messageOf(error)})`)
  }
}

/** `used` is told of each variable of the environment that is filled in. Throws what is wrong with the entry. */
export function addressOf(
  entry: McpServerSettings,
  context: Context,
  used: (name: string, value: string) => void,
): ServerAddress {
  const { env, workspace } = context
  const editors = new Map([
    ['workspaceFolder', workspace],
    ['workspaceFolderBasename', basename(workspace)],
    ['userHome', homeOf(env)],
    ['pathSeparator', sep],
    ['/', sep],
  ])
  const expand = (text: string): string => {
    const [input] = INPUT.exec(text) ?? []
    if (input) throw new Error(`nobody can be asked for its ${input}. Use a variable of the environment, as \${NAME}`)
    return text.replace(VARIABLE, (written, variable: string, fallback: string | undefined) => {
      const value = Object.hasOwn(env, foldedName(variable)) ? env[foldedName(variable)] : undefined
      if (value) used(variable, value)
      return value || (editors.get(variable) ?? fallback ?? value ?? written)
    })
  }
  const expandValues = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, expand(value)]))
  const firstGiven = (...fields: (keyof McpServerSettings)[]): string | undefined =>
    fields.find((field) => entry[field] !== undefined)
  const { type, command, envFile } = entry

  if (command !== undefined) {
    const other = firstGiven('url', 'headers') ?? (type !== undefined && type !== 'stdio' ? 'type' : undefined)
    if (other) throw new Error(`it has a "command", and its "${other}" is for a server on HTTP. Remove one of the two`)
    const fromFile = envFile === undefined ? {} : readEnvFile(pathInSettings(expand(envFile), context))
    return {
      type: 'stdio',
      command: expand(command),
      args: entry.args?.map(expand) ?? [],
      env: withFoldedNames({ ...fromFile, ...expandValues(entry.env) }),
      cwd: entry.cwd && expand(entry.cwd),
    }
  }
  if (entry.url === undefined) throw new Error('it has neither a "command" nor a "url". Add one of them')
  const other = firstGiven('args', 'env', 'envFile', 'cwd') ?? (type === 'stdio' ? 'type' : undefined)
  if (other) throw new Error(`it has a "url", and its "${other}" is for a program that we start. Remove one of the two`)
  const url = expand(entry.url)
  if (!/^https?:/i.test(url) || !URL.canParse(url))
    throw new Error(
      'its "url" is no http:// or https:// address once its variables are filled in. Check that they are set',
    )
  // Several hosts need no `type` for the older protocol, which is served at this path by custom.
  const isGuessed = type === undefined && /\/sse\/?$/.test(new URL(url).pathname)
  return { type: type === 'sse' || isGuessed ? 'sse' : 'http', url, headers: expandValues(entry.headers), isGuessed }
}
