import { useEffect, useRef, useState } from 'preact/hooks'
import type { AppInputs, AppOutputs } from '../../app/wire.ts'

const HIDDEN_POLL_MS = 5000

export class RequestError extends Error {
  constructor(
    message: string,
    readonly code?: string | number,
  ) {
    super(message)
  }
}

export function asRequestError(error: unknown): RequestError {
  return error instanceof RequestError ? error : new RequestError(transport.whenGone)
}

/** How the page reaches its server: by HTTP, or through a host. */
export interface Transport {
  /** Rejects with a `RequestError` for a refusal, and with anything else if no reply came. */
  request(name: string, input: object, signal?: AbortSignal): Promise<unknown>
  isHidden(): boolean
  pollMs(): number
  /** How long a reply may take before the page calls itself out of date. */
  patienceMs: number
  whenGone: string
  /** `silent` says since when. */
  whenSilent(silent: string): string
}

export let transport: Transport

export function connect(given: Transport): void {
  transport = given
}

/** The reply comes from the build that this page came from, so its type is trusted. */
export function call<Name extends keyof AppOutputs>(
  name: Name,
  input: AppInputs[Name],
  signal?: AbortSignal,
): Promise<AppOutputs[Name]> {
  return transport.request(name, input, signal) as Promise<AppOutputs[Name]>
}

const polls = new EventTarget()

/** Makes every poll run now. */
export function refresh(): void {
  polls.dispatchEvent(new Event('refresh'))
}
document.addEventListener('visibilitychange', refresh)

/**
 * Calls `step` at the transport's pace while the page is visible, and again at once if it returns true. Only the first render's
 * `step` is used. With `whileHidden` it goes on at a slower pace. Returns the error of the latest call.
 */
export function usePoll(step: () => Promise<boolean>, firstAfterMs = 0, whileHidden = false): RequestError | undefined {
  const [failure, setFailure] = useState<RequestError>()
  useEffect(() => {
    let timer = setTimeout(() => void run(), firstAfterMs)
    let [busy, due, ended] = [false, false, false]
    async function run(): Promise<void> {
      due = true
      if (busy || (transport.isHidden() && !whileHidden)) return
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
      if (!ended) timer = setTimeout(wake, due ? 0 : transport.isHidden() ? HIDDEN_POLL_MS : transport.pollMs())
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
