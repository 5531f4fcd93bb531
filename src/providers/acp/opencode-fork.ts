// Forks onto opencode through its HTTP API. ACP's session/fork takes no point to fork at, and the source goes on.

import { relative } from 'node:path'
import * as z from 'zod'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { NativeFork } from './dialect.ts'
import { type OpencodeMessage, textIn } from './opencode-history.ts'

export const OPENCODE_AGENT = 'OpenCode'

/** One request to the API. Without a `signal`, it waits a few seconds. */
export type Ask = <Reply>(
  path: string,
  shape: z.ZodType<Reply>,
  how?: { method?: string; body?: object; signal?: AbortSignal },
) => Promise<Reply>

const native = z.object({
  session: z.string(),
  folder: z.string(),
  /** The response with the call, which is the first message that is not copied. */
  message: z.string(),
  /** The number of messages before it, and the time of the last. */
  count: z.int(),
  lastAt: z.number().optional(),
})
const created = z.object({ id: z.string() }).nullable().catch(null)
const copies = z.array(
  z.object({ info: z.object({ time: z.object({ created: z.number() }), cost: z.number().default(0) }) }),
)

export function nativeOf(
  source: { session: string; folder: string },
  before: OpencodeMessage[],
  calling: OpencodeMessage,
): JsonObject {
  const point = { message: calling.info.id, count: before.length, lastAt: before.at(-1)?.info.time.created }
  return { agent: OPENCODE_AGENT, ...source, ...point, lastWords: textIn(calling) }
}

/** opencode keeps a fork in its source's folder, whichever is asked for. */
export function staysIn(source: JsonObject, cwd: string): boolean {
  const folder = native.safeParse(source).data?.folder
  // Windows spells one folder in several ways.
  return folder !== undefined && relative(folder, cwd) === ''
}

export function opencodeFork(ask: Ask): NativeFork {
  return async (source, { cwd, signal }) => {
    // The folder may have moved since the start.
    if (!staysIn(source, cwd)) return undefined
    const { session, message, count, lastAt } = native.parse(source)
    const pathOf = (id: string, rest = ''): string =>
      `/session/${encodeURIComponent(id)}${rest}?directory=${encodeURIComponent(cwd)}`
    const fork = await ask(pathOf(session, '/fork'), created, { method: 'POST', body: { messageID: message }, signal })
    if (!fork) return undefined
    const messages = (await ask(pathOf(fork.id, '/message'), copies, { signal })).map(({ info }) => info)
    if (messages.length === count && messages.at(-1)?.time.created === lastAt)
      return { sessionId: fork.id, cost: messages.reduce((sum, { cost }) => sum + cost, 0) }
    // The message was undone since, and opencode then copies all that the session has now.
    await ask(pathOf(fork.id), z.unknown(), { method: 'DELETE', signal })
    return undefined
  }
}
