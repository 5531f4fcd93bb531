import { readFileSync, writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { acquireLock } from '../../src/daemon/lock.ts'
import { secretOf } from '../../src/daemon/run-directory.ts'
import { silenceRefusal } from '../../src/daemon/silent-owner.ts'
import { PATIENCE } from '../../src/daemon/watchdog.ts'
import { agentIdFor } from '../../src/runtime/contract/ids.ts'
import { WINDOWS } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

// The clock is the test's. test/real/faults/stuck.test.ts pauses real processes.

const release = { version: '1.0.0', builtAt: 0 }
afterEach(() => void vi.useRealTimers())

/** A client of a runtime that speaks as 0.1.0 does, answers only when told, and can stand still. */
async function stage() {
  const world = await createWorld()
  const [frames, held, notes]: [{ type; id; method? }[], (() => void)[], string[]] = [[], [], []]
  let [isPaused, pauseAt] = [false, '']
  let socket: Socket
  const send = (frame) => socket.write(`${JSON.stringify(frame)}\n`)
  function handle({ type, id, method }) {
    if (type === 'hello') send({ type: 'welcome', version: '0.1.0', pid: process.pid, embedded: false, agents: 0 })
    else if (method === 'configure' || method === 'definitions') send({ type: 'reply', id, value: [] })
    else if (method === 'ping') send({ type: 'refusal', id, code: 'UNAVAILABLE', detail: 'Not understood.' })
  }
  secretOf(world.dataDir)
  const lock = await acquireLock(world.dataDir, (accepted) => {
    socket = accepted.on('error', () => {})
    // It repeats its socket's errors, such as that of an answer to a client that has left.
    const lines = createInterface(accepted).on('error', () => {})
    lines.on('line', (text) => {
      const frame = JSON.parse(text)
      frames.push(frame)
      isPaused ||= (frame.method ?? frame.type) === pauseAt
      if (isPaused) held.push(() => handle(frame))
      else handle(frame)
    })
  })
  // Release 0.1.0 lacks this setting, so no work would be sent to it.
  delete world.env.SUBAGENT_WINDOWS_COMMANDS
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const client = new RuntimeClient({
    release,
    context,
    launch: async () => release,
    onNote: (note) => notes.push(note),
  })
  onTestFinished(() => lock?.release())
  onTestFinished(() => client.close())
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] })
  const arrival = async (name: string, count = 1) => {
    const named = () => frames.filter(({ type, method }) => (method ?? type) === name)
    while (named().length < count) await new Promise(setImmediate)
    return named().at(-1)
  }
  return {
    service: client.service,
    frames,
    notes,
    send,
    arrival,
    pauseAt: (name: string) => void (pauseAt = name),
    resume: () => {
      ;[isPaused, pauseAt] = [false, '']
      for (const answer of held.splice(0)) answer()
    },
    crash: () => socket.destroy(),
  }
}

const pass = (ms: number) => vi.advanceTimersByTime(ms + PATIENCE.tickMs)
const failureOf = (call: Promise<unknown>) => call.then(String, ({ message }) => message)

test('a call before the welcome is given up by name, and the same connection serves once the runtime goes on', async () => {
  const { service, pauseAt, arrival, resume, frames } = await stage()
  pauseAt('hello')
  const failure = failureOf(service.start({ callId: '1', prompt: 'work' }))
  await arrival('hello')

  pass(PATIENCE.startMs)

  const kill = WINDOWS ? 'taskkill /F' : 'kill -9'
  expect(await failure).toMatch(new RegExp(`^UNAVAILABLE: .*process ${process.pid}.*${kill}.*changed nothing`))
  resume()
  expect(await service.definitions({})).toEqual([])
  await service.definitions({})
  expect(frames.filter(({ type, method }) => type === 'hello' || method === 'start')).toHaveLength(1)
})

test('the record of an owner that has died never names the process to end', async () => {
  const { dataDir } = await createWorld()
  secretOf(dataDir)
  const lock = await acquireLock(dataDir, () => {})
  onTestFinished(() => lock?.release())
  const record = join(dataDir, 'run/1.pid')
  const nobody = String(2 ** 30)
  writeFileSync(record, readFileSync(record, 'utf8').replace(String(process.pid), nobody))

  expect(silenceRefusal(dataDir, 1000).detail).toContain('whose command line names that folder')
  expect(silenceRefusal(dataDir, 1000, { pid: 7 }).detail).toContain('(process 7)')
})

test('work is never sent to a runtime that is silent already', async () => {
  const { service, pauseAt, arrival, resume, frames } = await stage()
  pauseAt('ping')
  const failure = failureOf(service.start({ callId: '1', prompt: 'work' }))
  await arrival('ping')

  pass(PATIENCE.busyMs)

  expect(await failure).toContain('changed nothing')
  resume()
  await service.definitions({})
  await service.definitions({})
  expect(frames.map(({ method }) => method)).not.toContain('start')
})

test('a start that was given up is cancelled and names its agent, and a note tells if it ran after all', async () => {
  const { service, pauseAt, arrival, resume, send, notes } = await stage()
  pauseAt('start')
  const failure = failureOf(service.start({ callId: '1', prompt: 'work' }))
  const start = await arrival('start')

  pass(PATIENCE.busyMs)

  expect(await failure).toMatch(new RegExp(`may have taken effect.*${agentIdFor('1')}`))
  expect(await arrival('cancel')).toMatchObject({ id: start?.id })
  send({ type: 'reply', id: start?.id, value: { agentId: agentIdFor('1') } })
  resume()
  await service.definitions({})
  expect(notes).toEqual([expect.stringMatching(new RegExp(`did take effect.*${agentIdFor('1')}`))])
})

test('a start that was given up is not sent again to the next runtime', async () => {
  const { service, pauseAt, arrival, resume, crash, frames } = await stage()
  pauseAt('start')
  const failure = failureOf(service.start({ callId: '1', prompt: 'work' }))
  await arrival('start')
  pass(PATIENCE.busyMs)
  await failure

  crash()
  resume()
  await arrival('hello', 2)
  await new Promise((resolve) => setTimeout(resolve, 30))
  await service.definitions({})
  await service.definitions({})

  expect(frames.filter(({ method }) => method === 'start')).toHaveLength(1)
})

test('a wait ends at its own deadline, while a call with none waits on', async () => {
  const { service, pauseAt, arrival, resume } = await stage()
  pauseAt('wait')
  const failure = failureOf(service.wait({ until: 'all', deadline: 0 }))
  await arrival('wait')
  const other = service.definitions({})
  await arrival('definitions')

  pass(PATIENCE.dueMs)

  expect(await failure).toContain('has not answered for 5 s')
  resume()
  expect(await other).toEqual([])
})

test('a slow call is not given up while pings are answered, nor for a short pause or a sleep', async () => {
  const { service, pauseAt, arrival, resume, send } = await stage()
  const waiting = service.wait({ until: 'all', deadline: 0 })
  const wait = await arrival('wait')

  for (let round = 1; round <= 10; round++) {
    pauseAt('ping')
    pass(PATIENCE.dueMs - 2000)
    await arrival('ping', round)
    const asleep = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 3_600_000)
    vi.advanceTimersByTime(PATIENCE.tickMs)
    asleep.mockRestore()
    resume()
    await service.definitions({})
  }

  send({ type: 'reply', id: wait?.id, value: 'done' })
  expect(await waiting).toBe('done')
})
