import { deferred } from '../../runtime/util/deferred.ts'

/** What `work` gives, unless `signal` aborts first. The work itself goes on. */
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
