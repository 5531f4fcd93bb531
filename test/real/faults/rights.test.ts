import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { killRuntime, runningOn } from '../../durability/support.ts'
import { calling, plays } from '../../rules/stage.ts'
import { gate } from '../../support/gate.ts'
import { createWorld } from '../../support/world.ts'
import { jail, runnersOf, withUmask } from './runners.ts'

const writes = (path: string) => calling('write_file', { path, content: 'x' })
const modeOf = (path: string) => statSync(path).mode & 0o777

test.each(['jailed', 'free'])(
  "each host's children have its rights, when the %s one starts the runtime",
  async (first) => {
    const world = await createWorld({ settings: { sandbox: 'full-access' } })
    const outside = join(world.root, 'outside')
    world.model.script = ({ task, results }) => results[0] ?? writes(join(outside, task))
    for (const folder of [outside, world.dataDir]) mkdirSync(folder)
    const [jailed, free] = await Promise.all([world.server({ via: jail(world) }), world.server()])
    await (first === 'free' ? free : jailed).call('list_agents')

    const [inJail, inTheOpen] = await Promise.all([
      jailed.call('subagent', { prompt: 'jailed' }),
      free.call('subagent', { prompt: 'free' }),
    ])

    expect([inJail.result.output, inTheOpen.result.output]).toEqual([
      expect.stringMatching(/EROFS|read-only/),
      expect.stringMatching(/^Created/),
    ])
    expect(['jailed', 'free'].map((name) => existsSync(join(outside, name)))).toEqual([false, true])
  },
)

test('a first host with no network leaves the next one its model, its git, its check and its landing', async () => {
  const world = await createWorld({ script: plays({ task: [writes('new')] }) })
  const other = join(world.root, 'other')
  for (const folder of [other, world.dataDir]) mkdirSync(folder)
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=T', '-c', 'user.email=t@localhost', ...args], { cwd: other, env: world.env })
  git('init', '-qb', 'main')
  git('commit', '--allow-empty', '-m', 'first')
  await (await world.server({ via: jail(world, '--unshare-net') })).call('list_agents')
  const host = await world.server({ cwd: other })

  const { agent_id, result } = await host.call('subagent', { prompt: 'task', worktree: true, check: 'test -f new' })

  expect(result).toMatchObject({ stop_reason: 'completed', check: { passed: true }, changed_files: ['new'] })
  expect((await host.call('read_agent', { agent_id, view: 'diff' })).text).toContain('+x')
  expect((await host.call('land_agent', { agent_id })).structured).toMatchObject({ landed: true })
  expect(readFileSync(join(other, 'new'), 'utf8')).toBe('x')
})

test('each message runs with the rights of the host that sent it, also once that host has quit', async () => {
  const held = gate()
  const world = await createWorld({
    script: async ({ input, results }) => (input === 'first' && (await held.pass()), results[0] ?? writes(input)),
  })
  const [open, strict] = await Promise.all(['022', '077'].map((mask) => world.server({ via: withUmask(mask) })))
  const { agent_id } = await open.call('subagent', { prompt: 'first', run_in_background: true })
  await held.reached

  await strict.call('send_message', { agent_id, message: 'second' })
  await strict.close()
  held.open()
  await open.call('wait_agent')

  expect(['first', 'second'].map((name) => modeOf(join(world.workspace, name)))).toEqual([0o644, 0o600])
})

test('a turn goes on after its runner is killed, and after the runtime is, and no runner outlives that', async () => {
  const gates = [gate(), gate()]
  const world = await createWorld({
    script: async ({ results }) => {
      if (results.length === 0) return calling('shell', { command: 'echo ran >> count' })
      return (await gates[world.model.requests.length - 2]?.pass(), 'done')
    },
  })
  await (await world.server()).call('list_agents')
  const host = await world.server({ via: withUmask('077') })
  await host.call('subagent', { prompt: 'task', run_in_background: true })
  const { pid } = await runningOn(world)

  await gates[0].reached
  process.kill(runnersOf(world)[0], 'SIGKILL')
  await gates[1].reached
  expect(await runningOn(world)).toMatchObject({ pid })
  const [second] = runnersOf(world)
  await killRuntime(world)

  expect((await host.call('wait_agent')).notices).toMatchObject([{ stop_reason: 'completed', output: 'done' }])
  expect(readFileSync(join(world.workspace, 'count'), 'utf8')).toBe('ran\n')
  expect(runnersOf(world)).not.toContain(second)
})

test("children of two hosts that edit one file lose none of each other's edits", async () => {
  const words = (task: string) => Array.from({ length: 30 }, (_, at) => `<${task}${at}>`)
  const edit = (word: string) => ({ name: 'edit_file', input: { path: 'f', old_text: word, new_text: '' } })
  const both = gate()
  const world = await createWorld({
    script: async ({ task, results }) =>
      results.length > 0 ? 'done' : (await both.pass(), { calls: words(task).map(edit) }),
  })
  const file = world.write(join(world.workspace, 'f'), [...words('a'), ...words('b')].join(''))
  const [a, b] = await Promise.all(['022', '077'].map((mask) => world.server({ via: withUmask(mask) })))
  const done = Promise.all([a.call('subagent', { prompt: 'a' }), b.call('subagent', { prompt: 'b' })])
  await expect.poll(() => world.model.requests.length).toBe(2)

  both.open()
  await done

  expect(readFileSync(file, 'utf8')).toBe('')
})

test("a protected name stays protected when another host's command, which guarded it first, ends", async () => {
  const waits = (task: string) => `touch ${task}.runs; until [ -e ${task}.go ]; do sleep 0.02; done`
  const world = await createWorld({
    script: ({ task, results }) => results[0] ?? calling('shell', { command: `${waits(task)}; echo x > .mcp.json` }),
  })
  const at = (name: string) => join(world.workspace, name)
  const start = async (prompt: string, mask: string) => {
    const done = (await world.server({ via: withUmask(mask) })).call('subagent', { prompt })
    await expect.poll(() => existsSync(at(`${prompt}.runs`))).toBe(true)
    return () => (world.write(at(`${prompt}.go`), ''), done)
  }
  const [endFirst, endSecond] = [await start('first', '022'), await start('second', '077')]

  await endFirst()

  expect((await endSecond()).result.output).toContain('Read-only file system')
  expect(existsSync(at('.mcp.json'))).toBe(false)
})
