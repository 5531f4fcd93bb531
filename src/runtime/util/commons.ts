// What all children must agree on, whichever process they run in. The runtime keeps it, and a runner asks there.

import PQueue from 'p-queue'

export interface Commons {
  /** Runs the changes to one real path, or to one other named thing, one at a time. */
  exclusively: <Result>(path: string, change: () => Promise<Result>) => Promise<Result>
  /** Counts one more command that needs this placeholder. The release returns whether it was the last. */
  holdPlaceholder: (path: string) => () => boolean
  placeholders: () => ReadonlySet<string>
}

const queues = new Map<string, PQueue>()
const useCounts = new Map<string, number>()

export const commons: Commons = {
  async exclusively(path, change) {
    const queue = queues.get(path) ?? new PQueue({ concurrency: 1 }).on('idle', () => queues.delete(path))
    queues.set(path, queue)
    return queue.add(change)
  },
  holdPlaceholder(path) {
    useCounts.set(path, (useCounts.get(path) ?? 0) + 1)
    return () => {
      const remaining = (useCounts.get(path) ?? 1) - 1
      useCounts.set(path, remaining)
      return remaining === 0 && useCounts.delete(path)
    }
  },
  placeholders: () => new Set(useCounts.keys()),
}

/** The commons for a runner. What that still holds when it has `ended` is released. */
export function commonsUntil(ended: Promise<unknown>): Commons {
  const releases = new Set<() => boolean>()
  const releaseAll = (): void => releases.forEach((release) => release())
  ended.then(releaseAll, releaseAll)
  return {
    ...commons,
    holdPlaceholder(path) {
      const release = commons.holdPlaceholder(path)
      const once = (): boolean => releases.delete(once) && release()
      releases.add(once)
      return once
    },
  }
}
