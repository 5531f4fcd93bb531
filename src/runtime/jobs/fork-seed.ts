// What a fork takes over from its source, and what it is told. The source is read once, at the call, and logged,
// so that a child that starts late or after a restart does not depend on it.

import type { Attachment } from '../contract/attachment.ts'
import type { Lookup } from '../contract/conversation.ts'
import { Refusal } from '../contract/errors.ts'
import type { Descriptor, EventOf, ForkSource } from '../contract/events.ts'
import type { Driver } from '../contract/provider.ts'
import { bytesOf } from '../util/clip.ts'
import { fit } from './fork-fit.ts'
import { grantVendor } from './fork-vendor.ts'

const USUAL_CONTEXT_TOKENS = 128_000
/** For the system prompt and the tools. */
const FIXED_TOKENS = 8000
/** The rest is room to work in. */
const HISTORY_SHARE = 0.6
/** Code and JSON take more tokens than prose. */
const BYTES_PER_TOKEN = 3.5
const MIN_ROOM_BYTES = 1500
export const MAX_SEED_BYTES = 2 * 1024 * 1024

interface ForkPlan {
  descriptor: Descriptor
  inherited: EventOf<'seed' | 'state'>[]
  /** Goes before its first message. */
  intro?: string
}

function roomIn(contextTokens: number, message: string): number {
  const free = contextTokens - Math.min(FIXED_TOKENS, contextTokens / 2)
  const room = Math.min(MAX_SEED_BYTES, Math.floor((free * BYTES_PER_TOKEN - bytesOf(message)) * HISTORY_SHARE))
  if (room >= MIN_ROOM_BYTES) return room
  throw new Refusal(
    'LIMIT_EXCEEDED',
    `The prompt leaves no room for a history in a context of ${contextTokens} tokens. Shorten it, choose a larger model, or leave out fork_from.`,
  )
}

function introFor({ isCaller }: ForkSource, lacks?: string): string {
  const sentences = [
    isCaller
      ? 'You are a fork: a new agent with a copy of the conversation so far. The assistant in it is now your parent, and carries on by itself. Its last call is what started you, so do not make that call again.'
      : "You are a fork: a new agent with a copy of another agent's conversation so far.",
    'Use the conversation as background, and do only the task below. Your role, tools and rights are the ones that you have now, and the agents that were started earlier are not yours.',
    lacks && `Your copy lacks ${lacks}.`,
  ]
  return `[${sentences.filter(Boolean).join(' ')}]`
}

/** `message` is the text of its first. */
export async function planFork(
  source: ForkSource,
  { driver, descriptor, message }: { driver: Driver; descriptor: Descriptor; message: string },
  lookup: Lookup,
): Promise<ForkPlan> {
  const { from, entries, state, isCaller, notes = [] } = source
  const heldBy = await grantVendor(driver, descriptor, source, lookup.context)
  const describe = (told: string[], lacks?: string): Descriptor => {
    const lacking = lacks ? [`To fit, its copy of the conversation lacks ${lacks}.`] : []
    const all = [...(descriptor.notes ?? []), ...told, ...lacking]
    return { ...descriptor, fork: { heldBy }, ...(all.length > 0 && { notes: all }) }
  }
  const isSameDriver = driver.name === source.driver
  if (isSameDriver && driver.inProcess) {
    if (entries.length === 0) return { descriptor, inherited: [] }
    // With the same entries and the driver's state, it sends the same prompt as its source, and so uses its cache.
    const inherited: ForkPlan['inherited'] = [{ type: 'seed', from, entries }]
    if (state) inherited.push({ type: 'state', state })
    // Finished turns leave nothing to take up by mistake, but a host's conversation ends in the middle of one.
    if (!isCaller && !heldBy) return { descriptor, inherited }
    return { descriptor: describe(notes, source.lacks), inherited, intro: introFor(source, source.lacks) }
  }
  if (entries.length === 0) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${from} has finished no turn yet. Wait for it with wait_agent, or pass fork_from "parent" if it is yourself.`,
    )
  }

  const native = isSameDriver ? source.native : undefined
  const intake = await driver.forks?.intake(descriptor, { ...lookup, native })
  const canSee = async (file: Attachment): Promise<boolean> =>
    driver.whyNoFile !== undefined && (await driver.whyNoFile(file, descriptor, lookup.context)) === undefined
  const fitted = await fit(entries, roomIn(intake?.contextTokens ?? USUAL_CONTEXT_TOKENS, message), canSee)
  const seed = { type: 'seed', from, entries: fitted.entries } as const
  if (intake?.isNative && native)
    return { descriptor: describe([]), inherited: [{ ...seed, native }], intro: introFor(source) }
  const lacks = [source.lacks, fitted.lacks].filter(Boolean).join(', and a further ')
  return { descriptor: describe(notes, lacks), inherited: [seed], intro: introFor(source, lacks) }
}
