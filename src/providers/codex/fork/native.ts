// A native fork is a new thread that is given the source's own items, with their encrypted reasoning and summaries.
// `thread/fork` will not do: it cannot cut within a turn, keeps the source's instructions and tools in place of the
// child's, and stops the user from deleting the source.

import { hash } from 'node:crypto'
import * as z from 'zod'
import { UNANSWERED } from '../../../runtime/contract/conversation.ts'
import { isInput, type ResponseItem } from './response-items.ts'
import { type Rollout, rolloutsIn } from './rollout.ts'
import { type Snapshot, snapshotAt } from './snapshot.ts'

const RESULT_TYPES = new Map([
  ['function_call', 'function_call_output'],
  ['custom_tool_call', 'custom_tool_call_output'],
])

/** Names the point to fork at. */
export const native = z.object({
  home: z.string(),
  rollout: z.string(),
  records: z.int(),
  /** Of the items, in case Codex rewrites the file. */
  digest: z.string(),
  chars: z.int(),
  provider: z.string().optional(),
  model: z.string().optional(),
})
export type Native = z.infer<typeof native>

export function nativeOf(home: string, rollout: Rollout, { items, records, provider, model }: Snapshot): Native {
  const json = JSON.stringify(items)
  return { home, rollout: rollout.id, records, digest: digestOf(json), chars: json.length, provider, model }
}

/** Undefined if the source is gone, or is no longer as it was. */
export async function nativeItems(from: Native, signal: AbortSignal): Promise<ResponseItem[] | undefined> {
  const among = await rolloutsIn(from.home)
  const rollout = among.find(({ id }) => id === from.rollout)
  const items = rollout && (await snapshotAt({ records: from.records }, rollout, { among, signal }))?.items
  return items && digestOf(JSON.stringify(items)) === from.digest ? [...items, ...missingResults(items)] : undefined
}

function digestOf(json: string): string {
  return hash('sha256', json)
}

/** Codex would say that these calls were aborted, and the fork might then make them again. */
function missingResults(items: ResponseItem[]): ResponseItem[] {
  const open = new Map<unknown, ResponseItem>()
  for (const { type, call_id, output } of items.slice(items.findLastIndex(isInput) + 1)) {
    const resultType = RESULT_TYPES.get(type)
    if (resultType) open.set(call_id, { type: resultType, call_id, output: UNANSWERED })
    else if (output !== undefined) open.delete(call_id)
  }
  return [...open.values()]
}
