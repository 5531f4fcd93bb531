// Decides which addresses are worth asking whether they are a local server. A gateway should get only model requests.

import type { Endpoint } from './endpoints.ts'

/** Those of Ollama, llama.cpp, LM Studio and vLLM. */
const USUAL_PORTS = ['11434', '8080', '1234', '8000']
/** Ollama's mark on each chunk, and its refusal of a model whose template has no tools. */
const FROM_OLLAMA = /"fp_ollama"|does not support tools/

const suspected = new Set<string>()

export function seemsLocal({ mayBeLocal, name, baseUrl }: Endpoint): boolean {
  return mayBeLocal && (name === 'ollama' || suspected.has(baseUrl) || USUAL_PORTS.includes(new URL(baseUrl).port))
}

/** From now on it is asked, whatever its address. */
export function suspectLocal({ baseUrl }: Endpoint): void {
  suspected.add(baseUrl)
}

/** `body` is the first chunk of a response, or an error. */
export function showsLocalServer(headers: Record<string, string> | undefined, body: string): boolean {
  return headers?.server === 'llama.cpp' || FROM_OLLAMA.test(body)
}
