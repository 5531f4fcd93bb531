// Reads each response's model and tokens from the file in which Gemini CLI keeps a session. Over ACP it says neither
// which model "auto" chose nor how a response's tokens divide until the prompt has ended, and then only if it succeeded.

import { readFile } from 'node:fs/promises'
import * as z from 'zod'
import { usageOf } from '../../runtime/contract/notice.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { patiently, unlessShortage } from '../../runtime/util/shortage.ts'
import type { ResponseReader } from './dialect.ts'
import { sessionFiles } from './gemini-file.ts'

const count = z.number().nonnegative().default(0)
/** A message is written again whenever it changes. */
const message = z.object({
  id: z.string(),
  timestamp: z.string(),
  model: z.string().optional(),
  tokens: z.object({ input: count, output: count, cached: count, thoughts: count }),
})

/** `home` is the user's `.gemini` folder. */
export function chatReader(home: string): ResponseReader {
  let files: string[] = []
  return async (sessionId, { since }) => {
    if (files.length === 0) files = await sessionFiles(home, sessionId)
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
