import * as z from 'zod'
import type { Rpc } from '../subprocess/rpc.ts'
import { idsIn } from './prompt.ts'

/** Items can hold images and long outputs. */
const PAGE_ITEMS = 25

const page = z.object({
  data: z.array(z.object({ item: z.object({ clientId: z.string().nullish() }) })),
  nextCursor: z.string().nullish(),
})

/** Those of these messages that are in the thread's own history. */
export async function messagesInHistory(rpc: Rpc, threadId: string, ids: string[]): Promise<Set<string>> {
  const found = new Set<string>()
  let cursor: string | undefined
  while (found.size < ids.length) {
    const query = { threadId, cursor, limit: PAGE_ITEMS, sortDirection: 'desc' }
    const { data, nextCursor } = page.parse(await rpc.request('thread/items/list', query))
    for (const id of data.flatMap(({ item }) => idsIn(item.clientId))) if (ids.includes(id)) found.add(id)
    if (!nextCursor) break
    cursor = nextCursor
  }
  return found
}
