// Reads each response's model and tokens from the file in which Gemini CLI keeps a session. Over ACP it says neither
// which model "auto" chose nor how a response's tokens divide until the prompt has ended, and then only if it succeeded.

import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { usageOf } from '../../runtime/contract/notice.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { patiently, unlessShortage } from '../../runtime/util/shortage.ts'
import type { ResponseReader } from './dialect.ts'

const count = z.number().nonnegative().default(0)
/** A message is written again whenever it changes. */
const message = z.object({
  id: z.string(),
  timestamp: z.string(),
  model: z.string().optional(),
  tokens: z.object({ input: count, output: count, cached: count, thoughts: count }),
})

const pathsIn = async (folder: string): Promise<string[]> =>
  (await patiently(() => readdir(folder)).catch(unlessShortage([]))).map((name) => join(folder, name))

/** `home` is the user's `.gemini` folder. */
export function chatReader(home: string): ResponseReader {
  let files: string[] = []
  return async (sessionId, { since }) => {
    if (files.length === 0) {
      const projects = await pathsIn(join(home, 'tmp'))
      const chats = await Promise.all(projects.map((project) => pathsIn(join(project, 'chats'))))
      files = chats.flat().filter((file) => file.endsWith(`-${sessionId.slice(0, 8)}.jsonl`))
    }
    // Gemini deletes a file of the session that holds no message.
    const texts = await Promise.all(
      files.map((file) => patiently(() => readFile(file, 'utf8')).catch(unlessShortage(''))),
    )
    return texts
      .flatMap((text) => text.split('\n').filter((line) => line.includes('"tokens":{')))
      .flatMap((line) => message.safeParse(parseJson(line)).data ?? [])
      .filter(({ timestamp }) => Date.parse(timestamp) >= since)
      .map(({ id, model, tokens: { input, output, cached, thoughts } }) => ({
        id,
        model,
        spent: { usage: usageOf(input, output + thoughts, cached) },
      }))
  }
}
