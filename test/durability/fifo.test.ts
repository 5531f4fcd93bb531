import { once } from 'node:events'
import type { Socket } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { dialFifo, listenOnFifo } from '../../src/daemon/fifo.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { intercept, systemError } from './support.ts'

beforeEach(() => needs('FIFOs'))

afterEach(() => void vi.useRealTimers())

/** Both ends of a connection, once the owner's greeting has come. */
async function connected() {
  const path = join((await createWorld()).root, 'door')
  const accepted = deferred<Socket>()
  const door = await listenOnFifo(path, accepted.resolve)
  const caller = (await dialFifo(path)) as Socket
  onTestFinished(() => door.close())
  onTestFinished(() => void caller.destroy())
  const owner = await accepted.promise
  onTestFinished(() => void owner.destroy())
  owner.write('hello')
  await once(caller, 'readable')
  return { caller, owner }
}

test('an owner that had no descriptor to spare still answers its caller', async () => {
  const restore = intercept('openSync', (real, ...args) => {
    // The caller opens this pipe first, and the other one after it.
    if (!String(args[0]).endsWith('.down') || ++opens < 2) return real(...args)
    restore()
    throw systemError('EMFILE')
  })
  let opens = 0

  const { caller } = await connected()

  expect([String(caller.read()), opens]).toEqual(['hello', 2])
})

test("a connection ends with nothing lost although no event tells of its writer's end, as on macOS", async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  const { caller, owner } = await connected()
  const heard = text(caller)
  await new Promise(setImmediate)
  Reflect.get(caller, '_handle').readStop()

  await new Promise((written) => owner.write('!', written))
  await once(owner.destroy(), 'close')
  vi.advanceTimersByTime(1000)

  expect(await heard).toBe('hello!')
})
