import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { ListRootsRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import { expect, onTestFinished, test } from 'vitest'
import { calling, killRuntime, never, startsOn } from '../../durability/support.ts'
import { connectNew, serveHttp } from '../../server/clients.ts'
import { type McpHost, SERVER } from '../../support/mcp-host.ts'
import { createRepository, writing } from '../../support/repository.ts'
import { createWorld, type World } from '../../support/world.ts'
import { codex } from '../codex.ts'

async function killEverything(world: World, host: McpHost) {
  process.kill(host.pid, 'SIGKILL')
  await host.close()
  await killRuntime(world)
}

const settled = (world: World, id: string) => world.events(id).filter(({ type }) => type === 'settled')

/** Everything is killed once the child has run a command, which appends a line to `runs`. */
async function rebooted(startHost = (world: World) => world.server()) {
  const world = await createWorld({
    settings: { sandbox: 'full-access' },
    script: ({ results }) => (results.length === 0 ? calling('shell', { command: 'echo ran >> runs' }) : never()),
  })
  const host = await startHost(world)
  const { agent_id: id } = await host.call('subagent', { prompt: 'work', run_in_background: true })
  await expect.poll(() => world.model.requests).toHaveLength(2)
  await killEverything(world, host)
  world.model.script = () => 'done'
  return { world, id }
}

function desktopHost(world: World) {
  const client = new Client({ name: 'desktop', version: '1' }, { capabilities: { roots: {} } })
  client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: pathToFileURL(world.workspace).href }] }))
  return world.server({ cwd: world.home, client })
}

test.for<[string, (world: World) => Promise<unknown>]>([
  ['on stdio', (world) => world.server()],
  ['on HTTP', serveHttp],
  ['whose workspace is a root of its host', desktopHost],
  ['with an embedded runtime', (world) => world.server({ env: { SUBAGENT_RUNTIME: 'embedded' } })],
])('a server %s finishes the work with no tool call', async ([, start]) => {
  const { world, id } = await rebooted()

  await start(world)

  await expect.poll(() => settled(world, id)).toMatchObject([{ notice: { stop_reason: 'completed', output: 'done' } }])
  expect(readFileSync(join(world.workspace, 'runs'), 'utf8')).toBe('ran\n')
})

test('a host of the new revision that has no roots finishes the work of the scratch workspace', async () => {
  const { world, id } = await rebooted((each) => each.server({ cwd: each.home }))

  await connectNew({ cwd: world.home, env: world.env })

  await expect.poll(() => settled(world, id)).toMatchObject([{ notice: { stop_reason: 'completed' } }])
})

test("commands and another workspace's host leave the work for its own host", async () => {
  const { world, id } = await rebooted()
  const elsewhere = join(world.root, 'elsewhere')
  world.write(join(elsewhere, 'file'), '')
  await (await world.server({ cwd: elsewhere })).call('wait_agent')

  expect((await world.cli(['ls'])).stdout).toContain('running (waiting for its server)')
  const env = { ...world.env, SUBAGENT_API_KEY: 'another-key' }
  const waiting = spawn(process.execPath, [SERVER, 'wait', id], { cwd: world.workspace, env })
  const exited = once(waiting, 'exit')
  onTestFinished(() => void waiting.kill())
  expect(String(await once(waiting.stderr, 'data'))).toContain('waits for a server')

  await world.server()
  expect(await exited).toEqual([0, null])
  expect(startsOn(world)).toBe(2)
})

test('a check and then a landing that are cut off go on under the next server', async () => {
  const world = await createWorld({ settings: { sandbox: 'full-access' }, script: writing })
  const git = createRepository(world)
  const gate = (name: string) => join(world.root, name)
  const check = `case $PWD in *-landing) at=landing;; *) at=check;; esac; touch ${gate('in-$at')}; until [ -e ${gate('past-$at')} ]; do sleep 0.02; done`
  const cutOffAt = async (at: string, host: McpHost) => {
    await expect.poll(() => existsSync(gate(`in-${at}`))).toBe(true)
    await killEverything(world, host)
    world.write(gate(`past-${at}`), '')
    return world.server()
  }
  const first = await world.server()
  const job = { prompt: 'write b.txt new', worktree: true, check, run_in_background: true }
  const { agent_id } = await first.call('subagent', job)

  const second = await cutOffAt('check', first)
  expect((await second.call('wait_agent')).notices).toMatchObject([{ check: { passed: true } }])
  world.write('c.txt', '')
  git('add', '.')
  git('commit', '-m', 'Meanwhile')
  second.call('land_agent', { agent_id }).catch(() => {})

  const third = await cutOffAt('landing', second)
  expect((await third.call('wait_agent')).notices).toMatchObject([{ landing: { landed: true } }])
  expect(git('show', 'main:b.txt')).toBe('new')
})

test('a turn of Codex goes on under the next server', async () => {
  const world = await createWorld({ script: never })
  const { settings, env } = codex.setUp(world)
  world.setSettings(settings)
  const host = await world.server({ env: { ...env, CODEX_THREAD_ID: 'before' } })
  await host.call('subagent', { prompt: 'work', provider: 'codex', run_in_background: true })
  await expect.poll(() => world.model.requests).toHaveLength(1)
  await killEverything(world, host)
  world.model.script = () => 'done'

  const next = await world.server({ env: { ...env, CODEX_THREAD_ID: 'after' } })

  expect((await next.call('wait_agent')).notices).toMatchObject([{ stop_reason: 'completed', output: 'done' }])
})
