import { once } from 'node:events'
import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { expect, onTestFinished, test } from 'vitest'
import { startRuntime } from '../../src/compose.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { acquireLock } from '../../src/daemon/lock.ts'
import { runDirectoryOf, secretOf } from '../../src/daemon/run-directory.ts'
import { Succession } from '../../src/daemon/succession.ts'
import { commonPipeOf } from '../../src/daemon/windows-pipe.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { WINDOWS } from '../support/system.ts'
import { createWorld, type World } from '../support/world.ts'
import { boot, calling, never, rootOf, runningOn, startsOn } from './support.ts'

const soon = { interval: 2 }
const ready = async () => true
const settings = { sandbox: 'full-access' } as const
const UNTIL_GO = 'echo ran >> began; until [ -e go ]; do sleep 0.01; done; echo ended'

const begun = (world: World) => expect.poll(() => existsSync(join(world.workspace, 'began')), soon).toBe(true)

function embeddedServer(world: World, version: string) {
  const release = { version, builtAt: 0 }
  const launch = async (dataDir: string) => {
    const daemon = await startRuntime({ dataDir, release, kind: 'embedded' })
    onTestFinished(() => daemon?.stop())
    return release
  }
  const client = new RuntimeClient({
    release,
    context: contextSource({ env: { ...world.env, SUBAGENT_API_KEY: `dummy-${version}` }, cwd: world.workspace }),
    launch,
  })
  onTestFinished(() => client.close())
  return { ...rootOf(client.service), close: () => client.close() }
}

test("a newer release takes work over at a step's end, with the keys of a server that has quit", async () => {
  const held = gate()
  const write = calling('write_file', { path: 'file', content: '' })
  const world = await createWorld({ script: ({ results }) => results[0] ?? held.pass().then(() => write) })
  const [host, gone, newer] = ['1.0.0', '0.9.0', '2.0.0'].map((version) => embeddedServer(world, version))
  await host.list()
  const id = await gone.start('work')
  gone.close()
  await held.reached

  const listing = newer.list()
  await expect.poll(() => runningOn(world), soon).toMatchObject({ version: '1.0.0' })
  held.open()
  await listing

  expect(await runningOn(world)).toMatchObject({ version: '2.0.0' })
  await expect.poll(() => world.events(id).at(-1), soon).toMatchObject({ notice: { stop_reason: 'completed' } })
  expect(world.model.requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill('Bearer dummy-0.9.0'))
  expect(await host.list()).toHaveLength(1)
  expect(startsOn(world)).toBe(2)
})

test.runIf(WINDOWS)('this release and 0.1.0, which knows only one pipe, each find the other', async () => {
  const { dataDir } = await createWorld()
  secretOf(dataDir)
  const pipe = commonPipeOf(runDirectoryOf(dataDir))
  const acquire = () => acquireLock(dataDir, (socket) => socket.end('new'))
  const old = createServer((socket) => socket.destroy()).listen(pipe)
  await once(old, 'listening')

  expect(await acquire()).toBeUndefined()

  await once(old.close(), 'close')
  const lock = await acquire()
  onTestFinished(() => lock?.release())
  expect(String(await once(connect(pipe), 'data'))).toBe('new')
})

test.runIf(WINDOWS)('a server of 0.1.0 hears a goodbye at a hand-over, so that it starts no runtime', async () => {
  const held = gate()
  const world = await createWorld({
    script: ({ results }) => results[0] ?? held.pass().then(() => calling('glob', { pattern: '*' })),
  })
  const [host, newer] = ['1.0.0', '2.0.0'].map((version) => embeddedServer(world, version))
  await host.start('work')
  await held.reached
  const old = connect(commonPipeOf(runDirectoryOf(world.dataDir)))
  const heard: string[] = []
  createInterface(old).on('line', (line) => heard.push(JSON.parse(line).type))
  old.write(`${JSON.stringify({ type: 'hello', secret: secretOf(world.dataDir) })}\n`)
  await expect.poll(() => heard, soon).toEqual(['welcome'])

  const [listing, closed] = [newer.list(), once(old, 'close')]
  await expect.poll(() => runningOn(world), soon).toMatchObject({ version: '1.0.0' })
  held.open()
  await Promise.all([listing, closed])

  expect(heard).toEqual(['welcome', 'bye'])
  await expect.poll(() => runningOn(world), soon).toMatchObject({ version: '2.0.0' })
})

test('a long command calls a hand-over off, and its neighbour goes on meanwhile', async () => {
  needs('a POSIX shell')
  const held = gate()
  const world = await createWorld({
    settings,
    script: ({ task, results }) =>
      results[0] ??
      (task === 'long'
        ? calling('shell', { command: UNTIL_GO })
        : held.pass().then(() => calling('glob', { pattern: 'began' }))),
  })
  const { runtime, connect } = await boot(world)
  const root = await connect()
  const [, neighbour] = [await root.start('long'), await root.start('short')]
  await Promise.all([begun(world), held.reached])

  const paused = runtime.pause(ready, { callMs: 50, requestMs: 60_000 })
  held.open()

  expect(await paused).toBe(false)
  await root.service.wait({ agentIds: [neighbour], until: 'all' })
  world.write('go', '')
  expect(await root.hear()).toMatchObject([{ output: 'began' }, { output: 'ended' }])
})

test('a background job calls a hand-over off, and a successor that cannot start lets the work go on', async () => {
  needs('a POSIX shell')
  const [first, second] = [gate(), gate()]
  const steps = [
    () => calling('shell', { command: 'sleep 600', background: true }),
    () => first.pass().then(() => calling('shell', { job: 1, stop: true })),
    () => second.pass().then(() => 'finished'),
  ]
  const world = await createWorld({ settings, script: ({ results }) => steps[results.length]() })
  const { runtime, connect } = await boot(world)
  const root = await connect()
  await root.start('work')
  const patience = { callMs: 60_000, requestMs: 0 }
  let launches = 0
  const fails = async () => ++launches < 0

  await first.reached
  expect([await runtime.pause(fails, patience), launches]).toEqual([false, 0])
  first.open()
  await second.reached
  expect([await runtime.pause(fails, patience), launches]).toEqual([false, 1])
  second.open()

  await root.send((await root.hear())[0].agent_id, 'more')
  world.model.script = () => 'again'
  expect(await root.hear()).toMatchObject([{ stop_reason: 'completed' }])
})

test('waits, questions and approvals hold up no hand-over, and each goes on as if there had been none', async () => {
  const world = await createWorld({
    settings: { approvals: 'ask' },
    script: ({ task, results }) => {
      if (results.length > 0) return results.join('\n')
      if (task === 'asks') return calling('report', { output: 'Which?', wait: true })
      if (task === 'outer') return calling('subagent', { prompt: 'inner' })
      const request = { name: 'request_access', input: { write: outside, reason: 'For the result.' } }
      return { calls: [request, { name: 'write_file', input: { path: join(outside, 'result'), content: 'x' } }] }
    },
  })
  const outside = join(world.write(join(world.root, 'outside', 'there'), ''), '..')
  const { runtime, connect } = await boot(world)
  const before = await connect()
  const [asks] = [await before.start('asks'), await before.start('outer')]
  const requests = async ({ service }: typeof before) => (await service.approvals({})).requests
  await expect.poll(() => requests(before), soon).toHaveLength(1)

  expect(await runtime.pause(ready)).toBe(true)
  await runtime.suspend(0)
  const root = await (await boot(world)).connect()
  await root.send(asks, 'This one.')
  await root.service.decide({
    requestId: (await requests(root))[0].request_id,
    granted: true,
    callId: 'allow',
    by: 'command',
  })

  const said = JSON.stringify(await root.hear())
  expect(said).toMatch(/This one/)
  expect(said).not.toMatch(/Outcome unknown|aborted/)
  expect(readFileSync(join(outside, 'result'), 'utf8')).toBe('x')
  expect([world.logs().length, world.model.requests.length]).toEqual([3, 6])
})

test('a model request that outlasts the wait is left for the next runtime', async () => {
  const world = await createWorld({ script: never })
  const { runtime, connect } = await boot(world)
  await (await connect()).start('work')
  await expect.poll(() => world.model.requests.length, soon).toBe(1)

  expect(await runtime.pause(ready, { callMs: 0, requestMs: 0 })).toBe(true)
})

test.each(['elsewhere', 'linked'])('a newer bin that is no kept build is not run: %s', async (where) => {
  const world = await createWorld()
  const { dataDir, root } = world
  const bin = world.write(join(root, 'install/dist/server.js'), 'require("fs").writeFileSync("ran", "")')
  mkdirSync(join(dataDir, 'builds'), { recursive: true, mode: 0o700 })
  symlinkSync(join(root, 'install'), join(dataDir, 'builds/linked'))
  const warnings: unknown[] = []
  const release = { version: '1.0.0', builtAt: 0 }
  const succession = new Succession({ dataDir, release, launches: true, warn: (each) => warnings.push(each) })

  const entry = where === 'linked' ? join(dataDir, 'builds/linked/dist/server.js') : bin
  succession.hear({ ...release, version: '2.0.0', entry })

  expect(await succession.try((prepare) => prepare())).toBe(false)
  expect(warnings).toEqual([expect.stringContaining('names no copy of its build')])
  expect(existsSync(join(dataDir, 'ran'))).toBe(false)
})

test('a running check calls a hand-over off', async () => {
  needs('a POSIX shell')
  const world = await createWorld({ settings, script: () => 'finished' })
  const { runtime, connect } = await boot(world)
  const root = await connect()
  await root.service.start({ callId: 'start', prompt: 'work', check: UNTIL_GO })
  await begun(world)

  expect(await runtime.pause(ready)).toBe(false)

  world.write('go', '')
  expect(await root.hear()).toMatchObject([{ stop_reason: 'completed', check: { passed: true } }])
})
