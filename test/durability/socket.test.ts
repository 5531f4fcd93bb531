import { once } from 'node:events'
import { readFileSync, rmSync, statSync } from 'node:fs'
import type { Socket } from 'node:net'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { composeRuntime, startRuntime } from '../../src/compose.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { type Daemon, startDaemon } from '../../src/daemon/daemon.ts'
import { runtimeLogIn } from '../../src/daemon/runtime-log.ts'
import { Link } from '../../src/daemon/link.ts'
import { connectToOwner } from '../../src/daemon/lock.ts'
import { secretOf } from '../../src/daemon/run-directory.ts'
import { type Service, serviceOf } from '../../src/runtime/contract/api.ts'
import { gate } from '../support/gate.ts'
import { createWorld, type World } from '../support/world.ts'
import { never, rootOf } from './support.ts'

const release = { version: '1.0.0', builtAt: 0 }
const line = (frame: object) => `${JSON.stringify(frame)}\n`
const contextOf = (world: World) => contextSource({ env: world.env, cwd: world.workspace })

async function daemon(world: World, idleMs?: number) {
  const running = (await startRuntime({ dataDir: world.dataDir, release, kind: 'shared', idleMs })) as Daemon<unknown>
  onTestFinished(() => running.stop())
  return running
}

function clientOf(world: World, launch = () => daemon(world).then(() => release)) {
  const client = new RuntimeClient({ release, context: contextOf(world), launch })
  onTestFinished(() => client.close())
  return { ...rootOf(client.service), close: () => client.close() }
}

async function dial({ dataDir }: World) {
  const socket = (await connectToOwner(dataDir)) as Socket
  onTestFinished(() => void socket.destroy())
  return socket
}

test.each([
  ['text', 'GET / HTTP/1.1\r\n\r\n', 'INVALID_ARGUMENT'],
  ['bytes', Buffer.from([0xff, 0, 0xfe, 10]), 'INVALID_ARGUMENT'],
  ['JSON of another kind', '[null]\n', 'INVALID_ARGUMENT'],
  ['a line without end', 'x'.repeat(5000), 'LIMIT_EXCEEDED'],
  ['a wrong secret', line({ type: 'hello', secret: 'guess' }) + line({ type: 'stop' }), 'UNAUTHORIZED'],
  ['a stop with no secret', line({ type: 'stop' }), 'UNAUTHORIZED'],
  ['a call with no secret', line({ type: 'call', id: 0, method: 'list', request: {} }), 'UNAUTHORIZED'],
])('%s on the socket is refused and harms nobody', async (_, bytes, code) => {
  const world = await createWorld({ script: never })
  const root = clientOf(world)
  await root.start('work')
  const socket = await dial(world)
  let said = ''
  socket.on('data', (chunk) => (said += chunk)).write(bytes)

  await once(socket, 'close')

  expect(JSON.parse(said)).toMatchObject({ type: 'refusal', code })
  expect(await root.list()).toMatchObject([{ status: 'running' }])
})

test('a client that stops reading is no longer read from, and holds up neither the others nor a stop', async () => {
  const world = await createWorld({ script: () => 'x'.repeat(200_000) })
  const running = await daemon(world)
  const root = clientOf(world)
  const agentId = await root.start('work')
  await root.hear()
  const socket = await dial(world)
  socket.write(line({ type: 'hello', secret: secretOf(world.dataDir) }))
  socket.write(line({ type: 'call', id: 0, method: 'configure', request: await contextOf(world)() }))
  let said = ''
  socket.on('data', (chunk) => (said += chunk))
  await expect.poll(() => said).toContain('"reply"')
  socket.pause()

  for (let id = 1; id <= 30; id++) {
    socket.write(line({ type: 'call', id, method: 'read', request: { agentId, view: 'answer', offset: 0 } }))
    await root.list()
  }
  socket.write(line({ type: 'call', id: 31, method: 'start', request: { callId: 'unread', prompt: 'unread' } }))

  await root.send(agentId, 'more')
  expect(await root.hear()).toMatchObject([{ stop_reason: 'completed' }])
  expect(await root.list()).toHaveLength(1)
  await running.stop()
})

test('a server that configures twice in a row still counts as gone when it leaves', async () => {
  const world = await createWorld()
  await daemon(world)
  const link = (await Link.open(world.dataDir)) as Link
  const context = await contextOf(world)()
  await Promise.all([link.configure(context), link.configure(context)])
  await link.call('start', { callId: '1', prompt: 'work' })
  await link.call('wait', { until: 'all' })

  link.close()

  expect(await clientOf(world).hear()).toMatchObject([{ stop_reason: 'completed' }])
})

/** A runtime whose connections are cut just after it has done a call of `method`, once, before the reply. */
async function dropsReply(world: World, method: keyof Service, then?: () => void) {
  const opened = vi.spyOn(Link, 'open')
  onTestFinished(() => opened.mockRestore())
  let dropped = false
  await startDaemon({
    dataDir: world.dataDir,
    release,
    kind: 'shared',
    async open(warn) {
      const runtime = await composeRuntime(world.dataDir, warn)
      const connect = runtime.connect.bind(runtime)
      runtime.connect = async (context) => {
        const connection = await connect(context)
        const service = serviceOf(async (name, request) => {
          const reply = await connection.service[name](request as never)
          if (name !== method || dropped) return reply
          dropped = true
          then?.()
          for (const { value } of opened.mock.settledResults) (value as Link | undefined)?.close()
          return reply
        })
        return { ...connection, service }
      }
      return runtime
    },
  })
}

test.each(['start', 'send'] as const)(
  'a %s whose reply was lost is retried and takes effect once, even if cancelled',
  async (method) => {
    const world = await createWorld()
    const cancel = new AbortController()
    await dropsReply(world, method, () => cancel.abort())
    const { service } = clientOf(world)

    const { agentId } = await service.start({ callId: '1', prompt: 'one' }, cancel.signal)
    await service.send({ callId: '2', agentId, message: 'two' }, method === 'send' ? cancel.signal : undefined)

    expect(cancel.signal.aborted).toBe(true)
    expect(world.logs()).toHaveLength(1)
    expect(world.events(agentId).filter(({ type }) => type === 'message')).toMatchObject([
      { text: 'one' },
      { text: 'two' },
    ])
  },
)

test('a call that was cut off and cannot be retried says that it may have taken effect', async () => {
  const world = await createWorld()
  await dropsReply(world, 'start', () => world.write(world.settingsFile, '{ "broken'))

  await expect(clientOf(world).start('work')).rejects.toThrow(/^BAD_CONFIG: .*may have taken effect.*config\.json/s)
})

test('a message that meets a closing runtime goes to the next one', async () => {
  const world = await createWorld()
  const first = await daemon(world)
  const root = clientOf(world)
  const agentId = await root.start('one')
  await root.hear()

  const stopped = first.stop()
  await root.send(agentId, 'two')

  await stopped
  expect(await root.hear()).toMatchObject([{ stop_reason: 'completed' }])
  expect(world.model.requests.map(({ input }) => input)).toEqual(['one', 'two'])
})

test('a runtime leaves when idle, but not while it has a server or a live agent', async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'finished') })
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  onTestFinished(() => void vi.useRealTimers())
  const running = await daemon(world, 0)
  const look = () => setTimeout(5).then(() => vi.advanceTimersToNextTimer())
  const root = clientOf(world)
  await root.list()
  await look()
  const agentId = await root.start('work')
  root.close()
  await held.reached
  await look()

  held.open()
  let gone = false
  void running.stopped.then(() => (gone = true))
  while (!gone) await look()

  expect(world.events(agentId).at(-1)).toMatchObject({ type: 'settled', notice: { stop_reason: 'completed' } })
  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
  expect(readFileSync(join(world.dataDir, 'runtime.log'), 'utf8')).toMatch(/^.*started.*\n.*stopped: idle\n$/)
})

test('a runtime whose data directory is deleted ends its agents and leaves', async () => {
  const world = await createWorld({ script: never })
  const running = await daemon(world)
  const root = clientOf(world)
  await root.start('work')
  await expect.poll(() => world.model.requests.length).toBe(1)

  rmSync(world.dataDir, { recursive: true })

  await Promise.all([running.stopped, world.model.requests[0]?.closed])
  expect(await root.list()).toEqual([])
})

test("the runtime's own log stays within two files of about 1 MB, and keeps the latest", async () => {
  const { dataDir } = await createWorld()
  secretOf(dataDir)
  const note = runtimeLogIn(dataDir)

  for (let count = 0; count < 1000; count++) note(`entry ${count} ${'x'.repeat(10_000)}`)

  for (const name of ['runtime.log', 'runtime.log.1'])
    expect(statSync(join(dataDir, name)).size).toBeLessThan(1_060_000)
  expect(readFileSync(join(dataDir, 'runtime.log'), 'utf8')).toContain('entry 999 ')
})

test('a call that comes after the close opens no connection', async () => {
  const world = await createWorld()
  await daemon(world)
  const client = new RuntimeClient({ release, context: contextOf(world), launch: async () => release })
  client.close()

  await expect(client.service.survey({})).rejects.toThrow('connection to the runtime was lost')
})
