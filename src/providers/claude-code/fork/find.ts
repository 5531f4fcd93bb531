// Finds the row of a transcript in which a call that we are answering was made.

import { stat } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { Refusal } from '../../../runtime/contract/errors.ts'
import { digestOf, type Origin } from '../../../runtime/contract/origin.ts'
import type { Environment } from '../../../runtime/util/environment.ts'
import { isRecord } from '../../../runtime/util/is-record.ts'
import { callIdOf } from '../product.ts'
import { projectsFolder } from '../transcript.ts'
import type { Cut } from './branch.ts'
import { resultsIn, type Row, rowsBackwards } from './rows.ts'
import { recentTranscripts, runningSessions, transcriptsOf } from './sessions.ts'

/** Claude Code writes its rows a tenth of a second late, and later on a busy machine. */
const POLL_MS = 40
const PATIENCE_MS = 5000
/** A search beyond the caller's own session waits until its row must be on disk, so that a twin cannot pass for it. */
const WIDEN_MS = 1000

/** Anthropic's ids are unique. Behind a gateway, another conversation may have the same. */
const UNIQUE_ID = /^toolu_\w{20,}$/

export interface Search {
  env: Environment
  origin: Origin
  signal: AbortSignal
  /** The caller's session, if it is our child. */
  session?: string
}

interface Call {
  id: string
  /** Of its arguments, where the id proves nothing. */
  digest?: string
}

function makes({ message }: Row, { id, digest }: Call): boolean {
  const use = message?.content.find((block) => block.type === 'tool_use' && block.id === id)
  if (!use) return false
  return digest === undefined || (isRecord(use.input) && digestOf(use.input) === digest)
}

/** A call that waits is in the last response, and has no result. In a copy of its conversation it has one. */
async function waitingIn(file: string, call: Call): Promise<Cut | undefined> {
  let last: Row['message']
  for await (const row of rowsBackwards(file)) {
    if (resultsIn(row).includes(call.id)) return undefined
    if (row.type !== 'assistant' || row.uuid === undefined) continue
    last ??= row.message
    if (row.message?.id !== last?.id) return undefined
    if (makes(row, call)) return { file, uuid: row.uuid }
  }
  return undefined
}

/** Reads a file again only once it has changed. */
function searcher(): (files: string[], call: Call) => Promise<Cut[]> {
  const passed = new Set<string>()
  return async (files, call) => {
    // A copy that was made during the call has the same row.
    const found = new Map<string, Cut>()
    for (const file of new Set(files)) {
      const stats = await stat(file).catch(() => {})
      const version = JSON.stringify([file, stats?.size, stats?.mtimeMs, call.digest])
      if (!stats || passed.has(version)) continue
      const hit = await waitingIn(file, call)
      if (!hit) passed.add(version)
      else if (!found.has(hit.uuid)) found.set(hit.uuid, hit)
    }
    return [...found.values()]
  }
}

function refuse(detail: string): never {
  throw new Refusal('UNAVAILABLE', detail)
}

/** Throws a `Refusal` unless exactly one conversation waits in this call. */
export async function findCall({ env, origin, signal, session }: Search): Promise<Cut> {
  const id = callIdOf(origin) ?? refuse('This Claude Code does not say which conversation calls. Update it.')
  const isUnique = UNIQUE_ID.test(id)
  const search = searcher()
  const began = performance.now()
  let recent: string[] | undefined

  async function look(waited: number): Promise<Cut[]> {
    const { own, running } = session ? { own: session, running: [] } : await runningSessions(env, !origin.isOverHttp)
    const exact = { id, digest: isUnique ? undefined : origin.digest }
    // A hook may have changed the arguments.
    const found = own ? await search(await transcriptsOf(env, [own]), waited < WIDEN_MS ? exact : { id }) : []
    if (found.length > 0 || session || (own && !isUnique)) return found
    if (waited >= WIDEN_MS) recent ??= await recentTranscripts(env)
    else if (own || !isUnique) return []
    return search([...(await transcriptsOf(env, running)), ...(recent ?? [])], exact)
  }

  for (;;) {
    const waited = performance.now() - began
    const [found, twin] = await look(waited)
    if (found && twin) {
      refuse(
        `Two conversations of Claude Code wait in a call with the id ${id}, so it is not certain which is yours. Call again.`,
      )
    }
    if (found) return found
    if (waited > PATIENCE_MS) {
      const hint = origin.isOverHttp
        ? 'runs on another machine or with another CLAUDE_CONFIG_DIR than this server, or '
        : ''
      refuse(
        `No transcript in ${projectsFolder(env)} has this call. Claude Code ${hint}keeps none, as with --no-session-persistence or CLAUDE_CODE_SKIP_PROMPT_HISTORY. Start it without that, or check that its disk has room.`,
      )
    }
    await sleep(POLL_MS, undefined, { signal })
  }
}
