import { useEffect, useRef, useState } from 'preact/hooks'
import type { RouteInputs, RouteOutputs } from '../routes.ts'

const POLL_MS = 1000
const HIDDEN_POLL_MS = 5000
const SERVER_GONE =
  'The server of this page does not answer. Run "subagent-mcp ui" and open the address that it prints.'

export class RequestError extends Error {
  constructor(
    message: string,
    readonly code?: string | number,
  ) {
    super(message)
  }
}

export function asRequestError(error: unknown): RequestError {
  return error instanceof RequestError ? error : new RequestError(SERVER_GONE)
}

/** Session storage belongs to this port and tab. A cookie would go to every server on this machine. */
export function storeTokenFromUrl(): void {
  const token = /^#token=([\w-]+)/.exec(location.hash)?.[1]
  if (token === undefined) return
  sessionStorage.setItem('token', token)
  history.replaceState(null, '', '/')
}

/** The reply comes from the build that this page came from, so its type is trusted. */
export async function call<Name extends keyof RouteInputs>(
  name: Name,
  input: RouteInputs[Name],
  signal?: AbortSignal,
): Promise<RouteOutputs[Name]> {
  const response = await fetch(`/api/${name}`, {
    method: 'POST',
    headers: { authorization: `Bearer ${sessionStorage.getItem('token')}`, 'content-type': 'application/json' },
    body: JSON.stringify(input),
    signal,
  })
  if (response.ok) return response.json()
  const { error }: { error: { code: string | number; message: string } } = await response.json()
  throw new RequestError(error.message, error.code)
}

const polls = new EventTarget()

/** Makes every poll run now. */
export function refresh(): void {
  polls.dispatchEvent(new Event('refresh'))
}
document.addEventListener('visibilitychange', refresh)

/**
 * Calls `step` every second while the page is visible, and again at once if it returns true. Only the first render's
 * `step` is used. With `whileHidden` it goes on at a slower pace. Returns the error of the latest call.
 */
export function usePoll(step: () => Promise<boolean>, firstAfterMs = 0, whileHidden = false): RequestError | undefined {
  const [failure, setFailure] = useState<RequestError>()
  useEffect(() => {
    let timer = setTimeout(() => void run(), firstAfterMs)
    let [busy, due, ended] = [false, false, false]
    async function run(): Promise<void> {
      due = true
      if (busy || (document.hidden && !whileHidden)) return
      clearTimeout(timer)
      busy = true
      due = false
      try {
        if (await step()) due = true
        setFailure(undefined)
      } catch (error) {
        setFailure(asRequestError(error))
      }
      busy = false
      if (!ended) timer = setTimeout(wake, due ? 0 : document.hidden ? HIDDEN_POLL_MS : POLL_MS)
    }
    const wake = (): void => void run()
    polls.addEventListener('refresh', wake)
    return () => {
      ended = true
      clearTimeout(timer)
      polls.removeEventListener('refresh', wake)
    }
  }, [])
  return failure
}

/** For a reply that is dear to make: it is read again only when `version` has changed, and at most once a poll. */
export function useReply<Reply>(
  read: () => Promise<Reply>,
  version: unknown,
): [Reply | undefined, RequestError | undefined] {
  const [reply, setReply] = useState<Reply>()
  const { current: versions } = useRef<{ wanted?: unknown; read?: unknown }>({})
  versions.wanted = version
  const failure = usePoll(async () => {
    const { wanted } = versions
    if (wanted !== versions.read) setReply(await read())
    versions.read = wanted
    return false
  })
  return [reply, failure]
}
