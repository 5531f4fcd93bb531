import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { conversationOfProcess, Journal } from '../../src/cli/wake/journal.ts'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import { runtimeStatus, stopRuntime } from '../../src/daemon/control.ts'
import { VOCABULARY_1 } from '../../src/daemon/protocol-1.ts'
import { vocabularyOf } from '../../src/daemon/vocabulary.ts'
import { connectRuntime } from '../../src/index.ts'
import { ORIGIN_ARGUMENT } from '../../src/runtime/contract/origin-names.ts'
import { VERSION } from '../../src/runtime/util/version.ts'
import { startUi } from '../dashboard/ui.ts'
import { calling, killRuntime, laterEvent, never, runningOn } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import type { McpHost } from '../support/mcp-host.ts'
import { createRepository, writing } from '../support/repository.ts'
import { createWorld, type World } from '../support/world.ts'
import { CHECKOUT, run } from './searching.ts'

const RELEASE = { version: '0.1.0', commit: '4e10bc0' }
const isInHistory = spawnSync('git', ['cat-file', '-e', RELEASE.commit], { cwd: CHECKOUT }).status === 0

/** Its own source, dependencies and build. */
let released: string

beforeAll(async () => {
  if (!isInHistory) return
  released = realpathSync(mkdtempSync(join(tmpdir(), 'sa-released-')))
  await run('git', ['archive', '--output', join(released, 'source.tar'), RELEASE.commit], { cwd: CHECKOUT })
  await run('tar', ['-xf', 'source.tar'], { cwd: released })
  await run('npm', ['ci', '--no-audit', '--no-fund'], { cwd: released })
  await run('node', ['scripts/build.js'], { cwd: CHECKOUT })
  return () => rmSync(released, { recursive: true })
}, 600_000)

beforeEach(({ skip }) => skip(!isInHistory, `This clone lacks ${RELEASE.commit}. Run "git fetch --unshallow".`))

const releasedServer = (world: World) => world.server({ entry: join(released, 'dist/server.js') })

/** Answers with everything that the child was told, so a follow-up shows what it remembers. */
const recalling = ({ messages, input }) =>
  input === 'hang' ? never() : messages.flatMap(({ role, text }) => (role === 'user' ? [text] : [])).join('+')

async function useEveryTool({ call }: McpHost) {
  const { agent_id, result } = await call('subagent', { prompt: 'one' })
  expect(result.output).toBe('one')
  await call('send_message', { agent_id, message: 'two' })
  expect((await call('wait_agent', { agent_ids: [agent_id] })).text).toContain('one+two')
  await call('send_message', { agent_id, message: 'hang' })
  expect((await call('list_agents')).agents).toContainEqual(expect.objectContaining({ agent_id, status: 'running' }))
  await call('interrupt_agent', { agent_id })
  expect((await call('wait_agent', { agent_ids: [agent_id] })).text).toContain('aborted')
  expect((await call('read_agent', { agent_id, view: 'transcript' })).text).toMatch(/one.*two/s)
  expect((await call('send_message', { agent_id: 'sa_0', message: 'x' })).text).toMatch(/^UNKNOWN_AGENT/)
  expect((await call('report', { output: 'x' })).text).toMatch(/^UNAUTHORIZED/)
  return agent_id
}

describe('a released server, beside the runtime of this build,', () => {
  async function besideNewRuntime(world: World) {
    await (await world.server()).call('list_agents')
    onTestFinished(async () => expect(await runtimeStatus(world.dataDir)).toMatchObject({ version: VERSION }))
    return releasedServer(world)
  }

  test('serves every tool, and its commands work', async () => {
    const world = await createWorld({ script: recalling })
    const id = await useEveryTool(await besideNewRuntime(world))

    const how = { cwd: world.workspace, env: world.env }
    expect(await run(process.execPath, [join(released, 'dist/server.js'), 'ls'], how)).toContain(id)
  })

  test('shows checks and landings, within its size of result, in its tools, commands and dashboard', async () => {
    const world = await createWorld({ script: writing, settings: { limits: { resultChars: 1500 } } })
    createRepository(world)
    const host = await world.server()
    const old = await besideNewRuntime(world)
    const entry = join(released, 'dist/server.js')
    const cli = (...args: string[]) => run(process.execPath, [entry, ...args], { cwd: world.workspace, env: world.env })
    const { agent_id } = await host.call('subagent', { prompt: 'write b.txt one', worktree: true, check: 'seq 2000' })

    const followed = await old.call('send_message', { agent_id, message: 'write b.txt two', wait: true })
    await cli('send', agent_id, 'write b.txt three', '--wait')
    const { commit } = (await host.call('land_agent', { agent_id })).structured
    const waited = await old.call('wait_agent', { agent_ids: [agent_id] })

    expect(followed.text).toMatch(/ended: completed.*Its check passed\./s)
    expect(waited.text).toContain(`Landed on "main" as ${String(commit)}.`)
    for (const { structured } of [followed, waited]) expect(JSON.stringify(structured).length).toBeLessThanOrEqual(1500)
    expect((await old.call('read_agent', { agent_id, view: 'diff' })).text).toContain('+three')
    expect(await cli('show', agent_id)).toContain('Landed on')
    expect(await cli('ls')).toContain(agent_id)
    const ui = await startUi(world, [], entry)
    const { items } = await ui.call('transcript', { agentId: agent_id, offset: 0 })
    expect(JSON.stringify(items.findLast(({ kind }) => kind === 'settlement'))).toContain('Landed on')
    expect(JSON.stringify(await ui.call('diff', { agentId: agent_id }))).toContain('+three')
    expect(await cli('rm', agent_id)).toContain(`Removed ${agent_id}`)
  })

  test('goes on with a child that has an effort and an attachment, and passes on its cost', async () => {
    const prices = { input: 1000, output: 1000 }
    const world = await createWorld({ script: () => 'ok' })
    const old = await besideNewRuntime(world)
    const priced = world.write(
      join(world.root, 'priced.json'),
      JSON.stringify({ endpoints: { compatible: { prices } } }),
    )
    const host = await world.server({ env: { SUBAGENT_CONFIG: priced } })
    world.write('a.png', Buffer.from('89504e470d0a1a0a00000000', 'hex'))
    const { agent_id } = await host.call('subagent', { prompt: 'look', effort: 'low', files: ['a.png'] })

    expect((await old.call('wait_agent', { agent_ids: [agent_id] })).notices).toMatchObject([
      { usage: { cost_usd: 0.015 } },
    ])
    expect((await old.call('send_message', { agent_id, message: 'more', wait: true })).result.output).toBe('ok')
    expect((await old.call('read_agent', { agent_id, view: 'transcript' })).text).toContain('a.png')
  })

  test('waits as usual for a child that it took over, while that asks for access', async () => {
    const script = ({ results }) =>
      results.length > 0
        ? 'done'
        : { calls: [{ name: 'request_access', input: { domain: 'example.org', reason: 'docs' } }] }
    const world = await createWorld({ script, settings: { approvals: 'ask' } })
    const host = await world.server()
    const { agent_id, structured } = await host.call('subagent', { prompt: 'ask' })
    const [{ request_id }] = structured.approvals as [{ request_id: string }]
    world.setSettings({})
    const old = await besideNewRuntime(world)
    await host.close()

    expect(await old.call('wait_agent', { agent_ids: [agent_id], timeout_seconds: 0 })).toMatchObject({
      timed_out: true,
    })
    await world.cli(['deny', request_id])
    expect((await old.call('wait_agent', { agent_ids: [agent_id] })).notices).toMatchObject([{ output: 'done' }])
  })

  test('is woken by its own hook and by that of this build', async () => {
    const work = gate()
    const world = await createWorld({ script: () => work.pass().then(() => 'done') })
    const { call } = await besideNewRuntime(world)
    await call('subagent', { prompt: 'one', run_in_background: true })

    const hook = spawn(process.execPath, [join(released, 'dist/server.js'), 'wake'], { env: world.env })
    work.open()

    expect(await once(hook, 'exit')).toEqual([2, null])
    expect(await world.cli(['wake'])).toMatchObject({ code: 2 })
  })

  test('brings suspended work back by itself', async () => {
    const world = await createWorld({ script: () => (world.model.requests.length > 1 ? 'finished' : never()) })
    const [first, host] = await Promise.all([world.server(), releasedServer(world)])
    await first.call('list_agents')
    const pending = host.call('subagent', { prompt: 'work' })
    await expect.poll(() => world.model.requests.length).toBe(1)
    await first.close()

    process.kill((await runningOn(world)).pid, 'SIGTERM')

    expect((await pending).result).toMatchObject({ stop_reason: 'completed', output: 'finished' })
  })

  test('gets the cause of a refusal whose code it does not know', async () => {
    const world = await createWorld()
    const plugin = `import { Refusal } from ${JSON.stringify(join(CHECKOUT, 'dist/index.js'))}
      const prepare = () => { throw new Refusal('NOVEL', 'Why.') }
      export default (runtime) => runtime.registerProvider({
        name: 'odd', description: '', driver: { name: 'odd', open() {} }, capabilities: {}, prepare, prepareContinuable: prepare,
      })`
    world.setSettings({ plugins: [world.write(join(world.root, 'odd.mjs'), plugin)] })
    const { call } = await besideNewRuntime(world)

    const { text } = await call('subagent', { prompt: 'work', provider: 'odd' }, { timeout: 60_000 })

    expect(text).toBe('UNAVAILABLE: NOVEL: Why.')
  })
})

describe('a server of this build, beside a released runtime that is at work,', () => {
  async function busyWorld() {
    const work = gate()
    const world = await createWorld({
      script: async (request) => (request.input === 'busy' ? work.pass().then(() => 'done') : recalling(request)),
    })
    const old = await releasedServer(world)
    const { agent_id: busy } = await old.call('subagent', { prompt: 'busy', run_in_background: true })
    return { world, old, busy, work }
  }

  test('serves every tool, and replaces the runtime only when that work is done', async () => {
    const { world, old, busy, work } = await busyWorld()
    const host = await world.server()

    const agent_id = await useEveryTool(host)
    expect(await runningOn(world)).toMatchObject({ version: RELEASE.version })
    work.open()

    expect((await old.call('wait_agent', { agent_ids: [busy] })).notices).toMatchObject([{ output: 'done' }])
    await expect
      .poll(() => runtimeStatus(world.dataDir), { interval: 500 })
      .not.toMatchObject({ version: RELEASE.version })
    expect((await host.call('send_message', { agent_id, message: 'three', wait: true })).text).toMatch(
      /one\+two.*three/,
    )
    expect(await runningOn(world)).toMatchObject({ version: VERSION })
  })

  test("wakes Claude Code through this build's hook, and promises no wake to a host that it could not tell apart", async () => {
    const { world, work } = await busyWorld()
    const client = new Client({ name: 'opencode', version: '1' })
    const { call } = await world.server({ client })
    const input = { prompt: 'busy', run_in_background: true, [ORIGIN_ARGUMENT]: { session: 'a', wakes: 'a' } }
    expect((await call('subagent', input)).text).toMatch(/^(?!.*woken).*sa_/s)

    const hook = world.cli(['wake'])
    const journal = new Journal(world.dataDir, conversationOfProcess(process.pid))
    await expect.poll(() => journal.read().hasWaiter).toBe(true)
    work.open()

    expect(await hook).toMatchObject({ code: 2 })
  })

  test('lets a program continue children, and starts none whose id or result it could not keep', async () => {
    const { world } = await busyWorld()
    const program = await connectRuntime({ workspace: world.workspace, env: world.env })
    onTestFinished(program.close)

    const { id } = await program.startContinuable({ prompt: 'one' })

    expect(await program.wait([id])).toMatchObject([{ output: 'one' }])
    await expect(program.start({ prompt: 'two' })).rejects.toThrow(/older build.*callId, and its one-shots/)
    expect(world.logs()).toHaveLength(2)
  })

  test('names an argument that the runtime would drop, and starts nothing', async () => {
    const { world } = await busyWorld()
    const release = { version: VERSION, builtAt: 0 }
    const context = contextSource({ env: world.env, cwd: world.workspace })
    const client = new RuntimeClient({ release, context, launch: () => expect.unreachable() })
    onTestFinished(() => client.close())

    const started = client.service.start({ callId: '1', prompt: 'work', novel: true } as never)

    await expect(started).rejects.toThrow(/older build \(0\.1\.0\).*must wait for the new one: novel\./)
    expect(world.logs()).toHaveLength(1)
  })

  test('says that each new argument and call must wait for the new runtime', async () => {
    const { world, busy } = await busyWorld()
    const { call } = await world.server()

    expect((await call('subagent', { prompt: 'x', base: 'main', check: 'true' })).text).toMatch(/wait.*: base, check\./)
    expect((await call('land_agent', { agent_id: busy })).text).toMatch(/wait.*: the call "land"/)
    const followUp = { agent_id: busy, message: 'x', model: 'compatible/other', effort: 'low', files: ['a.png'] }
    expect((await call('send_message', followUp)).text).toMatch(/wait(?=.*model)(?=.*effort)(?=.*files)/)
    world.setSettings({ limits: { maxCostPerDay: 5 } })
    expect((await call('subagent', { prompt: 'x' })).text).toMatch(/wait.*maxCostPerDay/)
    expect(world.logs()).toHaveLength(1)
  })

  test('starts no fork of the host blank, and holds nothing else up for forkHost', async () => {
    const { world } = await busyWorld()
    world.setSettings({ forkHost: 'any', agents: { twin: { provider: 'fork' } } })
    const { call } = await world.server()

    for (const fork of [{ fork_from: 'parent' }, { provider: 'fork' }])
      expect((await call('subagent', { prompt: 'x', ...fork })).text).toMatch(/wait.*: fork_from "parent"\./)
    expect((await call('subagent', { prompt: 'x', agent: 'twin' })).text).toMatch(/^INVALID_ARGUMENT: .*fork_from/)
    expect(world.logs()).toHaveLength(1)
    expect((await call('subagent', { prompt: 'x' })).result.output).toBe('x')
  })

  test("gives the default sandbox and a project's settings, and holds back only a start that needs more", async () => {
    const { world } = await busyWorld()
    world.setSettings({ workspaces: { [world.workspace]: { sandbox: 'full-access', defaultSandbox: 'read-only' } } })
    const { call } = await world.server()

    const { agent_id } = await call('subagent', { prompt: 'x' })

    expect(world.events(agent_id)).toContainEqual(expect.objectContaining({ type: 'rights', sandbox: 'read-only' }))
    expect((await call('subagent', { prompt: 'x', sandbox: 'full-access' })).text).toMatch(/wait.*defaultSandbox/)
  })

  test('knows exactly which calls, arguments and settings that runtime takes', async () => {
    const { requests } = await import(join(released, 'src/runtime/api.ts'))
    const { context } = await import(join(released, 'src/runtime/settings.ts'))

    expect(VOCABULARY_1).toEqual(vocabularyOf({ ...requests, configure: context }))
  })
})

describe('a data directory', () => {
  const git = (world: World, ...args: string[]) =>
    run('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], {
      cwd: world.workspace,
      env: world.env,
    })

  function script(request) {
    const { input, results } = request
    if (input === 'lead') return results.length > 0 ? 'led' : calling('subagent', { prompt: 'nested' })
    if (!input.endsWith('.txt')) return recalling(request)
    return results.length > 0 ? 'written' : calling('write_file', { path: input, content: input })
  }

  async function everythingIn({ call }: McpHost) {
    const { agents } = await call('list_agents', { scope: 'descendants' })
    const read = async (agent_id, view) => (await call('read_agent', { agent_id, view })).structured?.text
    const views = agents.flatMap(({ agent_id }) => ['answer', 'transcript', 'diff'].map((view) => read(agent_id, view)))
    // The release's rows have no date.
    return { agents: agents.map((row) => ({ ...row, updated_at: undefined })), views: await Promise.all(views) }
  }

  test.for([
    ['of the release opens whole in this build', releasedServer, (world: World) => world.server(), true],
    [
      'of this build that has no worktree opens whole in the release',
      (world: World) => world.server(),
      releasedServer,
      false,
    ],
  ] as const)('%s, and its children go on', async ([, writer, reader, worktree]) => {
    const world = await createWorld({ script })
    await git(world, 'init')
    await git(world, 'commit', '--allow-empty', '-m', 'Begin')
    const first = await writer(world)
    const plain = await first.call('subagent', { prompt: 'one' })
    const fork = await first.call('subagent', { prompt: 'forked', fork_from: plain.agent_id })
    const branched = await first.call('subagent', { prompt: 'a.txt', worktree })
    await first.call('subagent', { prompt: 'lead' })
    const before = await everythingIn(first)
    await first.close()
    await stopRuntime(world.dataDir)
    const logs = new Map(world.logs().map((log) => [log, readFileSync(log, 'utf8')]))

    const second = await reader(world)
    const send = async ({ agent_id }, message) =>
      (await second.call('send_message', { agent_id, message, wait: true })).result

    expect(before.agents).toHaveLength(5)
    // This build begins a diff with the list of its files.
    const views = before.views.map((text) =>
      String(text).startsWith('diff --git') ? `added a.txt (+1 -0)\n\n${String(text)}` : text,
    )
    expect(await everythingIn(second)).toEqual({ ...before, views })
    expect((await send(plain, 'two')).output).toBe('one+two')
    expect((await send(fork, 'two')).output).toMatch(/^one\+.*forked\+two$/s)
    expect((await send(branched, 'b.txt')).branch).toBe(branched.result.branch)
    if (worktree)
      expect(await git(world, 'ls-tree', '--name-only', branched.result.branch as string)).toBe('a.txt\nb.txt')
    for (const [log, text] of logs) expect(readFileSync(log, 'utf8').slice(0, text.length)).toBe(text)
  })

  test("of this build keeps, in the release, a worktree child's log and work as those of a newer one", async () => {
    const world = await createWorld({ script: writing })
    createRepository(world)
    const host = await world.server()
    const { agent_id } = await host.call('subagent', { prompt: 'write b.txt one', worktree: true })
    await host.close()
    await stopRuntime(world.dataDir)
    const log = readFileSync(world.logOf(agent_id), 'utf8')

    const old = await releasedServer(world)
    const { text } = await old.call('send_message', { agent_id, message: 'two' })
    const how = { cwd: world.workspace, env: world.env }
    await run(process.execPath, [join(released, 'dist/server.js'), 'prune', '--older-than', '0'], how)

    expect(await runningOn(world)).toMatchObject({ version: RELEASE.version })
    expect(text).toMatch(/written by a newer release/)
    expect(readFileSync(world.logOf(agent_id), 'utf8')).toBe(log)
    await old.close()
    await stopRuntime(world.dataDir)
    expect(await (await world.server()).call('land_agent', { agent_id })).toMatchObject({ landed: true })
  })

  test('of the release has worktrees that this build diffs, starts from, lands, resolves and removes', async () => {
    const world = await createWorld({
      script: (request) =>
        writing(/conflict/i.test(request.input) ? { ...request, input: 'write a.txt both' } : request),
    })
    const inRepository = createRepository(world)
    const old = await releasedServer(world)
    const ids: string[] = []
    for (const prompt of ['write a.txt one', 'write a.txt two', 'write c.txt three', 'write d.txt four'])
      ids.push((await old.call('subagent', { prompt, worktree: true })).agent_id)
    const [first, second, third, fourth] = ids
    await old.close()
    await stopRuntime(world.dataDir)
    const { call } = await world.server()
    const land = async (agent_id: string, more: object = {}) => {
      const reply = await call('land_agent', { agent_id, ...more })
      expect(reply.isError, reply.text).toBe(false)
    }
    const diffOf = async (agent_id: string) => (await call('read_agent', { agent_id, view: 'diff' })).text

    expect(await diffOf(first)).toContain('+one')
    const built = await call('subagent', { prompt: 'write b.txt more', base: first, check: 'grep one a.txt' })
    expect(built.result, built.text).toMatchObject({ check: { passed: true } })
    await land(first)
    await land(built.agent_id, { how: 'squash' })
    await land(second, { resolve: true })
    await land(third, { how: 'discard' })
    inRepository('merge', `subagent/${fourth}`)
    expect(await diffOf(fourth)).toContain('+four')
    expect((await world.cli(['rm', fourth, '--force'])).code).toBe(0)

    expect(await diffOf(first)).toContain('+one')
    expect(inRepository('show', 'HEAD:a.txt', 'HEAD:b.txt')).toBe('both\nmore')
    expect(inRepository('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main')
    expect(inRepository('worktree', 'list').split('\n')).toHaveLength(1)
    expect(ids.filter((id) => existsSync(join(world.dataDir, 'worktrees', id)))).toEqual([])
  })

  test('of the release keeps a worktree that is locked, and one that git has forgotten unless that is forced', async () => {
    const world = await createWorld({ script: writing })
    const inRepository = createRepository(world)
    const old = await releasedServer(world)
    const { agent_id } = await old.call('subagent', { prompt: 'write b.txt one', worktree: true })
    await old.close()
    await stopRuntime(world.dataDir)
    const folder = join(world.dataDir, 'worktrees', agent_id)
    inRepository('merge', `subagent/${agent_id}`)

    inRepository('worktree', 'lock', folder)
    expect((await world.cli(['rm', agent_id, '--force'])).stderr).toMatch(/locked/)
    rmSync(join(world.workspace, '.git/worktrees'), { recursive: true })
    expect((await world.cli(['rm', agent_id])).stderr).toMatch(/unmerged work/)
    await world.cli(['rm', agent_id, '--force'])

    expect(existsSync(folder)).toBe(false)
  })

  test('of the release that a crash left gives this build its open turn, its queued message and its unread answer', async () => {
    const world = await createWorld({ script: recalling })
    const old = await releasedServer(world)
    const cut = await old.call('subagent', { prompt: 'hang', run_in_background: true })
    await old.call('send_message', { agent_id: cut.agent_id, message: 'queued' })
    const unread = await old.call('subagent', { prompt: 'unread', run_in_background: true })
    await expect.poll(() => world.events(unread.agent_id).at(-1)?.type).toBe('settled')
    await old.close()
    await killRuntime(world)
    world.model.script = (request) => (request.input === 'hang' ? 'resumed' : recalling(request))

    const { call } = await world.server()

    expect((await call('wait_agent')).notices).toMatchObject([
      { output: 'unread' },
      { agent_id: cut.agent_id, output: 'hang+queued', earlier_turns: [{ output: 'resumed' }] },
    ])
  })

  test('keeps, in the release too, a log that announces a later format before its first new event', async () => {
    const world = await createWorld()
    const { agent_id } = await (await world.server()).call('subagent', { prompt: 'one' })
    await stopRuntime(world.dataDir)
    const log = world.logOf(agent_id)
    for (const event of [{ type: 'header', format: 2 }, { type: 'novel' }]) {
      appendFileSync(log, laterEvent(readFileSync(log, 'utf8'), event))
    }

    const { text } = await (await releasedServer(world)).call('send_message', { agent_id, message: 'two' })

    expect(await runningOn(world)).toMatchObject({ version: RELEASE.version })
    expect(text).toMatch(/written by a newer release/)
  })
})

test('a plugin of the release, which imports the released library, runs and refuses in this build', async () => {
  const world = await createWorld({ settings: { plugins: [join(released, 'examples/counter.mjs')] } })
  const { call } = await world.server()
  const off = await world.server({ env: { COUNTER_OFF: '1' } })

  const { agent_id } = await call('subagent', { prompt: 'one two', provider: 'counter' })

  expect((await call('send_message', { agent_id, message: 'three', wait: true })).result.output).toMatch(/3 in all/)
  expect((await off.call('subagent', { prompt: 'x', provider: 'counter' })).text).toMatch(/^BAD_CONFIG: The counter/)
})

test('the library still exports every name that the release did', async () => {
  const names = async (folder) => Object.keys(await import(join(folder, 'dist/index.js')))

  expect(await names(CHECKOUT)).toEqual(expect.arrayContaining(await names(released)))
})
