import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { runtimeStatus, stopRuntime } from '../../src/daemon/control.ts'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'
import { calling, killRuntime, never, pathsIn, runningOn, startsOn } from './support.ts'

function childrenOf(pid: number): number[] {
  needs('ps')
  // A minimal Linux has no ps.
  const pairs =
    process.platform === 'linux'
      ? readdirSync(`/proc/${pid}/task`).flatMap((task) =>
          readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8')
            .split(' ')
            .filter(Boolean)
            .map((child) => `${child} ${pid}`),
        )
      : execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).split('\n')
  const numbers = pairs.map((pair) => pair.trim().split(/\s+/).map(Number))
  return numbers.flatMap(([child = 0, parent]) => (parent === pid ? [child] : []))
}
const treeOf = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(treeOf)]

test("no runtime starts before the first call, and a child finishes after its server's process tree is killed", async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'finished') })
  const first = await world.server()
  expect(first.tools.length).toBeGreaterThan(0)
  expect(treeOf(first.pid)).toEqual([first.pid])
  expect(existsSync(world.dataDir)).toBe(false)
  const { agent_id } = await first.call('subagent', { prompt: 'work', run_in_background: true })
  await held.reached

  for (const pid of treeOf(first.pid)) process.kill(pid, 'SIGKILL')
  await first.close()
  held.open()

  const { notices } = await (await world.server()).call('wait_agent')
  expect(notices).toMatchObject([{ agent_id, stop_reason: 'completed', output: 'finished' }])
  expect(startsOn(world)).toBe(1)
})

test("eight servers that start at once on a dead owner's lock share one runtime", async () => {
  const world = await createWorld()
  const first = await world.server()
  await first.call('list_agents')
  await first.close()
  await killRuntime(world)
  const servers = await Promise.all(Array.from({ length: 8 }, () => world.server()))

  const replies = await Promise.all(servers.map((server) => server.call('subagent', { prompt: 'work' })))

  expect(replies.map(({ result }) => result.output)).toEqual(Array(8).fill('ok'))
  expect(startsOn(world)).toBe(2)
})

test('a killed runtime is replaced unseen, and a turn resumes without repeating the call in flight', async () => {
  const inner = gate()
  const world = await createWorld({
    script: ({ task, input, results }) => {
      if (task === 'inner') return inner.pass().then(() => 'inner done')
      const steps = [
        calling('edit_file', { path: 'count', old_text: '.', new_text: 'x.' }),
        calling('subagent', { prompt: 'inner' }),
        calling('wait_agent'),
      ]
      return input === 'outer' ? (steps[results.length] ?? results.join('\n')) : 'a turn too many'
    },
  })
  const count = world.write('count', '.')
  const host = await world.server()
  const pending = host.call('subagent', { prompt: 'outer' })
  await inner.reached

  await killRuntime(world)
  inner.open()

  const { result, notices } = await pending
  expect(result.stop_reason).toBe('completed')
  expect(result.output).toMatch(/^Edited count.*\n\[subagent-settled\].*inner done/s)
  expect(notices).toEqual([])
  expect(readFileSync(count, 'utf8')).toBe('x.')
  expect(world.logs()).toHaveLength(2)
  expect(world.model.requests.filter(({ task }) => task === 'outer')).toHaveLength(4)
})

test('an embedded runtime serves a second server, which takes over when the first is killed', async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'finished') })
  const env = { SUBAGENT_RUNTIME: 'embedded' }
  const [first, second] = await Promise.all([world.server({ env }), world.server({ env })])
  await first.call('list_agents')
  const { agent_id } = await second.call('subagent', { prompt: 'work', run_in_background: true })
  await held.reached
  expect(await runningOn(world)).toMatchObject({ pid: first.pid, embedded: true, agents: 1 })

  await killRuntime(world)
  // With no call from its host.
  await expect.poll(() => runtimeStatus(world.dataDir)).toMatchObject({ pid: second.pid, embedded: true })
  held.open()
  expect((await second.call('wait_agent')).notices).toMatchObject([{ agent_id, output: 'finished' }])

  world.model.script = never
  await second.call('send_message', { agent_id, message: 'more' })
  await second.close()
  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
  expect(world.events(agent_id).filter(({ type }) => type === 'settled')).toHaveLength(1)
})

test('two workspaces share a runtime and nothing else, and no key reaches a file or its environment', async () => {
  const world = await createWorld({ script: ({ model }) => model })
  const seen = join(world.root, 'environment.json')
  const dump = `import { writeFileSync } from 'node:fs'
    export default () => writeFileSync(${JSON.stringify(seen)}, JSON.stringify([process.env, process.argv]))`
  world.setSettings({ plugins: [world.write(join(world.home, 'dump.mjs'), dump)] })
  const serverIn = (name: string) => {
    mkdirSync(join(world.root, name))
    const env = { SUBAGENT_API_KEY: `dummy-key-${name}`, SUBAGENT_MODEL: `compatible/model-${name}` }
    return world.server({ cwd: join(world.root, name), env })
  }
  const [a, b] = await Promise.all([serverIn('a'), serverIn('b')])

  const ofA = await a.call('subagent', { prompt: 'a', run_in_background: true })
  const ofB = await b.call('subagent', { prompt: 'b' })

  expect(ofB).toMatchObject({ result: { output: 'model-b' }, notices: [] })
  expect((await b.call('wait_agent')).notices).toEqual([])
  expect((await b.call('list_agents')).agents).toMatchObject([{ agent_id: ofB.agent_id }])
  for (const tool of ['send_message', 'read_agent', 'interrupt_agent'])
    expect((await b.call(tool, { agent_id: ofA.agent_id, message: 'x' })).text).toMatch(/^UNAUTHORIZED/)
  expect((await a.call('wait_agent', { agent_ids: [ofA.agent_id] })).notices).toMatchObject([{ output: 'model-a' }])
  expect(
    world.model.requests.map(({ task, model, headers }) => `${task} ${model} ${headers.authorization}`).sort(),
  ).toEqual(['a model-a Bearer dummy-key-a', 'b model-b Bearer dummy-key-b'])
  expect(startsOn(world)).toBe(1)
  await stopRuntime(world.dataDir)
  expect(readFileSync(seen, 'utf8').match(/SUBAGENT_\w+/g)).toEqual(['SUBAGENT_PROCESS_RIGHTS'])
  for (const file of pathsIn(world.root).filter((path) => lstatSync(path).isFile()))
    expect(readFileSync(file, 'utf8'), file).not.toContain('dummy-key')
})

test('a very long data path with spaces and other scripts works, and all of it is private', async () => {
  needs('POSIX modes')
  const world = await createWorld({
    dataDirName: join('my data', 'données 数据 "it\'s" $HOME'.repeat(6), 'д'.repeat(100)),
  })
  const host = await world.server()
  const { agent_id } = await host.call('subagent', { prompt: 'one' })
  await stopRuntime(world.dataDir)
  world.model.script = never

  expect(await host.call('send_message', { agent_id, message: 'two' })).toMatchObject({ status: 'running' })

  const paths = [world.dataDir, ...pathsIn(world.dataDir)]
  for (const name of ['catalog.json', 'secret', '.sock', '.jsonl', 'runtime.log', agent_id])
    expect(
      paths.some((path) => path.endsWith(name)),
      name,
    ).toBe(true)
  expect(paths.filter((path) => (lstatSync(path).mode & 0o077) !== 0)).toEqual([])
})

test('a data directory that cannot be made is refused with its cause, and works once it is mended', async () => {
  const world = await createWorld({ dataDirName: 'file/data' })
  const file = world.write(join(world.root, 'file'), '')
  const host = await world.server()

  expect((await host.call('list_agents')).text).toMatch(/^UNAVAILABLE: .*ENOTDIR.*SUBAGENT_DATA_DIR/)

  rmSync(file)
  expect(await host.call('list_agents')).toMatchObject({ isError: false, agents: [] })
})

test('a runtime that cannot start says why, once', async () => {
  const world = await createWorld()
  world.write(join(world.dataDir, 'open'), 'a file where a folder belongs')

  const { text } = await (await world.server()).call('list_agents')

  expect(text).toMatch(/^UNAVAILABLE: The data directory .* cannot be used \(ENOTDIR.*on a local disk\.$/)
})

test('runtime start, status and stop run a runtime by hand, and a stop settles its agents', async () => {
  const world = await createWorld({ script: never })
  const json = async (command: string) => JSON.parse((await world.cli(['runtime', command, '--json'])).stdout)
  expect(await Promise.all([json('status'), json('stop')])).toEqual([{ running: false }, { running: false }])
  expect(existsSync(world.dataDir)).toBe(false)
  const child = spawn(process.execPath, [SERVER, 'runtime', 'start', '--json'], { env: world.env })
  onTestFinished(() => void child.kill('SIGKILL'))
  const exited = once(child, 'exit')
  const running = { running: true, pid: child.pid, version: expect.any(String) }
  expect(JSON.parse(String(await once(child.stdout, 'data')))).toEqual(running)
  const host = await world.server()
  const pending = host.call('subagent', { prompt: 'work' })
  await expect.poll(() => world.model.requests.length).toBe(1)

  expect(await json('status')).toMatchObject({ ...running, agents: 1 })
  const again = await world.cli(['runtime', 'start', '--json'])
  expect(again.code).toBe(1)
  expect(JSON.parse(again.stdout).error).toEqual({
    code: 'UNAVAILABLE',
    message: expect.stringContaining('runtime stop'),
  })
  expect(await world.cli(['runtime', 'stop'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`${child.pid}`),
  })

  expect(await exited).toEqual([0, null])
  expect((await pending).result).toMatchObject({
    stop_reason: 'aborted',
    diagnostic: expect.stringContaining('stopped'),
  })
})

test('each runtime command has help', async () => {
  const world = await createWorld()
  for (const { code, stdout } of await Promise.all(
    ['status', 'start', 'stop'].map((name) => world.cli(['runtime', name, '--help'])),
  )) {
    expect(code).toBe(0)
    expect(stdout).toContain('--json')
  }
  expect(existsSync(world.dataDir)).toBe(false)
})
