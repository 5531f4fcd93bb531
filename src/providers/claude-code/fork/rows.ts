// The rows of a transcript. The SDK has a reader too, but it is optional, and cannot stop at a call.

import { open } from 'node:fs/promises'
import * as z from 'zod'
import { parseJson } from '../../../runtime/util/lines.ts'

const CHUNK_BYTES = 256 * 1024
const NEWLINE = 10

const block = z.looseObject({ type: z.string() })
export type Block = z.infer<typeof block>

export const blocks = z.union([z.string().transform((text): Block[] => [{ type: 'text', text }]), z.array(block)])

/** What a fork takes over of a row. The rest is about its source's session, such as the permission mode. */
export const carried = z.object({
  type: z.string(),
  uuid: z.string().optional(),
  timestamp: z.string().optional(),
  version: z.string().optional(),
  message: z.looseObject({ id: z.string().optional(), model: z.string().optional(), content: blocks }).optional(),
  isMeta: z.boolean().optional(),
  isCompactSummary: z.boolean().optional(),
  /** Who wrote a user message that the user did not. */
  origin: z.looseObject({ kind: z.string() }).optional().catch(undefined),
  attachment: block.optional(),
  /** An attachment as the model read it. */
  rendered: z
    .array(z.looseObject({ content: blocks }))
    .optional()
    .catch(undefined),
  renderedRole: z.string().optional(),
})

const row = carried.extend({
  parentUuid: z.string().nullish(),
  subtype: z.string().optional(),
  /** By its name in Claude Code, which may ask for a larger context than the name in the response. */
  requestedModel: z.string().optional(),
  /** The messages that a compaction kept follow the row that it names as their anchor. */
  compactMetadata: z
    .object({
      preservedMessages: z.object({ anchorUuid: z.string(), uuids: z.array(z.string()) }).optional(),
      preservedSegment: z.object({ anchorUuid: z.string(), headUuid: z.string(), tailUuid: z.string() }).optional(),
    })
    .optional(),
  /** In `fork-context-ref`: the row of its session from which a subagent was forked. */
  parentLastUuid: z.string().optional(),
  /** In `api-request-route`: the kind of service that answers. */
  provider: z.string().optional(),
})
export type Row = z.infer<typeof row>

/** Newest first: a call is near the end, and a transcript can have hundreds of megabytes before its last compaction. */
export async function* rowsBackwards(file: string): AsyncGenerator<Row, void> {
  for await (const line of linesBackwards(file)) {
    // The last line may be half written.
    const parsed = row.safeParse(parseJson(line)).data
    if (parsed) yield parsed
  }
}

async function* linesBackwards(file: string): AsyncGenerator<string, void> {
  const handle = await open(file)
  try {
    let rest: Buffer[] = []
    for (let end = (await handle.stat()).size; end > 0; end -= CHUNK_BYTES) {
      const start = Math.max(0, end - CHUNK_BYTES)
      let { buffer } = await handle.read({ buffer: Buffer.alloc(end - start), position: start })
      for (let at = buffer.lastIndexOf(NEWLINE); at >= 0; at = buffer.lastIndexOf(NEWLINE)) {
        yield Buffer.concat([buffer.subarray(at + 1), ...rest]).toString()
        rest = []
        buffer = buffer.subarray(0, at)
      }
      rest.unshift(buffer)
    }
    yield Buffer.concat(rest).toString()
  } finally {
    await handle.close()
  }
}

function valuesIn({ message }: Row, type: string, key: string): string[] {
  return (message?.content ?? []).flatMap((each) => (each.type === type ? String(each[key]) : []))
}

/** The ids of the tool calls that it makes. */
export function callsIn(row: Row): string[] {
  return valuesIn(row, 'tool_use', 'id')
}

/** The ids of the tool calls that it answers. */
export function resultsIn(row: Row): string[] {
  return valuesIn(row, 'tool_result', 'tool_use_id')
}
