// Which transcripts a call may be in. Claude Code lists its running sessions, so the old ones need not be read.

import { existsSync } from 'node:fs'
import { readdir, readFile, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import { type Environment, variable } from '../../../runtime/util/environment.ts'
import { parseJson } from '../../../runtime/util/lines.ts'
import { pathsIn, projectsFolder } from '../transcript.ts'

/** A call may wait this long for the user's permission, and still be found where no session is listed. */
const RECENT_MS = 60 * 60 * 1000

const listing = z.object({ sessionId: z.uuid(), messagingSocketPath: z.string().optional() })
type Listing = z.infer<typeof listing>

async function listings(env: Environment): Promise<Listing[]> {
  const files = (await pathsIn(join(dirname(projectsFolder(env)), 'sessions'))).filter((file) => file.endsWith('.json'))
  const found: Listing[] = []
  for (const file of files) {
    // Its session may have just ended.
    const { data } = listing.safeParse(parseJson(await readFile(file, 'utf8').catch(() => '')))
    if (data) found.push(data)
  }
  return found
}

export interface Sessions {
  /** That of the process which started our server, where that is certain. */
  own?: string
  running: string[]
}

/** `isHosts` says that `env` came from the calling process. Its CLAUDE_CODE_SESSION_ID is stale after `/clear`. */
export async function runningSessions(env: Environment, isHosts: boolean): Promise<Sessions> {
  const all = await listings(env)
  // Only compared: it names the process, also through `npx`. A killed one with the same pid had its file replaced.
  const socket = isHosts ? variable(env, 'CLAUDE_CODE_MESSAGING_SOCKET') : undefined
  const own = socket && all.find(({ messagingSocketPath }) => messagingSocketPath === socket)?.sessionId
  const first = isHosts ? z.uuid().safeParse(env.CLAUDE_CODE_SESSION_ID).data : undefined
  return { own, running: [...new Set([...all.map(({ sessionId }) => sessionId), ...(first ? [first] : [])])] }
}

async function subagentsIn(sessionFolder: string): Promise<string[]> {
  const folder = join(sessionFolder, 'subagents')
  const names = existsSync(folder) ? await readdir(folder, { recursive: true }) : []
  return names.filter((name) => name.endsWith('.jsonl')).map((name) => join(folder, name))
}

/** With those of their subagents. */
export async function transcriptsOf(env: Environment, sessions: string[]): Promise<string[]> {
  const files: string[] = []
  for (const project of await pathsIn(projectsFolder(env))) {
    for (const path of sessions.map((session) => join(project, session))) {
      if (existsSync(`${path}.jsonl`)) files.push(`${path}.jsonl`)
      files.push(...(await subagentsIn(path)))
    }
  }
  return files
}

export async function recentTranscripts(env: Environment): Promise<string[]> {
  const since = Date.now() - RECENT_MS
  const isRecent = async (file: string): Promise<boolean> => ((await stat(file).catch(() => {}))?.mtimeMs ?? 0) > since
  const sessions: string[] = []
  for (const project of await pathsIn(projectsFolder(env))) {
    const files = (await pathsIn(project).catch(() => [])).filter((file) => file.endsWith('.jsonl'))
    const recent = await Promise.all(files.map(isRecent))
    sessions.push(...files.filter((_, index) => recent[index]))
  }
  const subagents = await Promise.all(sessions.map((file) => subagentsIn(file.replace(/\.jsonl$/, ''))))
  return [...sessions, ...subagents.flat()]
}
