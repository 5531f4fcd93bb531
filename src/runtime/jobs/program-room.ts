// Queues a child on an external program for the descriptors that its process will hold.

import { setImmediate } from 'node:timers/promises'
import { type Lease, room } from '../util/room.ts'
import type { TurnPort } from './turn-port.ts'

async function leaseFor(turn: TurnPort, depth: number): Promise<Lease> {
  const lease = room.take(depth > 1 ? 'awaited' : 'lasting', { signal: turn.signal })
  const decided = Promise.allSettled([lease]).then(() => true)
  // It gives up its slot meanwhile. Those that have the room may be waiting for children that need one.
  if (!(await Promise.race([decided, setImmediate(false)]))) await turn.waitForRoom(() => decided)
  return lease
}

interface Program {
  run(turn: TurnPort): Promise<unknown>
  close(): Promise<void>
}

export function withRoom<Worker extends Program>(worker: Worker, depth: number): Worker {
  let lease: Promise<Lease> | undefined
  return {
    ...worker,
    async run(turn: TurnPort) {
      lease = lease?.catch(() => leaseFor(turn, depth)) ?? leaseFor(turn, depth)
      const { opened } = await lease
      return worker.run(turn).finally(opened)
    },
    async close() {
      await worker.close().finally(
        () =>
          void lease?.then(
            ({ release }) => release(),
            () => {},
          ),
      )
    },
  }
}
