// Remembers which local server serves a model, so that children share one lookup.

import { untilAborted } from '../../../../runtime/util/in-time.ts'
import type { ModelChoice } from '../endpoint/choice.ts'
import { identify, type LocalServer } from './identify-server.ts'
import { seemsLocal, signAt, signIn, suspectLocal } from './local-signs.ts'

export type { LocalServer }

/** A server may be restarted with another size. */
const LOCAL_FOR_MS = 10_000
const OTHER_FOR_MS = 600_000

interface Lookup {
  server: Promise<LocalServer | undefined>
  found?: LocalServer
  until: number
}

const known = new Map<string, Lookup>()

const keyOf = ({ id, endpoint: { api, baseUrl, apiKey } }: ModelChoice): string => [api, baseUrl, apiKey, id].join(' ')

/** Undefined for any other server, for one that has never answered, and once `signal` aborts. Never rejects. */
export async function localServerOf(choice: ModelChoice, signal?: AbortSignal): Promise<LocalServer | undefined> {
  if (!seemsLocal(choice.endpoint) || signal?.aborted) return undefined
  const key = keyOf(choice)
  let entry = known.get(key)
  if (!entry || entry.until < Date.now()) {
    const answered = (server: LocalServer | undefined): LocalServer | undefined => {
      fresh.until = Date.now() + (server && !server.isMeasured ? LOCAL_FOR_MS : OTHER_FOR_MS)
      fresh.found = server
      return server
    }
    // A busy Ollama may be slow to answer, and taking it for another server would have it cut the prompt.
    const down = (): LocalServer | undefined => {
      fresh.until = 0
      return fresh.found
    }
    const fresh: Lookup = { server: identify(choice).then(answered, down), found: entry?.found, until: Infinity }
    known.set(key, (entry = fresh))
  }
  // Children share the lookup, so one that is stopped only ceases to wait for it.
  return untilAborted(entry.server, signal).catch(() => undefined)
}

/** Like `localServerOf`, but it also asks an address that has shown no sign of being one. */
export function findLocalServer(choice: ModelChoice, signal?: AbortSignal): Promise<LocalServer | undefined> {
  suspectLocal(choice.endpoint)
  return localServerOf(choice, signal)
}

/** What the last lookup found, without asking again. */
export function lastLocalServer(choice: ModelChoice): LocalServer | undefined {
  return known.get(keyOf(choice))?.found
}

/** Whether the first chunk of a response, or an error, bears a local server's sign. If so, the next lookup asks it. */
export function revealsLocalServer(choice: ModelChoice, headers?: Record<string, string>, body = ''): boolean {
  const sign = signIn(headers, body)
  if (!sign) return false
  if (!signAt(choice.endpoint)) forgetLocalServer(choice)
  suspectLocal(choice.endpoint, sign)
  return true
}

/** Has the next lookup ask again. */
export function forgetLocalServer(choice: ModelChoice): void {
  const entry = known.get(keyOf(choice))
  if (entry) entry.until = 0
}
