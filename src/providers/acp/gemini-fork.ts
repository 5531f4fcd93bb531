// Forks onto Gemini CLI, which has no call for that, by giving it a session file to load.

import { randomUUID } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Dialect, NativeFork } from './dialect.ts'
import { geminiHome, readSession, sessionFiles } from './gemini-file.ts'
import { entriesOf, type GeminiTurn, geminiTurn, turnsOf } from './gemini-history.ts'

export const GEMINI_AGENT = 'gemini-cli'

/** A copy, since the source's file changes and Gemini deletes old ones. */
const native = z.object({ turns: z.array(geminiTurn) })
const created = z.object({ sessionId: z.string() })

/** Gemini would tell the fork that the calls which its source waits for were interrupted. */
export function nativeOf(turns: GeminiTurn[]): JsonObject {
  const last = turns.at(-1)
  const said = last?.content.filter(({ functionCall }) => !functionCall) ?? []
  return {
    agent: GEMINI_AGENT,
    turns: [...turns.slice(0, -1), ...(said.length > 0 ? [{ ...last, content: said }] : [])],
  }
}

/** Its loader takes a message that begins with one of these for a command, and drops it. A path is none. */
function loadable(turn: GeminiTurn): GeminiTurn {
  const looksLikeCommand = turn.type === 'user' && /^\s*[/?]/.test(turn.content[0]?.text ?? '')
  return looksLikeCommand ? { ...turn, content: [{ text: 'The user wrote:\n' }, ...turn.content] } : turn
}

/** `home` is the user's `.gemini` folder. */
export function geminiFork(home: string): NativeFork {
  return async (source, { connection, cwd, signal }) => {
    const { turns } = native.parse(source)
    // Only Gemini knows which of its folders belongs to `cwd`. It deletes this empty session itself.
    const empty = await connection.request('session/new', { cwd, mcpServers: [] }, created, signal)
    const [neighbour] = await sessionFiles(home, empty.sessionId)
    if (neighbour === undefined) return undefined
    const sessionId = randomUUID()
    const timestamp = new Date().toISOString()
    const { projectHash } = await readSession(neighbour, signal)
    const header = { sessionId, projectHash, startTime: timestamp, lastUpdated: timestamp, kind: 'main' }
    const records = [header, ...turns.map((turn) => ({ id: randomUUID(), timestamp, ...loadable(turn) }))]
    const name = `session-${timestamp.slice(0, 16).replace(':', '-')}-${sessionId.slice(0, 8)}.jsonl`
    const lines = records.map((each) => `${JSON.stringify(each)}\n`)
    await writeFile(join(dirname(neighbour), name), lines, { mode: 0o600, flag: 'wx' })
    return { sessionId }
  }
}

/** Our log has only what Gemini shows a person, which for a file that was read is nothing. */
export const readGeminiChild: Dialect['readChild'] = async ({ sessionId, before, env, signal }) => {
  const files = await sessionFiles(geminiHome(env), sessionId)
  const sessions = await Promise.all(files.map((file) => readSession(file, signal)))
  const [session] = sessions.filter(({ id, messages }) => id === sessionId && turnsOf(messages).length > 0)
  if (!session) return undefined
  const turns = turnsOf(session.messages.filter(({ timestamp }) => Date.parse(timestamp) < before))
  // A compaction in the running turn gives every message a new time.
  return turns.length > 0 ? { entries: entriesOf(turns), native: nativeOf(turns) } : undefined
}
