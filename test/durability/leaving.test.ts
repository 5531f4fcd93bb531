import { existsSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { composeRuntime, startRuntime } from '../../src/compose.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { RuntimeClosing } from '../../src/runtime/contract/errors.ts'
import { RunnerLost } from '../../src/runtime/contract/runner.ts'
import { Slots } from '../../src/runtime/engine/slots.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { createRepository } from '../support/repository.ts'
import { WINDOWS } from '../support/system.ts'
import { createWorld, type World } from '../support/world.ts'
import { boot, calling, never, rootOf, startsOn } from './support.ts'

const release = { version: '1.0.0', builtAt: 0 }
const typesIn = (world: World, id: string) => world.events(id).map(({ type }) => type)

async function daemonOn({ dataDir }: World) {
  const daemon = await startRuntime({ dataDir, release, kind: 'shared' })
  onTestFinished(() => daemon?.stop())
  return daemon
}

function serverOf(world: World) {
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const client = new RuntimeClient({ release, context, launch: () => daemonOn(world).then(() => release) })
  onTestFinished(() => client.close())
  return rootOf(client.service)
}

/** A runtime looks at its lock only when the result is called. */
function holdTicks() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  onTestFinished(() => void vi.useRealTimers())
  return () => vi.advanceTimersToNextTimer()
}

test('a suspension logs no end and no cut-off, however often it comes, and nothing is written after it', async () => {
  const world = await createWorld({ script: never })
  let { runtime, connect } = await boot(world)
  const id = await (await connect()).start('work')

  for (let count = 1; count <= 4; count++) {
    const root = await connect()
    await expect.poll(() => world.model.requests.length, { interval: 2 }).toBe(count)
    const log = readFileSync(world.logOf(id), 'utf8')
    const waiting = expect(root.hear()).rejects.toThrow(RuntimeClosing)
    await runtime.suspend()
    await Promise.all([waiting, world.model.requests.at(-1)?.closed])
    await expect(root.send(id, 'late')).rejects.toThrow(RuntimeClosing)
    await expect(root.service.interrupt({ agentId: id })).rejects.toThrow(RuntimeClosing)
    expect(readFileSync(world.logOf(id), 'utf8')).toBe(log)
    ;({ runtime, connect } = await boot(world))
  }

  world.model.script = () => 'finished'
  expect(await (await connect()).hear()).toMatchObject([{ stop_reason: 'completed', output: 'finished' }])
  expect(typesIn(world, id)).not.toContain('cut-off')
})

test('a suspension lets a running command end, and begins no further step', async () => {
  needs('a POSIX shell')
  const command = 'touch began; until [ -e go ]; do sleep 0.01; done; echo ended'
  const world = await createWorld({
    settings: { sandbox: 'full-access' },
    script: ({ results }) => results[0] ?? calling('shell', { command }),
  })
  const { runtime, connect } = await boot(world)
  await (await connect()).start('work')
  await expect.poll(() => existsSync(join(world.workspace, 'began')), { interval: 2 }).toBe(true)

  const suspended = runtime.suspend(60_000)
  world.write('go', '')
  await suspended

  expect(world.model.requests).toHaveLength(1)
  expect(await (await (await boot(world)).connect()).hear()).toMatchObject([{ output: 'ended' }])
})

test.each(['check', 'landing'])('a %s whose command dies with the shutdown runs again', async (kind) => {
  needs('a POSIX shell')
  const world = await createWorld({ settings: { sandbox: 'full-access' } })
  const git = createRepository(world)
  const file = (name: string) => join(world.root, name)
  const holds = (name: string) => `touch ${file(name)}; until [ -e ${file(`${name}-ends`)} ]; do sleep 0.01; done`
  const calls: Record<string, ReturnType<typeof calling>> = {
    work: calling('write_file', { path: 'new', content: 'x' }),
    neighbour: calling('shell', { command: holds('neighbour') }),
  }
  world.model.script = ({ task, results }) => (results.length > 0 ? 'finished' : calls[task])
  const check = `[ ! -e ${file('armed')} -o -e ${file('check')} ] || { ${holds('check')}; kill $$; }`
  const { runtime, connect } = await boot(world)
  const root = await connect()
  if (kind === 'check') world.write(file('armed'), '')
  const { agentId } = await root.service.start({ callId: 'start', prompt: 'work', worktree: true, check })
  if (kind === 'landing') {
    await root.hear()
    world.write(file('armed'), '')
    git('commit', '--allow-empty', '-m', 'Meanwhile')
    await root.service.land({ callId: 'land', agentId })
  }
  await root.start('neighbour')
  await expect.poll(() => existsSync(file('check')) && existsSync(file('neighbour')), { interval: 2 }).toBe(true)
  const heldBack = vi.spyOn(Slots.prototype, 'unpaused')
  onTestFinished(() => heldBack.mockRestore())

  // The neighbour's command keeps the logs open meanwhile.
  const suspended = runtime.suspend(60_000)
  world.write(file('check-ends'), '')
  await expect.poll(() => heldBack.mock.calls, { interval: 2 }).not.toEqual([])
  world.write(file('neighbour-ends'), '')
  await suspended

  const notices = await (await (await boot(world)).connect()).hear()
  expect(notices.find(({ agent_id }) => agent_id === agentId)).toMatchObject(
    kind === 'check' ? { check: { passed: true } } : { landing: { landed: true } },
  )
  expect(world.model.requests.filter(({ task }) => task === 'work')).toHaveLength(2)
})

test('the first command after a restart says that $TMPDIR was emptied', async () => {
  needs('a POSIX shell')
  const commands = ['touch $TMPDIR/kept', 'echo second', 'echo third']
  const step = ({ results }: { results: string[] }) =>
    results.length < 3 ? calling('shell', { command: commands[results.length] }) : 'finished'
  const world = await createWorld({
    settings: { sandbox: 'full-access' },
    script: (request) => (world.model.requests.length === 2 ? never() : step(request)),
  })
  const { runtime, connect } = await boot(world)
  await (await connect()).start('work')
  await expect.poll(() => world.model.requests.length, { interval: 2 }).toBe(2)

  await runtime.suspend()
  await (await (await boot(world)).connect()).hear()

  expect(world.model.requests.at(-1)?.results).toEqual([
    '[No output.]',
    expect.stringMatching(/^second\n.*\$TMPDIR was emptied/),
    'third',
  ])
})

test('a runtime whose work only waits for a server leaves when idle, and that work goes on later', async () => {
  const world = await createWorld({ script: () => (world.model.requests.length > 1 ? 'finished' : never()) })
  const { runtime, connect } = await boot(world)
  await (await connect()).start('work')
  await expect.poll(() => world.model.requests.length, { interval: 2 }).toBe(1)
  await runtime.suspend()
  const tick = holdTicks()
  const idle = await startRuntime({ dataDir: world.dataDir, release, kind: 'shared', idleMs: 0 })

  tick()
  await idle?.stopped

  expect(readFileSync(join(world.dataDir, 'runtime.log'), 'utf8')).toContain('suspended: idle')
  expect(await (await (await boot(world)).connect()).hear()).toMatchObject([{ stop_reason: 'completed' }])
})

test('a connected server brings suspended work back with no call from its host', async () => {
  const world = await createWorld({ script: () => (world.model.requests.length > 1 ? 'finished' : never()) })
  const daemon = await daemonOn(world)
  const id = await serverOf(world).start('work')
  await expect.poll(() => world.model.requests.length, { interval: 2 }).toBe(1)

  await daemon?.suspend('SIGTERM')

  await expect
    .poll(() => world.events(id).at(-1), { interval: 2 })
    .toMatchObject({ notice: { stop_reason: 'completed' } })
})

test('a server whose plugin loses its runner to a leaving runtime is told to call the next one', async () => {
  const world = await createWorld()
  const starting = gate()
  const start = () => starting.pass().then(() => Promise.reject(new RunnerLost()))
  const launcher = { ownRights: 'own', rightsOf: () => 'own', canStart: () => true, start, onOffer() {} }
  const runtime = await composeRuntime(world.dataDir, () => {}, { launcher })
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const connected = await runtime.connect(await context())
  world.setSettings({ plugins: [world.write(join(world.home, 'plugin.mjs'), 'export default () => {}')] })
  const withPlugin = await context()
  const calls = Promise.allSettled([runtime.connect(withPlugin), connected.configure(withPlugin)])
  await starting.reached

  const suspended = runtime.suspend(0)
  starting.open()

  expect(await calls).toEqual(Array(2).fill({ status: 'rejected', reason: expect.any(RuntimeClosing) }))
  await suspended
})

const LOCK = WINDOWS ? 'run/1.pipe' : 'run/1.sock'

test.each(['run', LOCK, 'run/secret'])('the runtime and its work stay when %s is deleted', async (path) => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'finished') })
  const tick = holdTicks()
  const root = serverOf(world)
  await root.start('work')
  await held.reached

  rmSync(join(world.dataDir, path), { recursive: true })
  held.open()
  expect(await root.hear()).toMatchObject([{ output: 'finished' }])
  tick()

  await expect.poll(() => runtimeStatus(world.dataDir), { interval: 2 }).toMatchObject({ running: true })
  expect(await serverOf(world).list()).toHaveLength(1)
  expect([startsOn(world), world.model.requests.length]).toEqual([1, 1])
})

test('a runtime writes nothing once another has its deleted lock, even before it has looked', async () => {
  // On Windows the first still holds a pipe that cannot be deleted, so no other gets the lock.
  needs('Unix sockets')
  const held = gate()
  const write = calling('write_file', { path: 'stale', content: '' })
  const world = await createWorld({
    script: () => (world.model.requests.length > 1 ? 'finished' : held.pass().then(() => write)),
  })
  const tick = holdTicks()
  const old = await daemonOn(world)
  const root = serverOf(world)
  const id = await root.start('work')
  await held.reached
  rmSync(join(world.dataDir, 'run'), { recursive: true })
  await daemonOn(world)
  const log = readFileSync(world.logOf(id), 'utf8')

  held.open()
  await world.model.requests[0]?.closed
  await expect(old?.runtime.rootService({} as never).survey({})).rejects.toThrow(RuntimeClosing)
  expect(readFileSync(world.logOf(id), 'utf8')).toBe(log)
  tick()

  expect(await root.hear()).toMatchObject([{ output: 'finished' }])
  expect(existsSync(join(world.workspace, 'stale'))).toBe(false)
  expect(typesIn(world, id).filter((type) => type === 'settled')).toHaveLength(1)
})
