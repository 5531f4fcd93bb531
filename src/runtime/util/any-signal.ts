/** Not `AbortSignal.any`, which on Node 20 leaves a trace of each call on a long-lived signal. */
export async function withAnySignal<Result>(
  sources: (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController()
  const abort = (): void => controller.abort()
  for (const source of sources) source?.addEventListener('abort', abort)
  if (sources.some((source) => source?.aborted)) abort()
  try {
    return await work(controller.signal)
  } finally {
    for (const source of sources) source?.removeEventListener('abort', abort)
  }
}
