// Finds and reads the files in which Codex keeps a thread. Its protocol shows a thread only as a person sees it, without
// compactions or what a script gave the model, and the host's `codex` may not be on our PATH.

import { createReadStream } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { finished } from 'node:stream/promises'
import * as z from 'zod'
import { describeIssues, errnoOf, Refusal } from '../../../runtime/contract/errors.ts'
import { onLines, parseJson } from '../../../runtime/util/lines.ts'
import { responseItem } from './response-items.ts'

/** `rollout-TIME-THREAD.jsonl`. Going back in a thread begins a new file, whose own id follows after `_`. */
const FILE_NAME = /rollout-[\d-]{10}T[\d-]{8}-(?<threadId>[\da-f-]{36})(?:_(?<id>[\da-f-]{36}))?\.jsonl$/
const MAX_LINE_CHARS = 2 ** 28

export interface Rollout {
  id: string
  threadId: string
  path: string
}

const line = z.object({ type: z.string(), payload: z.looseObject({ type: z.string().optional() }) })
const base = z.object({ thread_id: z.string(), end_byte_offset: z.int().positive() })
const record = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('session_meta'),
    model_provider: z.string().nullish(),
    history_mode: z.string().nullish(),
    history_base: base.nullish(),
  }),
  z.object({ type: z.literal('response_item'), item: responseItem }),
  z.object({ type: z.literal('compacted'), message: z.string(), replacement_history: z.array(responseItem).nullish() }),
  z.object({ type: z.literal('turn_context'), model: z.string() }),
  z.object({
    type: z.literal('thread_settings_applied'),
    thread_settings: z.object({ model_provider_id: z.string() }),
  }),
  z.object({ type: z.literal('task_started'), turn_id: z.string().optional() }),
  z.object({ type: z.literal(['task_complete', 'turn_aborted']) }),
  z.object({ type: z.literal('item_completed'), item: z.object({ client_id: z.string().nullish() }) }),
  z.object({ type: z.literal('thread_rolled_back'), num_turns: z.int() }),
])
export type RolloutRecord = z.infer<typeof record>
const KNOWN = new Set<unknown>(record.options.flatMap(({ shape }) => [...shape.type.values]))

/** All in this home of Codex, oldest first: their ids begin with the time. */
export async function rolloutsIn(home: string): Promise<Rollout[]> {
  const found: Rollout[] = []
  for (const folder of [join(home, 'sessions'), join(home, 'archived_sessions')]) {
    const names = await readdir(folder, { recursive: true }).catch((error) => {
      if (errnoOf(error) === 'ENOENT') return []
      throw error
    })
    for (const name of names) {
      const { threadId, id = threadId } = FILE_NAME.exec(name)?.groups ?? {}
      if (threadId && id) found.push({ id, threadId, path: join(folder, name) })
    }
  }
  return found.sort((a, b) => a.id.localeCompare(b.id))
}

/** Visits a thread's records in order. A fork, or a thread that went back, begins with a part of an earlier file. */
export async function readRollout(
  rollout: Rollout,
  { among, signal }: { among: Rollout[]; signal: AbortSignal },
  visit: (record: RolloutRecord) => void,
): Promise<void> {
  const parts: { path: string; bytes?: number }[] = [{ path: rollout.path }]
  for (let from = await baseOf(rollout.path, signal); from; ) {
    const { thread_id: id, end_byte_offset: bytes } = from
    const path = among.find((each) => each.id === id)?.path
    if (!path || parts.some((part) => part.path === path))
      throw new Refusal(
        'UNSUPPORTED_CAPABILITY',
        `Codex's thread ${rollout.threadId} begins in the file of ${id}, which is gone or compressed. Put what matters in the prompt of a new agent.`,
      )
    parts.unshift({ path, bytes })
    from = await baseOf(path, signal)
  }
  for (const { path, bytes } of parts) await readRecords(path, { bytes, signal }, visit)
}

async function baseOf(path: string, signal: AbortSignal): Promise<z.infer<typeof base> | undefined> {
  let first: RolloutRecord | undefined
  await readRecords(path, { signal, isDone: () => first !== undefined }, (each) => void (first ??= each))
  return (first?.type === 'session_meta' && first.history_base) || undefined
}

async function readRecords(
  path: string,
  { bytes = Infinity, signal, isDone }: { bytes?: number; signal: AbortSignal; isDone?: () => boolean },
  visit: (record: RolloutRecord) => void,
): Promise<void> {
  const stream = createReadStream(path, { end: bytes - 1, signal })
  const fail = (cause: string): void => {
    const fix = 'Update both subagent-mcp and Codex, or put what matters in the prompt of a new agent.'
    stream.destroy(new Refusal('UNSUPPORTED_CAPABILITY', `${path} has what cannot be read (${cause}). ${fix}`))
  }
  let isFirst = true
  onLines(stream, {
    maxChars: () => MAX_LINE_CHARS,
    tooLong: () => fail('a line of over 256 MB'),
    line(text) {
      const fields = fieldsOf(text)
      // Codex's own subagent has a copy of its parent's header after its own.
      if (!fields || stream.destroyed || (fields.type === 'session_meta' && !isFirst)) return
      isFirst = false
      const { data, error } = record.safeParse(fields)
      if (error) return fail(describeIssues(error))
      visit(data)
      if (isDone?.()) stream.destroy()
    },
  })
  await finished(stream).catch((error) => {
    if (!isDone?.()) throw error
  })
}

/** Undefined for a line that we have no use for, or that a crash cut off, which Codex skips too. */
function fieldsOf(text: string): { type?: string; item?: object } | undefined {
  const { data } = line.safeParse(parseJson(text))
  if (!data) return undefined
  const { type, payload } = data
  if (type === 'response_item') return { type, item: payload }
  const fields = type === 'event_msg' ? payload : { ...payload, type }
  return KNOWN.has(fields.type) ? fields : undefined
}
