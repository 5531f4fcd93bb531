// Ways to stop waiting for a promise. None stops the work behind it.
import { deferred } from './deferred.ts'

/** The result of `work`, or undefined if it takes longer than `ms`. */
export async function withTimeout<Result>(ms: number, work: Promise<Result>): Promise<Result | undefined> {
  const timedOut = deferred<undefined>()
  const timer = setTimeout(() => timedOut.resolve(undefined), ms)
  try {
    return await Promise.race([work, timedOut.promise])
  } finally {
    clearTimeout(timer)
  }
}

/** The result of `work`. Rejects with `late()` if that takes longer than `ms`. */
export async function inTime<Result>(ms: number, work: Promise<Result>, late: () => Error): Promise<Result> {
  const boxed = Promise.resolve(work).then((result) => ({ result }))
  const done = await withTimeout(ms, boxed)
  if (!done) throw late()
  return done.result
}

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
