// How many tokens a request to a model and its response may hold together.

import type { ModelChoice } from '../endpoint/choice.ts'
import { requestFrom } from '../endpoint/request.ts'
import { forgetLocalServer, type LocalServer, localServerOf } from './local-server.ts'
import { affordableTokens, LOAD_MS, wantedTokens } from './ollama-size.ts'

export interface ContextSize {
  tokens: number
  /** How the user gets more, as a clause. */
  howToEnlarge: string
}

/** What a local server gives, held to the user's setting. Undefined if it does not say. */
export function sizeOn(server: LocalServer | undefined, choice: ModelChoice): ContextSize | undefined {
  if (!server) return undefined
  const { contextTokens: set, isContextSet, contextSetting } = choice.endpoint
  const bySetting = { tokens: set, howToEnlarge: `raise ${contextSetting}` }
  const { ollama, contextTokens: tokens = ollama?.ownTokens, howToEnlarge } = server
  const byModel = { tokens: ollama?.maxTokens ?? Infinity, howToEnlarge: 'use a model with a larger context' }
  if (ollama?.isNative) {
    const byMemory = { tokens: affordableTokens(choice), howToEnlarge: 'free some memory, or use a smaller model' }
    return smallest(byModel, { ...bySetting, tokens: wantedTokens(choice, ollama.ownTokens) }, byMemory)
  }
  if (tokens === undefined) return undefined
  const own = ollama?.ownTokens === tokens ? "raise num_ctx in the model's Modelfile" : howToEnlarge
  return smallest(byModel, { tokens, howToEnlarge: own }, ...(isContextSet ? [bySetting] : []))
}

function smallest(...sizes: ContextSize[]): ContextSize {
  return sizes.reduce((least, size) => (size.tokens < least.tokens ? size : least))
}

/** With `signal`, it has Ollama load the model if only that will show the size. Never rejects. */
export async function learnSize(
  choice: ModelChoice,
  signal?: AbortSignal,
): Promise<{ server?: LocalServer; size?: ContextSize }> {
  let server = await localServerOf(choice, signal)
  if (signal && server?.ollama && !sizeOn(server, choice)) {
    const loading = AbortSignal.any([signal, AbortSignal.timeout(LOAD_MS)])
    // If this fails, so will the request that follows, and that one says why.
    await requestFrom(choice.endpoint, '../api/generate', { json: { model: choice.id }, signal: loading })
      .then((response) => response.text())
      .catch(() => {})
    forgetLocalServer(choice)
    server = await localServerOf(choice, signal)
  }
  return { server, size: sizeOn(server, choice) }
}

export async function contextTokensOf(choice: ModelChoice, signal?: AbortSignal): Promise<number> {
  return (await learnSize(choice, signal)).size?.tokens ?? choice.endpoint.contextTokens
}
