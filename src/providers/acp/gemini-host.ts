// Finds the conversation from which Gemini CLI calls us.

import { basename, dirname, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import * as z from 'zod'
import type { Conversation, HostLookup } from '../../runtime/contract/conversation.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import { digestOf } from '../../runtime/contract/origin.ts'
import { geminiAddresses } from '../../runtime/contract/origin-names.ts'
import { type GeminiSession, geminiHome, pathsIn, readSession, sessionFiles } from './gemini-file.ts'
import { nativeOf } from './gemini-fork.ts'
import { callsOf, entriesOf, turnsOf } from './gemini-history.ts'
import { geminiVendor } from './gemini-vendor.ts'
import { addedTo, type AddingHost, notFound } from './host-call.ts'

const GEMINI: AddingHost = { program: 'Gemini CLI', provider: 'gemini', addition: 'hook' }

/** The id becomes part of a path. `urls` has the `geminiAddresses` of the host. */
const added = z.object({
  session: z.string().regex(/^[\w-]{1,128}$/),
  urls: z.record(z.string(), z.string()).default({}),
})

/** The digests of the calls that it waits for. */
function pendingIn({ messages }: GeminiSession): string[] {
  const last = messages.at(-1)
  if (last?.type !== 'gemini') return []
  const isOver = (id: string): boolean => last.toolCalls?.some((call) => call.id === id && call.result) ?? false
  return callsOf(last).flatMap(({ id, args }) => (isOver(id) ? [] : digestOf(args)))
}

/** Its hook names the main session also for a call of one of its own subagents. */
async function withSubagents(file: string, id: string, signal: AbortSignal): Promise<GeminiSession[]> {
  const main = await readSession(file, signal)
  const since = main.messages.at(-1)?.timestamp
  if (main.id !== id || since === undefined || pendingIn(main).length === 0) return []
  const sessions = [main]
  for (const each of await pathsIn(join(dirname(file), id))) {
    const subagent = basename(each).endsWith('.jsonl') ? await readSession(each, signal) : undefined
    // One of an earlier response may have been stopped in the middle of the same call.
    if (subagent?.startTime !== undefined && subagent.startTime >= since) sessions.push(subagent)
  }
  return sessions
}

export async function readGeminiHost({ origin, context, signal }: HostLookup): Promise<Conversation> {
  const { session, urls, digest } = addedTo(origin, added, GEMINI)
  const { env, workspace } = context
  // Its sandbox on macOS cannot write to the usual folder.
  const home = env.SANDBOX === 'sandbox-exec' ? join(geminiHome(env), '..', '.cache', '.gemini') : geminiHome(env)
  const files = await sessionFiles(home, session)
  if (files.length === 0) throw notFound(GEMINI, `${join(home, 'tmp')} has no file of its session ${session}.`)
  const sessions = await Promise.all(files.map((file) => withSubagents(file, session, signal))).catch((error) => {
    signal.throwIfAborted()
    throw notFound(GEMINI, `${messageOf(error)}.`)
  })
  const [caller, another] = sessions.flat().filter((each) => pendingIn(each).includes(digest))
  if (another) throw notFound(GEMINI, 'two of its agents are making this very call. Word their prompts differently.')
  if (!caller) {
    throw notFound(
      GEMINI,
      `its session ${session} is not waiting for a call with these arguments. Another hook may have changed them, or Gemini CLI may be too old to save a call before it ends: 0.72 does.`,
    )
  }
  // Gemini withholds variables from its servers: a URL with a password in it, and nearly all on GitHub Actions.
  // The server's entry can also set them otherwise. A model could write `urls`, so they only ever confirm ours.
  const knowsEnv =
    !origin.isOverHttp && !env.GITHUB_SHA && env.SURFACE !== 'Github' && isDeepStrictEqual(urls, geminiAddresses(env))
  const turns = turnsOf(caller.messages)
  return {
    program: GEMINI.program,
    provider: GEMINI.provider,
    vendor: knowsEnv ? geminiVendor(env, workspace) : undefined,
    model: caller.messages.at(-1)?.model,
    entries: entriesOf(turns),
    native: nativeOf(turns),
  }
}
