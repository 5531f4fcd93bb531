import { setImmediate } from 'node:timers/promises'

const BATCH = 200

/** For a long loop in the runtime: other calls get a turn between batches. */
export async function* paced<Item>(items: Iterable<Item>): AsyncGenerator<Item, void> {
  let count = 0
  for (const item of items) {
    if (++count % BATCH === 0) await setImmediate()
    yield item
  }
}
