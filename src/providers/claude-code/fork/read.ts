// Reads the conversation of a Claude Code that is our host or our child.

import type { ChildLookup, Conversation, HostLookup } from '../../../runtime/contract/conversation.ts'
import { Refusal } from '../../../runtime/contract/errors.ts'
import type { Entry } from '../../../runtime/contract/events.ts'
import { storedProgram } from '../../subprocess/program.ts'
import { callIdOf } from '../product.ts'
import { savedState } from '../state.ts'
import { findTranscript } from '../transcript.ts'
import { branchAt, type Cut } from './branch.ts'
import { entriesOf } from './entries.ts'
import { findCall } from './find.ts'
import { type Native, nativeAt } from './native.ts'
import { rowsBackwards } from './rows.ts'
import { vendorOfHost } from './vendor.ts'

interface History {
  entries: Entry[]
  native: Native
}

async function historyAt(cut: Cut): Promise<History> {
  const rows = await branchAt(cut)
  return { entries: await entriesOf(rows), native: nativeAt(cut, rows) }
}

export async function readHost({ origin, context, signal }: HostLookup): Promise<Omit<Conversation, 'provider'>> {
  const history = await historyAt(await findCall({ env: context.env, origin, signal }))
  const { file, model } = history.native
  const vendor = await vendorOfHost({ origin, context }, file, model)
  return { program: 'Claude Code', vendor, model, ...history }
}

/** The last row, or the one before `opening`. Null if that is the first. */
async function lastRowOf(file: string, opening: string | undefined): Promise<string | null> {
  let last: string | undefined
  for await (const { uuid, parentUuid, message, attachment } of rowsBackwards(file)) {
    if (opening !== undefined && uuid === opening) return parentUuid ?? null
    if (message ?? attachment) last ??= uuid
    if (last !== undefined && opening === undefined) break
  }
  return last ?? null
}

/** Gives nothing where there is no whole transcript to go by, so that our own log stands in. */
export function readChild(child: ChildLookup): Promise<Partial<History>> {
  return historyOfChild(child).catch((error) => (error instanceof Refusal ? {} : Promise.reject(error)))
}

async function historyOfChild(child: ChildLookup): Promise<Partial<History>> {
  const { descriptor, context, origin, signal, openTurn } = child
  const state = savedState.safeParse(child.state).data
  if (!state || (origin && callIdOf(origin) === undefined)) return {}
  const { session, opening } = state
  const env = { ...context.env, ...storedProgram(descriptor, context).env }
  if (origin) return historyAt(await findCall({ env, origin, signal, session }))
  const file = await findTranscript(env, session)
  const uuid = file && (await lastRowOf(file, opening?.turn === openTurn ? opening?.uuid : undefined))
  return file && uuid ? historyAt({ file, uuid }) : {}
}
