// Measures the context of an Ollama whose own API a proxy hides, by sending it a little more than its default holds.

import * as z from 'zod'
import { parseJson } from '../../../../runtime/util/lines.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { requestFrom } from '../endpoint/request.ts'
import { LOAD_MS } from './ollama-size.ts'

const DEFAULT_TOKENS = 4096
/** Every tokenizer gives each of these words a token at least. */
const FILLER = 'a '.repeat(DEFAULT_TOKENS + 100)

const counted = z.object({ usage: z.object({ prompt_tokens: z.int().positive() }) })

/** Undefined if it is larger than the default, or if the server does not say. Rejects if the server is down. */
export async function measureContext({ id, endpoint }: ModelChoice): Promise<number | undefined> {
  const json = { model: id, messages: [{ role: 'user', content: FILLER }], max_tokens: 1 }
  const response = await requestFrom(endpoint, 'chat/completions', { json, signal: AbortSignal.timeout(LOAD_MS) })
  const tokens = counted.safeParse(parseJson(await response.text())).data?.usage.prompt_tokens
  return tokens !== undefined && tokens <= DEFAULT_TOKENS ? tokens : undefined
}
