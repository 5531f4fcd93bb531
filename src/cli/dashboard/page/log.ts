import { useMemo, useState } from 'preact/hooks'
import type { Now } from '../../../runtime/contract/now.ts'
import type { Item } from '../items.ts'
import type { Agent } from './agent-tree.ts'
import { asRequestError, call, type RequestError, usePoll } from './client.ts'

/** So that holding an arrow key does not load the log of every agent that it passes. */
const LOAD_DELAY_MS = 60
/** Between two reads while text or output is growing. */
const STREAM_MS = 250

/** One state, so that streamed text is never shown beside its logged self. */
export interface Log {
  items: Item[]
  now?: Now
}

/** Follows one agent's log for as long as its component is mounted. */
export function useLog({ id: agentId, steps }: Agent): Log & { failure: RequestError | undefined } {
  const [log, setLog] = useState<Log>({ items: [] })
  const seen = useMemo(() => ({ offset: 0, now: '' }), [])
  const failure = usePoll(async () => {
    const from = seen.offset
    const { items, offset, now } = await call('transcript', {
      agentId,
      offset: from,
      withoutReceived: steps !== undefined,
    }).catch((error: unknown) => {
      // The offset is past the end: the log was replaced by a shorter one.
      if (asRequestError(error).code === 'INVALID_ARGUMENT') seen.offset = 0
      throw error
    })
    const live = JSON.stringify(now) ?? ''
    const [hasGrown, hasStreamed] = [offset > from, live !== seen.now]
    Object.assign(seen, { offset, now: live })
    if (hasGrown) setLog((before) => ({ items: from === 0 ? items : [...before.items, ...items], now }))
    else if (hasStreamed) setLog((before) => ({ ...before, now }))
    if (hasStreamed) await new Promise((resolve) => setTimeout(resolve, STREAM_MS))
    return hasGrown || hasStreamed
  }, LOAD_DELAY_MS)
  return { ...log, failure }
}
