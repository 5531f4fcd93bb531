import { setImmediate } from 'node:timers/promises'
import type { Context } from '../../runtime/contract/settings.ts'

/**
 * Lets the children of a connection that ask for the same thing at once share one answer. None is kept after it is
 * given, so none grows stale.
 */
export function sharedWork<Value>(): (context: Context, key: string, work: () => Promise<Value>) => Promise<Value> {
  const all = new WeakMap<Context, Map<string, Promise<Value>>>()
  return (context, key, work) => {
    const running = all.get(context) ?? new Map<string, Promise<Value>>()
    // Work that never waits would end before the next child could ask.
    const answer =
      running.get(key) ??
      setImmediate()
        .then(work)
        .finally(() => running.delete(key))
    all.set(context, running.set(key, answer))
    return answer
  }
}
