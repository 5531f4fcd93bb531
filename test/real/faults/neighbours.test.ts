import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { runningOn, startsOn } from '../../durability/support.ts'
import { gate } from '../../support/gate.ts'
import { createWorld, type World } from '../../support/world.ts'
import { withUmask } from './runners.ts'

/** A plugin with a provider of this name, whose turn is `run`. */
function plugin(world: World, name: string, run: string) {
  const source = `export default (runtime) => {
    const driver = { name: '${name}', open: () => ({ run: (turn) => new Promise((end) => { ${run} }) }) }
    runtime.registerProvider({ name: '${name}', description: '', driver, capabilities: {}, prepare: () => ({}) })
  }`
  return world.write(join(world.home, `${name}.mjs`), source)
}

test.each([
  ['throws', "setTimeout(() => { throw new Error('oops') })", /threw an error that nothing caught \(oops\)/],
  ['exits', 'process.exit(3)', /exited with code 3/],
  ['blocks', 'for (;;);', /blocked all other work for 10 s/],
] as const)('a plugin that %s fails by name, and the child beside it finishes', async (_, run, cause) => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'done') })
  const [good, bad] = [plugin(world, 'good', "end({ stopReason: 'completed' })"), plugin(world, 'bad', run)]
  world.setSettings({ plugins: [good, bad] })
  const host = await world.server()
  await host.call('subagent', { prompt: 'bystander', run_in_background: true })
  await held.reached

  const guilty = await host.call('subagent', { prompt: 'x', provider: 'bad' })
  held.open()

  expect(guilty.result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(cause) })
  expect(guilty.result.diagnostic).toContain(`The plugin ${bad} `)
  expect((await host.call('wait_agent')).notices).toMatchObject([
    { stop_reason: 'completed', output: 'done', notes: [expect.stringContaining(bad)] },
  ])
  expect((await host.call('subagent', { prompt: 'x', provider: 'good' })).result.stop_reason).toBe('completed')
  expect((await host.call('subagent', { prompt: 'x', provider: 'bad' })).text).toMatch(cause)
  expect(startsOn(world)).toBe(1)

  plugin(world, 'bad', "end({ stopReason: 'completed' })")
  expect((await host.call('subagent', { prompt: 'x', provider: 'bad' })).result.stop_reason).toBe('completed')
})

test('a turn that kills whatever process it runs in is singled out, and its bystanders finish', async () => {
  const held = gate()
  const world = await createWorld({ settings: { sandbox: 'full-access' } })
  world.model.script = ({ task }) =>
    task === 'guilty'
      ? { calls: [{ name: 'shell', input: { command: `kill -9 $PPID # ${world.model.requests.length}` } }] }
      : held.pass().then(() => 'done')
  mkdirSync(join(world.root, 'other'))
  const [near, far] = await Promise.all([world.server(), world.server({ cwd: join(world.root, 'other') })])
  for (const host of [near, far]) await host.call('subagent', { prompt: 'bystander', run_in_background: true })
  await expect.poll(() => world.model.requests.length).toBe(2)

  const { agent_id } = await near.call('subagent', { prompt: 'guilty', run_in_background: true })
  const { notices } = await near.call('wait_agent', { agent_ids: [agent_id] })
  held.open()

  expect(notices).toMatchObject([{ stop_reason: 'aborted', diagnostic: expect.stringContaining('may be the cause') }])
  for (const host of [near, far])
    expect((await host.call('wait_agent')).notices).toMatchObject([{ stop_reason: 'completed' }])
  await runningOn(world)
  expect(startsOn(world)).toBe(3)
})

test("a plugin hears of an agent in the runner that runs it, and one host's fault leaves it to the other", async () => {
  const world = await createWorld()
  const source = `export default (runtime) => {
    const heard = []
    for (const name of ['start', 'end']) runtime.on('subagent/' + name, () => heard.push(name))
    const run = async ({ input }) => input === 'exit' ? process.exit(3) : { stopReason: 'completed', output: heard.join() }
    const driver = { name: 'ears', open: () => ({ run }) }
    runtime.registerProvider({ name: 'ears', description: '', driver, capabilities: {}, prepare: () => ({}) })
  }`
  world.setSettings({ plugins: [world.write(join(world.home, 'ears.mjs'), source)] })
  const [first, second] = await Promise.all(['022', '077'].map((mask) => world.server({ via: withUmask(mask) })))
  const ask = async (host: typeof first, prompt: string) =>
    (await host.call('subagent', { prompt, provider: 'ears' })).result

  expect((await ask(first, 'x')).output).toBe('start')
  expect((await ask(second, 'x')).output).toBe('start')
  expect((await ask(second, 'x')).output).toBe('start,end,start')
  expect((await ask(second, 'exit')).stop_reason).toBe('error')
  expect((await ask(first, 'x')).stop_reason).toBe('completed')
})

test('a start that is still in a runner when the runtime leaves is served by the next', async () => {
  const world = await createWorld()
  const reached = join(world.home, 'reached')
  const source = `import { existsSync, writeFileSync } from 'node:fs'
    export default (runtime) => {
      let goOn
      // The start goes on once the runtime is closing its runners.
      const close = () => goOn && new Promise((resolve) => { goOn({}); setTimeout(resolve, 500) })
      const driver = { name: 'slow', close, open: () => ({ run: async () => ({ stopReason: 'completed' }) }) }
      const prepare = () =>
        existsSync('${reached}') ? {} : new Promise((resolve) => { goOn = resolve; writeFileSync('${reached}', '') })
      runtime.registerProvider({ name: 'slow', description: '', driver, capabilities: {}, prepare })
    }`
  world.setSettings({ plugins: [world.write(join(world.home, 'slow.mjs'), source)] })
  const host = await world.server()
  const starting = host.call('subagent', { prompt: 'x', provider: 'slow' })
  await expect.poll(() => existsSync(reached)).toBe(true)

  process.kill((await runningOn(world)).pid, 'SIGTERM')

  expect(await starting).toMatchObject({ result: { stop_reason: 'completed' } })
})
