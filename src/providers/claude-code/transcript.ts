// Claude Code's own record of a conversation, which a resume goes by.

import { existsSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { claudeSettingsFile } from '../../runtime/contract/config-files.ts'
import type { Environment } from '../../runtime/util/environment.ts'

/** It has a folder of transcripts for each project. `env` is the program's. */
export function projectsFolder(env: Environment): string {
  return join(dirname(claudeSettingsFile(env)), 'projects')
}

export async function pathsIn(folder: string): Promise<string[]> {
  return existsSync(folder) ? (await readdir(folder)).map((name) => join(folder, name)) : []
}

/** A session stays in the folder of the project in which it began, wherever it goes on. */
export async function findTranscript(env: Environment, session: string): Promise<string | undefined> {
  return (await pathsIn(projectsFolder(env))).map((folder) => join(folder, `${session}.jsonl`)).find(existsSync)
}

/** Whether the user message with this `uuid` is in it. */
export async function transcriptHas(env: Environment, session: string, uuid: string): Promise<boolean> {
  const file = await findTranscript(env, session)
  if (file === undefined) return false
  const bytes = await readFile(file)
  // A message that began one of its turns, or joined one. Its notes on the queue name messages by other keys.
  return ['uuid', 'source_uuid'].some((key) => bytes.includes(`"${key}":"${uuid}"`))
}
