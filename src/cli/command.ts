// What the commands share: common options, argument parsers, signals and the connection.

import { type Command, InvalidArgumentError } from 'commander'
import { absolutePath } from '../config/data-dir.ts'
import { locationsOf } from '../config/locations.ts'
import { runtimeStatus } from '../daemon/control.ts'
import type { Service } from '../runtime/contract/api.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { variable } from '../runtime/util/environment.ts'
import { homeOf } from '../runtime/util/paths.ts'
import { typedQuote } from '../runtime/util/text.ts'
import { connectAsRoot } from './root.ts'

export interface JsonOption {
  json?: boolean
}

export function addCommand(program: Command, usage: string, description: string): Command {
  return program.command(usage).description(description).option('--json', 'print JSON')
}

/** Acts as the root of the workspace for the length of one command. */
export async function asRoot(entryPoint: string, action: (service: Service) => Promise<void>): Promise<void> {
  const root = connectAsRoot(entryPoint)
  try {
    await action(root.service)
  } finally {
    await root.close()
  }
}

/** The first Ctrl-C aborts the signal, so that the command can end in order. A second one ends the process. */
export function ctrlC(): AbortSignal {
  const controller = new AbortController()
  process.once('SIGINT', () => {
    process.exitCode = 130
    controller.abort()
  })
  return controller.signal
}

/** Resolves on SIGINT, SIGTERM or SIGHUP, for a command that serves until then. */
export function shutdownSignal(): Promise<unknown> {
  return new Promise((end) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, end)
  })
}

export function decimalNumber(typed: string): number {
  if (/^\d+(\.\d+)?$/.test(typed.trim())) return Number(typed)
  throw new InvalidArgumentError('Give a number such as 7 or 0.5.')
}

export function portNumber(typed: string): number {
  if (/^\d{1,5}$/.test(typed) && Number(typed) <= 65_535) return Number(typed)
  throw new Refusal('INVALID_ARGUMENT', '--port is not a port. Give a number up to 65535, or leave it out.')
}

export function folderPath(typed: string): string {
  // An unset shell variable must not name the current folder.
  if (typed.trim() === '') throw new InvalidArgumentError('The folder is blank. Name it, or leave the flag out.')
  return absolutePath(typed, process.cwd(), homeOf(process.env))
}

/** A command to show to the user, which acts on the same workspace if they run it in the same folder. */
export function commandLine(words: string): string {
  const workspace = variable(process.env, 'SUBAGENT_WORKSPACE')
  return `subagent-mcp ${words}${workspace === undefined ? '' : ` -C ${typedQuote(workspace)}`}`
}

export function idPrefixOf(typed: string): string {
  const start = `sa_${typed.trim().toLowerCase().replace(/^sa_/, '')}`
  // An unset shell variable must not name the only agent there is.
  if (start === 'sa_') throw new Refusal('INVALID_ARGUMENT', 'The id is blank. "subagent-mcp ls" shows the ids.')
  return start
}

/** Expands a unique prefix of an agent's id, with or without its `sa_`. */
export async function resolveId(service: Pick<Service, 'list'>, typed: string): Promise<string> {
  const start = idPrefixOf(typed)
  if (start.length >= 'sa_0123456789'.length) return start
  const { rows } = await service.list({ scope: 'descendants', all: true, query: start })
  const [id, ...others] = rows.map((row) => row.agent_id).filter((each) => each.startsWith(start))
  if (id === undefined)
    throw new Refusal(
      'UNKNOWN_AGENT',
      `No agent of this workspace has an id that begins with ${start}. "subagent-mcp ls" shows them.`,
    )
  if (others.length === 0) return id
  throw new Refusal(
    'INVALID_ARGUMENT',
    `${start} could be ${[id, ...others].slice(0, 5).join(' or ')}. Type more of the id.`,
  )
}

/** A command that leaves a child working needs a runtime in another process. */
export async function checkRuntimeIsShared(): Promise<void> {
  const { runtime, dataDir } = locationsOf(process.env)
  if (runtime === 'shared' || (await runtimeStatus(dataDir)).running) return
  throw new Refusal(
    'BAD_CONFIG',
    'With SUBAGENT_RUNTIME=embedded the agent would stop when this command ends. Wait for it, or unset that variable.',
  )
}
