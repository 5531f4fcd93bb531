import { setTimeout } from 'node:timers/promises'

/** The time by which a child waits for its model. It is one object so that a test can make it run faster. */
export const clock = {
  now: (): number => performance.now(),
  /** Ends early, and without an error, if `signal` aborts. */
  sleep: (ms: number, signal: AbortSignal): Promise<void> => setTimeout(ms, undefined, { signal }).catch(() => {}),
}
