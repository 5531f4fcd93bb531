// Turns a provider's settings, or a child's stored descriptor, into the command that starts its external program.

import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import { orWithoutTerminal, settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Delegation } from '../../runtime/contract/provider.ts'
import type { Context, ProviderSettings } from '../../runtime/contract/settings.ts'
import { type ChildRights, childEnvironment, proxyBypassEnv } from './environment.ts'
import { findProgram, type ProgramSearch, whyPassedOver, withOwnInterpreter } from './find.ts'

/** What a driver knows about the product that it runs, such as Codex, whatever the user's settings say. */
export interface Product {
  /** Completes "To install it, …". */
  install: string
  /** The variables that hold its login. They are passed on although they look like secrets. Never an API key. */
  loginVariables?: readonly string[]
  /** Matches the other variables that choose its account: the folder with its login, or where its requests go. */
  accountVariables?: RegExp
}

/**
 * What a descriptor's `data` stores, so that a child can go on after its provider is removed. Not `env`, whose values
 * may be secrets.
 */
const programData = z.object({ command: z.string(), args: z.array(z.string()), passEnv: z.array(z.string()) })
export type ProgramData = z.infer<typeof programData>

/** A provider's program, as its settings name it. */
export interface Program extends ProgramData {
  provider: string
  env?: Record<string, string>
}

/** A program that has been found, with the full environment to start it in. */
export interface Command {
  provider: string
  path: string
  args: string[]
  env: Record<string, string>
  /** To follow the fix for a program that cannot be used. */
  otherFix?: string
}

export function programOf(provider: string, settings: ProviderSettings, { settingsFile }: Context): Program {
  const { command, args = [], passEnv = [], env } = settings
  if (command !== undefined) return { provider, command, args, passEnv, env }
  throw new Refusal('BAD_CONFIG', `providers.${provider} in ${settingsFile} names no program. Add its "command".`)
}

export function programDataOf({ command, args, passEnv }: Program): ProgramData {
  return { command, args, passEnv }
}

/**
 * The program of a stored child. The provider's current settings win, so that the user can correct the path of a
 * program that has moved.
 */
export function storedProgram({ provider, driver, data }: Descriptor, { settings }: Context): Program {
  const stored = programData.safeParse(data).data
  if (!stored) throw new Refusal('NOT_RESUMABLE', 'Its log does not say which program it ran on. Start a new agent.')
  const current = Object.hasOwn(settings.providers, provider) ? settings.providers[provider] : undefined
  if (!current || (current.driver ?? driver) !== driver) return { provider, ...stored }
  const { command = stored.command, args = stored.args, passEnv = [], env } = current
  return { provider, command, args, passEnv, env }
}

function notFound({ provider, command }: Program, product: Product, context: Context, search: ProgramSearch): string {
  const places = search.tried.length > 0 ? ` Looked in: ${search.tried.join(', ')}.` : ''
  return `The program "${command}" was not found${whyPassedOver(search)}. To install it, ${product.install}; or set providers.${provider}.command in ${settingsPlace(context)} to its full path.${orWithoutTerminal(context.env)}${places}`
}

/** Why the program cannot be found, for `Provider.problem`. */
export function programProblem(
  provider: string,
  settings: ProviderSettings,
  product: Product,
  context: Context,
  { brief = false } = {},
): string | undefined {
  if (settings.command === undefined) return `providers.${provider} in ${context.settingsFile} needs a "command".`
  const program = programOf(provider, settings, context)
  const search = findProgram(program.command, context, program.env)
  return search.path ? undefined : notFound(program, product, context, brief ? { ...search, tried: [] } : search)
}

/** Throws a `Refusal` if the program is missing. For `rights`, pass the child's `Launch`, or else `leastRights`. */
export function commandOf(program: Program, product: Product, rights: ChildRights): Command {
  const search = findProgram(program.command, rights.context, program.env)
  const { path } = search
  if (!path) throw new Refusal('NO_PROVIDER', notFound(program, product, rights.context, search))
  const passEnv = [...(product.loginVariables ?? []), ...program.passEnv]
  const scrubbed = childEnvironment(rights, { passEnv, env: program.env })
  const env = withOwnInterpreter(path, scrubbed, rights.context, program.env)
  return {
    provider: program.provider,
    path,
    args: program.args,
    env: { ...env, ...proxyBypassEnv(env) },
    otherFix: orWithoutTerminal(rights.context.env),
  }
}

/** For a process that is not one child's own, such as a version check. It is read-only and may start no children. */
export function leastRights({ context }: Pick<Delegation, 'context'>): ChildRights {
  return { context, depth: context.settings.limits.maxDepth, sandbox: 'read-only' }
}
