// A workflow's steps may start hours after the call, so the conversation that called it is copied into its log.

import type { Lookup } from '../contract/conversation.ts'
import { asRefusal, Refusal } from '../contract/errors.ts'
import type { ForkSource, Snapshot } from '../contract/events.ts'
import type { Origin } from '../contract/origin.ts'
import type { Context } from '../contract/settings.ts'
import type { Registry } from '../extensions/registry.ts'
import type { Source } from './requester.ts'
import { fit } from './fork-fit.ts'
import { MAX_SEED_BYTES } from './fork-seed.ts'
import { agentSource, hostSource } from './fork-source.ts'
import { checkMayForkHost } from './fork-vendor.ts'

/** The word itself, or a call of a saved script, which may have it. */
const MAY_FORK = /fork|\bworkflow\s*\(/i

interface Calling extends Lookup {
  origin: Origin | undefined
  /** Absent for the root. */
  agent: Source | undefined
}

/** Most scripts fork nothing, and should neither wait for a copy nor store one. */
export function mayFork(script: string, args: unknown, { settings }: Context): boolean {
  const providers = [settings, ...Object.values(settings.agents)].map(({ provider }) => provider)
  return MAY_FORK.test(script) || MAY_FORK.test(JSON.stringify([args, providers]))
}

/** A refusal is kept and not thrown, since it may be that no step forks. */
export async function takeSnapshot(registry: Registry, { agent, origin, ...lookup }: Calling): Promise<Snapshot> {
  try {
    const source = agent
      ? await agentSource(registry, agent, { ...lookup, origin, isCaller: true })
      : await hostSource(registry, origin, lookup)
    const { entries, lacks } = await fit(source.entries, MAX_SEED_BYTES, async () => true)
    return lacks === undefined ? source : { ...source, entries, lacks }
  } catch (error) {
    lookup.signal.throwIfAborted()
    const { code, detail } = asRefusal(error)
    return { code, detail }
  }
}

export function sourceIn(snapshot: Snapshot | undefined, context: Context): ForkSource {
  if (!snapshot) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      'The calling conversation was not kept, since neither the script nor its args spoke of a fork. Write fork_from: "parent" in the script, and resume it.',
    )
  }
  if ('code' in snapshot) throw new Refusal(snapshot.code, snapshot.detail)
  if (snapshot.heldBy) checkMayForkHost(context)
  return snapshot
}
