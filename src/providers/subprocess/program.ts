import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import type { Delegation } from '../../runtime/contract/provider.ts'
import type { Context, ProviderSettings } from '../../runtime/contract/settings.ts'
import { childEnvironment, type Place, pastProxy } from './environment.ts'
import { findProgram } from './find.ts'

/** What a driver knows of the program that it runs. */
export interface Product {
  /** Completes "To install it, …". */
  install: string
  /** Its login variables, which pass although they look like secrets. Never an API key. */
  loginVariables?: readonly string[]
}

/** What a descriptor's `data` holds, so that a child outlives its provider. Values of `env` may be secrets. */
const programData = z.object({ command: z.string(), args: z.array(z.string()), passEnv: z.array(z.string()) })
export type ProgramData = z.infer<typeof programData>

/** A provider's program, as its settings name it. */
export interface Program extends ProgramData {
  provider: string
  env?: Record<string, string>
}

/** All that is needed to start it. */
export interface Command {
  provider: string
  path: string
  args: string[]
  env: Record<string, string>
}

export function programOf(provider: string, settings: ProviderSettings, { settingsFile }: Context): Program {
  const { command, args = [], passEnv = [], env } = settings
  if (command !== undefined) return { provider, command, args, passEnv, env }
  throw new Refusal('BAD_CONFIG', `providers.${provider} in ${settingsFile} names no program. Add its "command".`)
}

export function dataOf({ command, args, passEnv }: Program): ProgramData {
  return { command, args, passEnv }
}

/** The program of a stored child. Its provider's present settings win, so that a moved program can be named again. */
export function storedProgram({ provider, driver, data }: Descriptor, { settings }: Context): Program {
  const stored = programData.safeParse(data).data
  if (!stored) throw new Refusal('NOT_RESUMABLE', 'Its log does not say which program it ran on. Start a new agent.')
  const now = Object.hasOwn(settings.providers, provider) ? settings.providers[provider] : undefined
  if (!now || (now.driver ?? driver) !== driver) return { provider, ...stored }
  const { command = stored.command, args = stored.args, passEnv = [], env } = now
  return { provider, command, args, passEnv, env }
}

function search({ command, env }: Program, context: Context): ReturnType<typeof findProgram> {
  return findProgram(command, { ...context, env: { ...context.env, ...env } })
}

function notFound({ provider, command }: Program, product: Product, context: Context, tried: string[]): string {
  return `The program "${command}" was not found. To install it, ${product.install}; or set providers.${provider}.command in ${context.settingsFile} to its full path. Looked in: ${tried.join(', ')}.`
}

/** For `Provider.problem`. */
export function programProblem(
  provider: string,
  settings: ProviderSettings,
  product: Product,
  context: Context,
): string | undefined {
  if (settings.command === undefined) return `providers.${provider} in ${context.settingsFile} needs a "command".`
  const program = programOf(provider, settings, context)
  const { path, tried } = search(program, context)
  return path ? undefined : notFound(program, product, context, tried)
}

/** Refuses if the program is missing. A `Launch` is a `Place`; before there is one, see `placeOf`. */
export function commandOf(program: Program, product: Product, place: Place): Command {
  const { path, tried } = search(program, place.context)
  if (!path) throw new Refusal('NO_PROVIDER', notFound(program, product, place.context, tried))
  const passEnv = [...(product.loginVariables ?? []), ...program.passEnv]
  const env = childEnvironment(place, { passEnv, env: program.env })
  return { provider: program.provider, path, args: program.args, env: { ...env, ...pastProxy(env) } }
}

/** For asking a program about itself. It has no child's rights, and could start none. */
export function placeOf({ context }: Pick<Delegation, 'context'>): Place {
  return { context, depth: context.settings.limits.maxDepth, sandbox: 'read-only' }
}
