import { setImmediate } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { type Kind, type Lease, Room } from '../../src/runtime/util/room.ts'

function machine({ maxFiles = 256, maxProcesses = Infinity, patienceMs = 60_000 } = {}) {
  const usage = { openFiles: 30, maxFiles, maxProcesses }
  const room = new Room(() => usage, patienceMs)
  /** Takes leases until one has to wait. */
  async function fill(kind: Kind) {
    const leases: Lease[] = []
    for (;;) {
      const stop = new AbortController()
      const lease = await Promise.race([room.take(kind, { signal: stop.signal }), setImmediate(undefined)])
      stop.abort()
      if (!lease) return leases
      leases.push(lease)
    }
  }
  return { usage, room, fill }
}

test('jobs leave room for commands, commands for searches, and all of them for logs and connections', async () => {
  const { fill } = machine()
  const counts = []
  for (const kind of ['lasting', 'awaited', 'command', 'brief'] as const) counts.push((await fill(kind)).length)

  expect(Math.min(...counts)).toBeGreaterThan(0)
  expect(30 + 10 * (counts[0] + counts[1] + counts[2]) + 8 * counts[3]).toBeLessThanOrEqual(256 - 32)
})

test('what is open counts, whoever opened it, and work goes on once it is closed', async () => {
  const { usage, room } = machine()
  usage.openFiles = 255
  const taken = vi.fn()
  const taking = room.take('brief').then(taken)
  await setImmediate()
  expect(taken).not.toHaveBeenCalled()

  usage.openFiles = 30

  await taking
})

test('commands take at most half of the processes', async () => {
  expect(await machine({ maxFiles: 1e6, maxProcesses: 100 }).fill('command')).toHaveLength(4)
})

test('waiters go in order, and one that is interrupted leaves the queue', async () => {
  const { room, fill } = machine()
  const leases = await fill('command')
  const [order, stop] = [[] as number[], new AbortController()]
  const waiters = [0, 1, 2].map((each) =>
    room.take('command', { signal: each === 0 ? stop.signal : undefined }).then(() => order.push(each)),
  )

  stop.abort(new Error('interrupted'))
  await expect(waiters[0]).rejects.toThrow('interrupted')
  leases[0].release()
  await waiters[1]

  expect(order).toEqual([1])
  leases[1].release()
  await waiters[2]
})

test('what lies idle is closed only when others wait', async () => {
  const { usage, room } = machine()
  const close = vi.fn(() => (usage.openFiles = 30))
  room.offer(close)
  await room.briefly(async () => {})
  expect(close).not.toHaveBeenCalled()

  usage.openFiles = 256
  await room.take('command')

  expect(close).toHaveBeenCalledOnce()
})

test('a job that the holders may be waiting for is refused in the end, and any other waits for them', async () => {
  const { room, fill } = machine({ patienceMs: 100 })
  const leases = [...(await fill('lasting')), ...(await fill('awaited'))]
  const lasting = room.take('lasting')

  await expect(room.take('awaited')).rejects.toMatchObject({ code: 'EMFILE' })

  for (const lease of leases) lease.release()
  await lasting
})
