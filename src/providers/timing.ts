// Ways to stop waiting for a promise. Neither stops the work behind it.

import { deferred } from '../runtime/util/deferred.ts'

export { withTimeout } from '../runtime/util/in-time.ts'

/** The longest that a timer can wait, some 24 days. It stands for no timeout. */
export const MAX_TIMER_MS = 2 ** 31 - 1

/** The result of `work`. Rejects with the reason of `signal` if that aborts first. */
export async function untilAborted<Result>(work: PromiseLike<Result>, signal?: AbortSignal): Promise<Result> {
  const aborted = deferred()
  const abort = (): void => aborted.resolve()
  if (signal?.aborted) abort()
  signal?.addEventListener('abort', abort)
  try {
    return await Promise.race([work, aborted.promise.then(() => Promise.reject(signal?.reason))])
  } finally {
    signal?.removeEventListener('abort', abort)
  }
}
