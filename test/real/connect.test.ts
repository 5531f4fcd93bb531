// Programs that import the built library, each in a process of its own.

import { execFile } from 'node:child_process'
import { cpSync, mkdirSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { build } from 'esbuild'
import { expect, onTestFinished, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { killRuntime, runningOn } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createRepository, writing } from '../support/repository.ts'
import { createWorld, type World } from '../support/world.ts'

const PACKAGE = dirname(dirname(SERVER))
const IMPORT = "import { connectRuntime } from 'subagent-mcp';"
const CONNECT = `${IMPORT} const runtime = await connectRuntime();`
const ASK = `${CONNECT}
  console.log((await (await runtime.start({ prompt: 'ask', callId: 'ask' })).result).output)
  await runtime.close()`

function install(folder: string) {
  mkdirSync(join(folder, 'node_modules'), { recursive: true })
  symlinkSync(PACKAGE, join(folder, 'node_modules/subagent-mcp'))
}

function node({ workspace, env }: World, ...args: string[]) {
  let kill = () => {}
  const ended = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(process.execPath, args, { cwd: workspace, env }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    )
    kill = () => void child.kill('SIGKILL')
  })
  onTestFinished(kill)
  return Object.assign(ended, { kill })
}

test('a program survives its own kill and that of its runtime, and then repeats no start, follow-up, workflow or landing', async () => {
  const gates = { 'write a.txt two': gate(), step: gate() }
  const world = await createWorld({
    script: async (request) => {
      await gates[request.input]?.pass()
      return writing(request)
    },
  })
  const git = createRepository(world)
  install(world.root)
  const program = world.write(
    join(world.root, 'program.mjs'),
    `${CONNECT}
    const { id } = await runtime.startContinuable({ prompt: 'write a.txt one', worktree: true, callId: 'edit' })
    const first = await runtime.wait([id])
    const { messageId } = await runtime.followup(id, 'write a.txt two', { callId: 'again' })
    const second = await runtime.outcome(id, messageId)
    const run = await runtime.workflow({ script: 'return [await agent(args)]', args: 'step', callId: 'flow' })
    const results = [first, second, await run.result, await runtime.land(id, { how: 'squash', callId: 'land' })]
    console.log(JSON.stringify(results))
    await runtime.close()`,
  )

  const killed = node(world, program)
  await gates['write a.txt two'].reached
  killed.kill()
  await killed
  gates['write a.txt two'].open()
  const second = node(world, program)
  await gates.step.reached
  await killRuntime(world)
  gates.step.open()
  const { stdout, ...rest } = await second
  const asked = world.model.requests.length
  await world.cli(['runtime', 'stop'])

  expect(rest).toEqual({ code: 0, stderr: '' })
  expect(JSON.parse(stdout)).toMatchObject([
    [{ output: 'Wrote a.txt.' }],
    { stop_reason: 'completed' },
    { structured: ['ok'] },
    { landed: true },
  ])
  expect(await node(world, program)).toEqual({ ...rest, stdout })
  expect(world.model.requests).toHaveLength(asked)
  expect(world.logs()).toHaveLength(3)
  expect([git('rev-list', '--count', 'HEAD'), git('show', 'HEAD:a.txt')]).toEqual(['2', 'two'])
})

test("a child outlives its program, and none of that program's Node flags reach the runtime", async () => {
  const held = gate()
  const world = await createWorld({ script: () => held.pass().then(() => 'late') })
  install(world.root)
  world.write('preload.cjs', '')
  const flags = ['--require', './preload.cjs', '--input-type=module', '--eval']
  const leave = `${CONNECT} await runtime.start({ prompt: 'ask', callId: 'ask' }); await runtime.close()`

  expect(await node(world, ...flags, leave)).toEqual({ code: 0, stdout: '', stderr: '' })
  held.open()

  await expect.poll(() => runningOn(world)).toMatchObject({ agents: 0 })
  expect(await node(world, ...flags, ASK)).toMatchObject({ stdout: 'late\n' })
  expect(world.model.requests).toHaveLength(1)
})

test("a wait goes on through an upgrade of a host's runtime", async () => {
  const [first, second] = [gate(), gate()]
  const world = await createWorld({
    script: ({ results }) =>
      results.length > 0
        ? second.pass().then(() => 'upgraded')
        : first.pass().then(() => ({ calls: [{ name: 'glob', input: { pattern: '*' } }] })),
  })
  install(world.root)
  const newer = join(world.root, 'newer')
  cpSync(dirname(SERVER), join(newer, 'dist'), { recursive: true })
  for (const name of ['node_modules', 'package.json']) symlinkSync(join(PACKAGE, name), join(newer, name))
  await (await world.server()).call('list_agents', {})
  const { pid } = await runningOn(world)
  const program = node(world, world.write('ask.mjs', ASK))
  await first.reached

  await (await world.server({ entry: join(newer, 'dist/server.js') })).call('list_agents', {})
  first.open()
  await expect.poll(() => runtimeStatus(world.dataDir)).toSatisfy((now) => now.running && now.pid !== pid)
  second.open()

  expect(await program).toEqual({ code: 0, stdout: 'upgraded\n', stderr: '' })
})

test.each(['esm', 'cjs'] as const)(
  'a program bundled as %s launches the installed package, never a file of its own, and says so if there is none',
  async (format) => {
    const world = await createWorld()
    const [source, app] = [join(world.root, 'source'), join(world.root, 'app')]
    install(source)
    const outfile = join(app, format === 'esm' ? 'main.mjs' : 'main.cjs')
    const entryPoints = [
      world.write(join(source, 'main.mjs'), `${IMPORT} void (async () => { ${ASK.replace(IMPORT, '')} })()`),
    ]
    await build({ entryPoints, outfile, bundle: true, platform: 'node', format, logLevel: 'error' })
    world.write(join(app, 'server.js'), 'throw new Error("This is the server of the program.")')

    expect(await node(world, outfile)).toMatchObject({ code: 1, stderr: expect.stringMatching(/bundled.*external/) })
    install(app)
    expect(await node(world, outfile)).toEqual({ code: 0, stdout: 'ok\n', stderr: '' })
  },
)

test("a program in a child's sandbox is told that the runtime is hidden from it", async () => {
  const world = await createWorld({
    script: ({ results: [result] }) => result ?? { calls: [{ name: 'shell', input: { command: 'node ask.mjs' } }] },
  })
  install(world.workspace)
  world.write('ask.mjs', ASK)

  expect((await world.cli(['run', 'try it'])).stdout).toContain(
    "UNAUTHORIZED: This program runs in a subagent's sandbox",
  )
})
