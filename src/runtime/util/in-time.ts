// Limits on a wait, by the clock. Neither stops the work behind it.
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
