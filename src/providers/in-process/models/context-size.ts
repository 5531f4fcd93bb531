import type { ModelChoice } from './choice.ts'

/** How many tokens a request to this model and its response may hold together. */
export async function contextTokensOf({ endpoint }: ModelChoice, _signal?: AbortSignal): Promise<number> {
  return endpoint.contextTokens
}
