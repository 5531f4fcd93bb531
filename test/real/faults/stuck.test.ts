import { chmodSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { launchRole } from '../../../src/daemon/launch.ts'
import { runningOn } from '../../durability/support.ts'
import { gate } from '../../support/gate.ts'
import { alive } from '../../support/processes.ts'
import { createWorld, type World } from '../../support/world.ts'
import { hiddenNode } from '../hidden-node.ts'

test('a paused runtime is named to every caller, and goes on with nothing lost or doubled', async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'done') })
  const [host, fresh] = await Promise.all([world.server(), world.server()])
  const { agent_id } = await host.call('subagent', { prompt: 'one', run_in_background: true })
  const { pid } = await runningOn(world)
  let isPaused = process.kill(pid, 'SIGSTOP')
  onTestFinished(() => {
    if (isPaused) process.kill(pid, 'SIGCONT')
  })

  const calls = [
    host.call('wait_agent', { timeout_seconds: 1 }),
    host.call('subagent', { prompt: 'two' }),
    fresh.call('subagent', { prompt: 'three' }),
  ].map(async (call) => (await call).text)
  const commands = [['runtime', 'status'], ['runtime', 'stop'], ['ls'], ['run', '-t', '1', '--no-stdin', 'four']].map(
    async (args) => (await world.cli(args)).stderr,
  )

  for (const said of await Promise.all([...calls, ...commands]))
    expect(said).toMatch(new RegExp(`UNAVAILABLE: .*process ${pid}.* is paused.*kill -CONT ${pid}`))
  isPaused = !process.kill(pid, 'SIGCONT')
  held.open()
  expect((await host.call('wait_agent')).notices).toMatchObject([{ agent_id, output: 'done' }])
  expect((await fresh.call('list_agents')).agents).toHaveLength(1)
  expect((await runningOn(world)).pid).toBe(pid)
})

/** A server whose `execPath` is `name`, with that script in it. */
async function serverIn(world: World, name: string, script: string | undefined, hasNode: boolean) {
  const [app, bin] = [join(world.root, name), join(world.root, 'bin')]
  if (script !== undefined) chmodSync(world.write(app, `#!/bin/sh\n${script}\n`), 0o755)
  mkdirSync(bin)
  if (hasNode) symlinkSync(process.execPath, join(bin, 'node'))
  const own = { execPath: app, execArgv: name === 'node' ? [] : ['--flag-of-the-app'] }
  const preload = world.write(join(world.root, 'preload.cjs'), `Object.assign(process, ${JSON.stringify(own)})`)
  const via = hasNode ? [] : hiddenNode(world).via
  return world.server({ via, env: { NODE_OPTIONS: `--require ${preload}`, PATH: bin } })
}

test.for([
  ['is gone', 'node', undefined],
  ['is an application', 'app', 'exec /bin/sleep 600'],
] as const)(
  'a server whose program %s runs its agents on the installed Node, and says so',
  async ([, name, script]) => {
    const world = await createWorld({ script: () => 'done' })
    const host = await serverIn(world, name, script, true)

    const { result, structured } = await host.call('subagent', { prompt: 'work' })

    expect([result.output, structured.notes]).toEqual(['done', [expect.stringContaining('the installed Node')]])
    expect(await runningOn(world)).toMatchObject({ embedded: false })
  },
)

test.for([
  ['exits at once', ''],
  ['stays open', 'wait'],
])('with no Node and an application that %s, the runtime is embedded and nothing is left', async ([, end]) => {
  const world = await createWorld({ script: () => 'done' })
  const pidFile = join(world.root, 'pid')
  const host = await serverIn(world, 'app', `/bin/sleep 600 >&- 2>&- & echo $! > ${pidFile}; ${end}`, false)

  const { result, structured } = await host.call('subagent', { prompt: 'work' })

  expect([result.output, structured.notes]).toEqual(['done', [expect.stringContaining('inside this process')]])
  expect(await runningOn(world)).toMatchObject({ embedded: true, pid: host.pid })
  await expect.poll(() => alive([Number(readFileSync(pidFile, 'utf8'))])).toEqual([])
})

test('a launched process that never gets ready is ended', async () => {
  const world = await createWorld()
  const entry = world.write('never.cjs', 'setInterval(() => {}, 1000)')

  const { failure = '' } = await launchRole({ entry, args: [], cwd: world.root, readyMs: 1 })

  expect(failure).toMatch(/^Process \d+ was not ready/)
  await expect.poll(() => alive([Number(/\d+/.exec(failure))])).toEqual([])
})
