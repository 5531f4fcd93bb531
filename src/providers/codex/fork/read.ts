// Reads the conversation of a Codex that is our host, or our child.

import { setTimeout } from 'node:timers/promises'
import * as z from 'zod'
import type { ChildLookup, Conversation, HostLookup } from '../../../runtime/contract/conversation.ts'
import { Refusal } from '../../../runtime/contract/errors.ts'
import type { Origin } from '../../../runtime/contract/origin.ts'
import type { Context } from '../../../runtime/contract/settings.ts'
import { pathFolders } from '../../../runtime/util/program-folders.ts'
import { storedProgram } from '../../subprocess/program.ts'
import { codexHome, MIN_VERSION } from '../product.ts'
import { entriesOf, hasEncrypted } from './entries.ts'
import { nativeOf } from './native.ts'
import { type Rollout, rolloutsIn } from './rollout.ts'
import { type PendingCall, type Point, type Snapshot, snapshotAt } from './snapshot.ts'
import { vendorOfHost } from './vendor.ts'

/** Codex writes a call down as it makes it, so we can be a moment early. */
const PAUSES_MS = [50, 250, 700, 1500]

/** Codex puts a folder of its home on the PATH of its servers, also where it withholds CODEX_HOME. */
const HELPERS_FOLDER = /^(.+)[\\/]tmp[\\/]arg0[^\\/]*[\\/]codex-arg0[^\\/]*$/

const ENCRYPTED_NOTE =
  "Codex has encrypted a part of this conversation, such as a summary or its subagent's task. Only a fork on the same Codex can read that part."

const callMeta = z.object({
  threadId: z.string(),
  itemId: z.string().nullish(),
  callId: z.string().nullish(),
  'x-codex-turn-metadata': z.object({ turn_id: z.string().optional() }).optional(),
})

interface Found {
  home: string
  rollout: Rollout
  /** Absent if the thread lacks the point. */
  snapshot?: Snapshot
}

export async function readHost({ origin, context, signal }: HostLookup): Promise<Conversation> {
  const caller = callerOf(origin)
  if (!caller)
    throw refusal(`This Codex does not say which thread and call this is. Update it to ${MIN_VERSION} or later.`)
  const homes = homesOf(context.env)
  const found = await patientlyFind(homes, caller.threadId, caller.call, signal)
  if (!found) {
    const fix = origin.isOverHttp
      ? 'If Codex has another home, start this server with that as CODEX_HOME.'
      : 'If Codex has another home, add "CODEX_HOME" to env_vars of this server, as "subagent-mcp setup codex" does.'
    throw refusal(
      `Codex has not saved this thread (${caller.threadId}) in ${homes.join(' or ')}. It saves none that is ephemeral, as with --ephemeral. ${fix}`,
    )
  }
  const { home, rollout, snapshot } = found
  if (!snapshot)
    throw refusal(`Codex has not written this call to ${rollout.path}. Check that its disk has room, and call again.`)
  const { provider, model } = snapshot
  return {
    program: 'Codex',
    provider: 'codex',
    vendor: provider && (await vendorOfHost(home, provider, model)),
    model,
    entries: entriesOf(snapshot),
    native: nativeOf(home, rollout, snapshot),
    ...(hasEncrypted(snapshot) && { notes: [ENCRYPTED_NOTE] }),
  }
}

/** What it leaves out, our own log of the child supplies. */
export async function readChild(lookup: ChildLookup): Promise<Partial<Pick<Conversation, 'entries' | 'native'>>> {
  const { descriptor, state, origin, openTurn, context, signal } = lookup
  const threadId = String(state.threadId)
  const homes = [codexHome({ ...context.env, ...storedProgram(descriptor, context).env })]
  // The thread is the one in our log, whatever the call says.
  const call = origin && callerOf(origin)?.call
  if (origin && !call) return {}
  const finding = call
    ? patientlyFind(homes, threadId, call, signal)
    : find(homes, threadId, { before: openTurn }, signal)
  const found = await finding.catch((error) => (error instanceof Refusal ? undefined : Promise.reject(error)))
  if (!found?.snapshot?.items.length) return {}
  const { home, rollout, snapshot } = found
  return { native: nativeOf(home, rollout, snapshot), ...(!hasEncrypted(snapshot) && { entries: entriesOf(snapshot) }) }
}

function refusal(detail: string): Refusal {
  return new Refusal('UNSUPPORTED_CAPABILITY', detail)
}

function callerOf({ meta }: Origin): { threadId: string; call: PendingCall } | undefined {
  const { data } = callMeta.safeParse(meta)
  if (!data?.itemId && !data?.callId) return undefined
  const { threadId, itemId, callId, 'x-codex-turn-metadata': turn } = data
  return { threadId, call: { turnId: turn?.turn_id, itemId: itemId ?? undefined, callId: callId ?? undefined } }
}

/** Looking in several is no guess: only one has the thread with this call in it. */
function homesOf(env: Context['env']): string[] {
  const folders = pathFolders(env)
  return [...new Set([codexHome(env), ...folders.flatMap((folder) => HELPERS_FOLDER.exec(folder)?.[1] ?? [])])]
}

async function patientlyFind(
  homes: string[],
  threadId: string,
  call: PendingCall,
  signal: AbortSignal,
): Promise<Found | undefined> {
  for (const pauseMs of PAUSES_MS) {
    const found = await find(homes, threadId, { call }, signal)
    if (found?.snapshot) return found
    await setTimeout(pauseMs, undefined, { signal })
  }
  return find(homes, threadId, { call }, signal)
}

async function find(homes: string[], threadId: string, point: Point, signal: AbortSignal): Promise<Found | undefined> {
  let found: Found | undefined
  for (const home of homes) {
    const among = await rolloutsIn(home)
    const rollout = among.findLast((each) => each.threadId === threadId)
    if (rollout) found = { home, rollout, snapshot: await snapshotAt(point, rollout, { among, signal }) }
    if (found?.snapshot) break
  }
  return found
}
