import { useMemo, useState } from 'preact/hooks'
import type { Item } from '../items.ts'
import { asRequestError, call, type RequestError, usePoll } from './client.ts'

/** So that holding an arrow key does not load the log of every agent that it passes. */
const LOAD_DELAY_MS = 60

/** Follows one agent's log for as long as its component is mounted. */
export function useLog(agentId: string): { items: Item[]; failure: RequestError | undefined } {
  const [items, setItems] = useState<Item[]>([])
  const cursor = useMemo(() => ({ offset: 0 }), [])
  const failure = usePoll(async () => {
    const from = cursor.offset
    const read = await call('transcript', { agentId, offset: from }).catch((error: unknown) => {
      // The offset is past the end: the log was replaced by a shorter one.
      if (asRequestError(error).code === 'INVALID_ARGUMENT') cursor.offset = 0
      throw error
    })
    cursor.offset = read.offset
    if (read.offset > from) setItems((before) => (from === 0 ? read.items : [...before, ...read.items]))
    return read.offset > from
  }, LOAD_DELAY_MS)
  return { items, failure }
}
