// Decides which addresses are worth asking whether they are a local server. A gateway should get only model requests.

import type { Endpoint } from '../endpoint/endpoints.ts'

type Sign = 'Ollama' | 'llama.cpp'

/** Those of Ollama, llama.cpp, LM Studio and vLLM. */
const USUAL_PORTS = ['11434', '8080', '1234', '8000']
/** Ollama's mark on each chunk, and its refusal of a model whose template has no tools. */
const FROM_OLLAMA = /"fp_ollama"|does not support tools/

/** By base URL, with the sign that a response has shown. */
const suspects = new Map<string, Sign | undefined>()

export function seemsLocal({ mayBeLocal, name, baseUrl }: Endpoint): boolean {
  return mayBeLocal && (name === 'ollama' || suspects.has(baseUrl) || USUAL_PORTS.includes(new URL(baseUrl).port))
}

/** From now on it is asked, whatever its address. */
export function suspectLocal({ baseUrl }: Endpoint, sign = suspects.get(baseUrl)): void {
  suspects.set(baseUrl, sign)
}

export function signAt({ baseUrl }: Endpoint): Sign | undefined {
  return suspects.get(baseUrl)
}

/** `body` is the first chunk of a response, or an error. */
export function signIn(headers: Record<string, string> | undefined, body: string): Sign | undefined {
  if (headers?.server === 'llama.cpp') return 'llama.cpp'
  return FROM_OLLAMA.test(body) ? 'Ollama' : undefined
}
