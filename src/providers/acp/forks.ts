// What the runtime asks the `acp` driver about a fork, before the child's program runs.

import type { ChildLookup, Forks, Intake, Lookup } from '../../runtime/contract/conversation.ts'
import type { Descriptor, JsonObject } from '../../runtime/contract/events.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { commandOf, leastRights, storedProgram } from '../subprocess/program.ts'
import { isOlder } from '../subprocess/version.ts'
import type { Destination } from './dialect.ts'
import { dialectOfChild } from './dialects.ts'
import { describeModel, featuresOf } from './probe.ts'
import { productOf } from './product.ts'
import { savedSession } from './session.ts'

function envOf(descriptor: Descriptor, context: Context): Record<string, string> {
  const program = storedProgram(descriptor, context)
  return commandOf(program, productOf(program.command), leastRights({ context })).env
}

/** Nothing is known of an agent that has no dialect: ACP does not say where its requests go. */
export async function destinationOf(
  descriptor: Descriptor,
  context: Context,
  signal?: AbortSignal,
): Promise<Destination> {
  const dialect = dialectOfChild(descriptor)
  const program = storedProgram(descriptor, context)
  const { cwd, model } = descriptor
  const describe = (stamp: string): ReturnType<typeof describeModel> =>
    describeModel({ program, context, signal }, { dialect, model, stamp })
  const env = envOf(descriptor, context)
  return (await dialect?.destination({ cwd, model, env, providerEnv: program.env ?? {}, describe })) ?? {}
}

export async function intake(descriptor: Descriptor, offer: Lookup & { native?: JsonObject }): Promise<Intake> {
  const { context, signal, native } = offer
  const dialect = dialectOfChild(descriptor)
  const { version = '0' } = await featuresOf({ program: storedProgram(descriptor, context), context, signal })
  const { contextTokens } = await destinationOf(descriptor, context, signal)
  const canLoad = dialect !== undefined && !isOlder(version, dialect.resumesFrom ?? version)
  const isOwn = canLoad && native !== undefined && native.agent === dialect.agent
  return { isNative: isOwn && (dialect.canForkIn?.(native, descriptor.cwd) ?? true), contextTokens }
}

export async function readChild(child: ChildLookup): Promise<Awaited<ReturnType<NonNullable<Forks['read']>>>> {
  const { descriptor, context, state, origin, openTurn, signal } = child
  const dialect = dialectOfChild(descriptor)
  if (dialect && !dialect.readChild) return {}
  const saved = savedSession.safeParse(state).data
  const isRunning = openTurn !== undefined && openTurn === saved?.opened
  const before = origin ? Infinity : ((isRunning ? saved.openedAt : undefined) ?? Date.now())
  const env = envOf(descriptor, context)
  const reading = saved && dialect?.readChild?.({ sessionId: saved.sessionId, before, env, signal })
  // Our log will do where a newer release writes what we cannot read.
  const own = await reading?.catch(() => signal.throwIfAborted())
  const note = `Its history has the tool calls and results of "${descriptor.provider}" as that agent showed them, which may be less than its model saw.`
  return own ?? { notes: [note] }
}
