// Claude Code's own record of a conversation, which a resume goes by.

import { existsSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { claudeSettingsFile } from '../../runtime/contract/config-files.ts'

/** Whether the user message with this `uuid` is in it. `env` is the program's. */
export async function transcriptHas(env: Record<string, string>, session: string, uuid: string): Promise<boolean> {
  const projects = join(dirname(claudeSettingsFile(env)), 'projects')
  const folders = existsSync(projects) ? await readdir(projects) : []
  const file = folders.map((folder) => join(projects, folder, `${session}.jsonl`)).find(existsSync)
  if (file === undefined) return false
  const bytes = await readFile(file)
  // A message that began one of its turns, or joined one. Its notes on the queue name messages by other keys.
  return ['uuid', 'source_uuid'].some((key) => bytes.includes(`"${key}":"${uuid}"`))
}
