// Gives a fork a transcript of its own, which Claude Code then resumes. Its own `forkSession` will not do: it cannot cut
// at a call once the source has been compacted or rewound, takes no subagent, and brings the source's session state.

import { randomUUID } from 'node:crypto'
import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { type Intake, type Lookup, type Seed, UNANSWERED } from '../../../runtime/contract/conversation.ts'
import { messageOf } from '../../../runtime/contract/errors.ts'
import type { Descriptor, Entry, JsonObject, Part } from '../../../runtime/contract/events.ts'
import type { Turn } from '../../../runtime/contract/provider.ts'
import { rename, rm } from '../../../runtime/util/busy-files.ts'
import type { Environment } from '../../../runtime/util/environment.ts'
import { jsonLine, parseJson } from '../../../runtime/util/lines.ts'
import { temporaryFileFor } from '../../../runtime/util/temporary-file.ts'
import { contentOf } from '../input.ts'
import { projectsFolder } from '../transcript.ts'
import { branchAt } from './branch.ts'
import { native } from './native.ts'
import { callsIn, carried, resultsIn, type Row } from './rows.ts'
import { environmentOf } from './vendor.ts'

/** Not the project's own folder, where `claude --continue` would take a fork for the user's latest session. */
const FOLDER = 'subagent-mcp-forks'

const CONTEXT_TOKENS = 200_000
const LARGE_CONTEXT_TOKENS = 1_000_000
/** The rest is for the child's own prompt, and for Claude Code to compact in. */
const NATIVE_SHARE = 0.8

/** A conversation that a smaller model could not take whole is translated, and so fitted to it. */
export function intakeOf(descriptor: Descriptor, offer: Lookup & { native?: JsonObject }): Intake {
  const set = Number(environmentOf(descriptor, offer.context).CLAUDE_CODE_MAX_CONTEXT_TOKENS)
  const usual = /\[1m\]$/i.test(descriptor.model ?? '') ? LARGE_CONTEXT_TOKENS : CONTEXT_TOKENS
  const contextTokens = set > 0 ? set : usual
  const source = native.safeParse(offer.native).data
  if (!source) return { contextTokens }
  const isSameModel = descriptor.model === undefined || descriptor.model === source.model
  return { isNative: isSameModel || source.inputTokens <= contextTokens * NATIVE_SHARE, contextTokens }
}

function rowOf(role: 'user' | 'assistant', content: string | JsonObject[]): JsonObject {
  return { type: role, message: { role, content } }
}

function blockOf(part: Part): JsonObject {
  if (part.type !== 'tool-call') return { type: 'text', text: part.text }
  return { type: 'tool_use', id: part.id, name: part.name, input: parseJson(part.input) }
}

function translated(entry: Entry): JsonObject {
  if (entry.type === 'assistant') return rowOf('assistant', entry.parts.map(blockOf))
  if (entry.type === 'compacted') return rowOf('user', contentOf([{ text: entry.summary, files: entry.files }]))
  if (entry.type !== 'tool-result') return rowOf('user', contentOf([entry]))
  const content = contentOf([{ text: entry.text || '(no output)', files: entry.files }])
  return rowOf('user', [{ type: 'tool_result', tool_use_id: entry.id, content, is_error: entry.isError }])
}

/** Claude Code would drop a last response whose calls have no results, or tell the fork that the user stopped them. */
function copied(rows: Row[]): JsonObject[] {
  const answered = new Set(rows.flatMap(resultsIn))
  const last = rows.findLast(({ type }) => type === 'assistant')?.message?.id
  const waiting = rows
    .flatMap((row) => (row.message?.id === last ? callsIn(row) : []))
    .filter((id) => !answered.has(id))
  const results = waiting.map((id) => rowOf('user', [{ type: 'tool_result', tool_use_id: id, content: UNANSWERED }]))
  return [...rows.map((row) => carried.parse(row)), ...results]
}

async function rowsOf(seed: Seed, turn: Turn): Promise<JsonObject[]> {
  try {
    if (seed.native) return copied(await branchAt(native.parse(seed.native)))
  } catch (error) {
    const text = `It began with our own copy of the conversation, since its source's transcript could no longer be read: ${messageOf(error)}`
    turn.record({ type: 'note', text })
  }
  return seed.entries.map(translated)
}

/** The transcript is there whole or not at all. `env` is the program's. */
export async function writeSeed(
  seed: Seed,
  { agent, session, env, cwd }: { agent: string; session: string; env: Environment; cwd: string },
  turn: Turn,
): Promise<void> {
  const rows = await rowsOf(seed, turn)
  const timestamp = new Date().toISOString()
  function* lines(): Generator<string> {
    let parentUuid: string | null = null
    for (const row of rows) {
      const uuid = randomUUID()
      // By its entrypoint, Claude Code keeps a program's session out of the user's list.
      const own = { uuid, parentUuid, sessionId: session, cwd, isSidechain: false, entrypoint: 'sdk-ts' }
      yield jsonLine({ timestamp, ...row, ...own })
      parentUuid = uuid
    }
  }
  const folder = join(projectsFolder(env), FOLDER)
  const file = join(folder, `${session}.jsonl`)
  // After a kill the session has a new id, and the next draft must still replace this one.
  const draft = temporaryFileFor(join(folder, agent))
  await mkdir(folder, { recursive: true, mode: 0o700 })
  try {
    await writeFile(draft, lines(), { mode: 0o600, flush: true })
    await rename(draft, file)
  } finally {
    await rm(draft, { force: true })
  }
}
