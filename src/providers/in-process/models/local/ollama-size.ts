// The context that we ask Ollama for. Left to itself, it gives 4,096 tokens on most machines.

import type { ModelChoice } from '../endpoint/choice.ts'

/** Ollama itself gives up on loading a model after this long. */
export const LOAD_MS = 300_000

/** Ollama's own default on a large GPU. */
const DEFAULT_TOKENS = 32_768
/** A Modelfile's `num_ctx` under this is taken for a default from the days of small contexts, and not for a choice. */
const MIN_OWN_TOKENS = 8192
const MIN_TOKENS = 4096
const SHORT_OF_MEMORY_FOR_MS = 30 * 60_000

const ceilings = new Map<string, { tokens: number; until: number }>()

const keyOf = ({ id, endpoint }: ModelChoice): string => `${endpoint.baseUrl} ${id}`

/** `own` is the `num_ctx` of the model's Modelfile. */
export function wantedTokens({ endpoint }: ModelChoice, own = 0): number {
  if (endpoint.isContextSet) return endpoint.contextTokens
  return own >= MIN_OWN_TOKENS ? own : DEFAULT_TOKENS
}

export function affordableTokens(choice: ModelChoice): number {
  const ceiling = ceilings.get(keyOf(choice))
  return ceiling && ceiling.until > Date.now() ? ceiling.tokens : Infinity
}

/** Ollama had too little memory for a context of `tokens`. False if there is no smaller one to try. */
export function askForLess(choice: ModelChoice, tokens: number): boolean {
  if (tokens <= MIN_TOKENS) return false
  const half = Math.max(MIN_TOKENS, Math.floor(tokens / 2))
  ceilings.set(keyOf(choice), { tokens: half, until: Date.now() + SHORT_OF_MEMORY_FOR_MS })
  return true
}
