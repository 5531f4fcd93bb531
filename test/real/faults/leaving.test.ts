import { existsSync, readFileSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { runtimeStatus } from '../../../src/daemon/control.ts'
import { Link } from '../../../src/daemon/link.ts'
import { copyOfBuild } from '../../durability/crash/copy.ts'
import { calling, never, pathsIn, runningOn, startsOn } from '../../durability/support.ts'
import { gate } from '../../support/gate.ts'
import { alive, descendantsOf } from '../../support/processes.ts'
import { createWorld, type World } from '../../support/world.ts'
import { withUmask } from './runners.ts'

const settings = { sandbox: 'full-access' } as const
const background = { run_in_background: true }
const requests = (world: World, count: number) => expect.poll(() => world.model.requests.length).toBe(count)
const runtimeLog = ({ dataDir }: World) => readFileSync(join(dataDir, 'runtime.log'), 'utf8')
const completes = (world: World, id: string) =>
  expect
    .poll(() => world.events(id).find(({ type }) => type === 'settled'))
    .toMatchObject({ notice: { stop_reason: 'completed' } })

test.each(['SIGTERM', 'SIGHUP'])(
  '%s ends the processes of the work, which goes on under the next runtime',
  async (signal) => {
    const job = calling('shell', { command: 'sleep 600', background: true })
    const world = await createWorld({ settings, script: ({ results }) => (results[0] ? never() : job) })
    const { agent_id } = await (await world.server()).call('subagent', { prompt: 'work', ...background })
    await requests(world, 2)
    const { pid } = await runningOn(world)
    const started = descendantsOf(pid).map((each) => each.pid)
    world.model.script = () => 'finished'

    process.kill(pid, signal)

    await completes(world, agent_id)
    expect([started.length > 0, alive(started)]).toEqual([true, []])
    expect(world.events(agent_id).map(({ type }) => type)).not.toContain('cut-off')
  },
)

test("another host takes an embedded runtime's work over, and that of the host which quit goes on when it is back", async () => {
  const world = await createWorld({ script: never })
  const serverWith = (key: string) => world.server({ env: { SUBAGENT_RUNTIME: 'embedded', SUBAGENT_API_KEY: key } })
  const [first, second] = await Promise.all([serverWith('dummy-first'), serverWith('dummy-second')])
  const own = await first.call('subagent', { prompt: 'own', ...background })
  const other = await second.call('subagent', { prompt: 'other', ...background })
  await requests(world, 2)
  world.model.script = () => 'finished'

  process.kill(first.pid, 'SIGINT')

  await completes(world, other.agent_id)
  expect(await runningOn(world)).toMatchObject({ pid: second.pid, agents: 1 })
  await (await serverWith('dummy-first')).call('list_agents')
  await completes(world, own.agent_id)
})

test('runtime stop also stops work that no runtime is running', async () => {
  const world = await createWorld({ script: never })
  const host = await world.server({ env: { SUBAGENT_RUNTIME: 'embedded' } })
  const { agent_id } = await host.call('subagent', { prompt: 'work', ...background })
  await requests(world, 1)
  await host.close()

  expect((await world.cli(['runtime', 'stop'])).stdout).toContain('Stopped 1 agent(s)')

  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
  expect((await (await world.server()).call('wait_agent')).notices).toMatchObject([
    { agent_id, stop_reason: 'aborted' },
  ])
  expect(world.model.requests).toHaveLength(1)
})

test('an upgrade moves a tree to the new runtime between two steps, with the keys and rights of a host that has quit', async () => {
  const [first, second] = [gate(), gate()]
  const world = await createWorld({
    settings,
    script({ task, results }) {
      if (task === 'outer') return results[0] ?? calling('subagent', { prompt: 'inner' })
      const count = calling('shell', { command: 'umask >> count' })
      return results[1] ? 'inner done' : (results[0] ? second : first).pass().then(() => count)
    },
  })
  const [gone, stays] = await Promise.all([
    world.server({ env: { SUBAGENT_API_KEY: 'dummy-of-gone' }, via: withUmask('077') }),
    world.server(),
  ])
  await stays.call('list_agents')
  const { agent_id } = await gone.call('subagent', { prompt: 'outer', ...background })
  await Promise.all([first.reached, gone.close()])
  const old = await runningOn(world)

  const newer = await world.server({ entry: copyOfBuild(join(world.root, 'newer')) })
  await newer.call('list_agents')
  first.open()
  await second.reached

  const { pid } = await runningOn(world)
  expect(pid).not.toBe(old.pid)
  second.open()
  await completes(world, agent_id)
  expect(world.model.requests.map(({ task, headers }) => `${task} ${headers.authorization}`)).toEqual(
    ['outer', 'inner', 'inner', 'inner', 'outer'].map((task) => `${task} Bearer dummy-of-gone`),
  )
  expect(world.model.requests.at(-1)?.results).toEqual([expect.stringContaining('inner done')])
  expect(readFileSync(join(world.workspace, 'count'), 'utf8')).toBe('0077\n0077\n')
  expect((await stays.call('list_agents')).isError).toBe(false)
  expect([startsOn(world), (await runningOn(world)).pid]).toEqual([2, pid])
  await expect.poll(() => alive([old.pid])).toEqual([])
  for (const file of pathsIn(world.dataDir).filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()))
    expect(readFileSync(file, 'utf8'), file).not.toContain('dummy-of-gone')
})

test.each([
  ['cannot load', 'throw new Error("broken")', 1],
  ['dies after it has loaded', 'console.log(JSON.stringify({ version: "99.0.0", builtAt: 0 }))', 2],
])('work goes on under the old release if its successor %s, which is not tried again', async (_, code, starts) => {
  const held = gate()
  const steps = [calling('report', { output: 'Which?', wait: true })]
  const world = await createWorld({ script: ({ results }) => steps[results.length] ?? held.pass().then(() => 'done') })
  const host = await world.server()
  const { agent_id } = await host.call('subagent', { prompt: 'work' })
  const launched = join(world.root, 'launched')
  const bin = `require('fs').writeFileSync(${JSON.stringify(launched)}, '');${code}`
  const entry = world.write(join(world.dataDir, 'builds/newer/dist/server.js'), bin)
  const greet = () =>
    Link.open(world.dataDir, { version: '99.0.0', builtAt: 0, entry }).then(
      (link) => link?.close(),
      () => {},
    )

  await greet()
  await expect.poll(() => runtimeLog(world)).toMatch(/could not start: .*broken|did not take over/s)
  await host.call('list_agents')
  rmSync(launched)
  await greet()

  held.open()
  await host.call('send_message', { agent_id, message: 'This one.' })
  await completes(world, agent_id)
  expect([existsSync(launched), startsOn(world)]).toEqual([false, starts])
})
