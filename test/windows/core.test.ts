// The built product on Windows Node. Starting it is most of the cost, so each test shows several things.

import { readdirSync, readFileSync, rmSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { connectRuntime } from '../../src/index.ts'
import { startUi } from '../dashboard/ui.ts'
import { copyOfBuild } from '../durability/crash/copy.ts'
import { calling, killRuntime, runningOn, startsOn } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { createWorld } from '../support/world.ts'

/** A busy machine may take longer than a call waits by default. */
const settings = { limits: { waitSeconds: 600 } }

test('a host, the command line, the dashboard and a program share one runtime and its children', async () => {
  const world = await createWorld({ settings, script: ({ input }) => `re: ${input}` })
  const host = await world.server()
  const { agent_id, result } = await host.call('subagent', { prompt: 'één' })
  expect(result).toMatchObject({ stop_reason: 'completed', output: 're: één' })

  expect((await host.call('send_message', { agent_id, message: 'two', wait: true })).result.output).toBe('re: two')
  expect(world.model.requests[1].messages.map((each) => each.text)).toContain('re: één')

  const script = "return (await parallel(['a', 'b'].map((name) => () => agent(name)))).join(' & ')"
  expect((await host.call('workflow', { script })).text).toContain('re: a & re: b')

  // A terminal may spell the folder in other letters than the host does.
  const cwd = world.workspace.toLowerCase()
  expect(await world.cli(['run', 'three'], { cwd })).toMatchObject({ code: 0, stdout: 're: three\n' })
  expect((await world.cli(['ls', '--json'], { cwd })).stdout).toContain(agent_id)

  const ui = await startUi(world)
  expect(await (await fetch(ui.origin)).text()).toContain('main.js')
  expect(JSON.stringify(await ui.call('transcript', { agentId: agent_id, offset: 0 }))).toContain('re: two')

  const program = await connectRuntime({ workspace: world.workspace, env: world.env })
  onTestFinished(program.close)
  expect(await (await program.start({ prompt: 'four' })).result).toMatchObject({ output: 're: four' })
  expect(startsOn(world)).toBe(1)
})

test('a child outlives its server, and resumes after its runtime is killed without repeating a call', async () => {
  const [first, second] = [gate(), gate()]
  const edit = calling('edit_file', { path: 'count', old_text: '.', new_text: 'x.' })
  const world = await createWorld({
    settings,
    script: ({ results }) => (results.length ? second.pass().then(() => 'done') : first.pass().then(() => edit)),
  })
  const count = world.write('count', '.')
  const gone = await world.server()
  const { agent_id } = await gone.call('subagent', { prompt: 'work', run_in_background: true })
  await first.reached
  process.kill(gone.pid)
  await gone.close()
  first.open()
  await second.reached
  expect(startsOn(world)).toBe(1)

  await killRuntime(world)
  second.open()

  const { notices } = await (await world.server()).call('wait_agent')
  expect(notices).toMatchObject([{ agent_id, stop_reason: 'completed', output: 'done' }])
  expect(readFileSync(count, 'utf8')).toBe('x.')
  expect(startsOn(world)).toBe(2)
})

test("a child works in a runner, with the user's plugin", async () => {
  const world = await createWorld({ settings })
  const plugin = `export default (runtime) => {
    runtime.registerContinuableSetup(() => ({ instructions: 'Run by ' + process.argv.join(' ') }))
  }`
  world.setSettings({ ...settings, plugins: [world.write(join(world.home, 'plug in.mjs'), plugin)] })
  const host = await world.server()

  expect((await host.call('subagent', { prompt: 'work' })).result.output).toBe('ok')

  expect(JSON.stringify(world.model.requests[0].body)).toMatch(/Run by .*--runner/)
})

test('an installation can be removed while its runtime works, and a later build takes over', async () => {
  const held = gate()
  const world = await createWorld({ settings, script: () => held.pass().then(() => 'finished') })
  const entry = copyOfBuild(join(world.root, 'earlier'))
  utimesSync(entry, 1, 1)
  const earlier = await world.server({ entry })
  const { agent_id } = await earlier.call('subagent', { prompt: 'work', run_in_background: true })
  await held.reached
  const { pid } = await runningOn(world)
  await earlier.close()

  rmSync(join(world.root, 'earlier/dist'), { recursive: true })
  expect(readdirSync(join(world.dataDir, 'builds'))).toHaveLength(1)
  held.open()
  await expect.poll(() => world.events(agent_id).at(-1)).toMatchObject({ notice: { output: 'finished' } })

  const later = await world.server()
  expect((await later.call('send_message', { agent_id, message: 'more', wait: true })).result.output).toBe('finished')
  expect(await runtimeStatus(world.dataDir)).toMatchObject({
    running: true,
    pid: expect.toSatisfy((now) => now !== pid),
  })
})
