// Finds, in a workflow's log, the calls that its open run need not make again.

import type { Logged } from '../contract/events.ts'
import { isSettlement } from '../contract/notice.ts'
import type { CallResult } from '../contract/workflow.ts'
import { renumbered } from './call-keys.ts'
import { causeOf, mends } from './run.ts'

export interface KnownResult {
  result: CallResult
  /** A script's next calls may depend on the order of its results, so they are given in this one again. */
  order: number
  /** The open run had it before a crash. */
  isReplay: boolean
  /** An earlier run made the call. */
  isReused: boolean
}

interface Found {
  result: CallResult
  seq: number
  /** Another run may use it. What was read may have changed since, and what failed is tried again. */
  lasts: boolean
}

/** By key. A child's result counts once it is in the log, even if its run was stopped before the script had it. */
export function knownResultsOf(events: readonly Logged[]): Map<string, KnownResult> {
  let found = new Map<string, Found>()
  const given = new Map<string, 'call-ended' | 'call-reused'>()
  const awaited = new Map<string, string>()
  const ofChild = new Map<string, Found[]>()
  for (const event of events) {
    const { seq } = event
    if (event.type === 'message') {
      found = renumbered([...found].filter(([, { lasts }]) => lasts))
      given.clear()
      awaited.clear()
    } else if (event.type === 'call' && event.agentId !== undefined) {
      awaited.set(event.agentId, event.key)
    } else if (event.type === 'received' && isSettlement(event.notice)) {
      const { notice: settlement } = event
      const key = awaited.get(settlement.agent_id)
      if (key === undefined) continue
      awaited.delete(settlement.agent_id)
      const one = { result: { settlement }, seq, lasts: causeOf(settlement) === undefined }
      const all = [...(ofChild.get(settlement.agent_id) ?? []), one]
      found.set(key, one)
      ofChild.set(settlement.agent_id, mends(settlement) ? [] : all)
      // To try such a failure again would throw away the work that built on it.
      if (mends(settlement)) for (const each of all) each.lasts = true
    } else if (event.type === 'call-ended' || event.type === 'call-reused') {
      const { error, value } = event.type === 'call-ended' ? event : {}
      const one = found.get(event.key) ?? { result: error === undefined ? { value } : { error }, seq, lasts: false }
      found.set(event.key, Object.assign(one, { seq }))
      given.set(event.key, event.type)
    }
  }
  const began = events.findLast(({ type }) => type === 'message')?.seq ?? 0
  const usable = [...found].filter(([key, { seq }]) => seq < began || given.has(key))
  return new Map(
    usable.map(([key, { result, seq }]) => {
      const isReplay = given.has(key)
      const isReused = given.get(key) !== 'call-ended'
      return [key, { result, isReplay, isReused, order: isReplay ? seq : events.length + seq }]
    }),
  )
}
