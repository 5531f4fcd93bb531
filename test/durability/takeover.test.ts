import { spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { externalKinds } from '../../src/providers/external.ts'
import type { Descriptor } from '../../src/runtime/contract/events.ts'
import { fingerprintOf } from '../../src/runtime/contract/fingerprint.ts'
import type { Context } from '../../src/runtime/contract/settings.ts'
import { hasUnfinishedWork } from '../../src/runtime/store/unfinished.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { hasEnded, newServerId } from '../../src/runtime/util/server-id.ts'
import type { Script } from '../support/scripted-model.ts'
import { HOME, PATH } from '../support/system.ts'
import { createWorld, type World } from '../support/world.ts'
import { boot, calling, imageOf, logIn, never, rootOf } from './support.ts'

type Given = Partial<Context> & { key?: string }

const DEAD_PID = spawnSync(process.execPath, ['--version']).pid
const OTHER_KEY = { key: 'another-key' }

/** A runtime whose servers are hosts' own, and by default in a process that has ended when the next runtime looks. */
async function hosts(world: World, options?: Parameters<typeof boot>[1]) {
  const { runtime } = await boot(world, options)
  async function connect({ key, env, ...given }: Given = {}) {
    const all = { ...world.env, ...(key && { SUBAGENT_API_KEY: key }), ...env }
    const context = await contextSource({ env: all, cwd: world.workspace, role: 'server' })()
    const connection = await runtime.connect({ ...context, server: newServerId(DEAD_PID), ...given })
    return { ...rootOf(connection.service), close: () => connection.close() }
  }
  return { runtime, connect }
}

const keysUsed = ({ model }: World) =>
  model.requests.map(({ headers }) => headers.authorization?.replace('Bearer ', ''))

/** What a crash leaves once the model has had this many requests. From then on it answers "re: INPUT". */
async function crashAt(world: World, requests: number, dataDir = world.dataDir) {
  await expect.poll(() => world.model.requests.length).toBe(requests)
  world.model.requests.length = 0
  world.model.script = ({ input }) => `re: ${input}`
  return imageOf(world, dataDir)
}

/** A crash in a child's first turn, with a second message waiting. */
async function crashed(sender?: Given) {
  const world = await createWorld({ script: never })
  const root = await (await hosts(world)).connect(sender)
  const id = await root.start('one')
  await root.send(id, 'two')
  return { world, id, dataDir: await crashAt(world, 1) }
}

function laterBy(minutes: number) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + minutes * 60_000, shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
}

const BOTH_DONE = { stop_reason: 'completed', output: 're: two', earlier_turns: [{ output: 're: one' }] }

test('a new server with the same keys resumes a whole tree on connecting, with no grace and no call repeated', async () => {
  const script: Script = ({ task, input, results }) => {
    if (task === 'parent')
      return input === task && results.length === 0 ? calling('subagent', { prompt: 'child' }) : 'heard'
    return results.length === 0 ? calling('write_file', { path: 'a', content: 'first' }) : never()
  }
  const world = await createWorld({ script })
  const id = await (await (await hosts(world)).connect()).start('parent')
  const dataDir = await crashAt(world, 3)
  const file = world.write('a', 'edited since')
  world.model.script = (request) =>
    request.task === 'child' && request.results.length > 0 ? 'written' : script(request)
  const { runtime, connect } = await hosts(world, { dataDir, graceMs: 3_600_000 })

  const next = await connect({ env: { CLAUDE_CODE_SESSION_ID: 'new', UNUSED_API_KEY: 'new' } })

  await expect.poll(() => runtime.liveAgents).toBe(0)
  expect(await next.hear()).toMatchObject([{ agent_id: id, stop_reason: 'completed' }])
  expect(await next.list()).toMatchObject([{ stop_reason: 'completed' }, { stop_reason: 'completed' }])
  expect(readFileSync(file, 'utf8')).toBe('edited since')
  expect(readFileSync(logIn(dataDir, id), 'utf8')).not.toContain(world.env.SUBAGENT_API_KEY)
})

test('a server that is alive keeps its children and their notices from one that connects sooner', async () => {
  const own = { server: newServerId() }
  const { world, dataDir } = await crashed(own)
  const { connect } = await hosts(world, { dataDir })
  const other = await connect()
  const heardByOther = other.hear()
  expect(await other.list()).toMatchObject([{ waiting_for: 'server' }])

  expect(await (await connect(own)).hear()).toMatchObject([BOTH_DONE])
  expect(await heardByOther).toEqual([])
})

test('work waits for its host past the grace, and neither a command nor a host with other keys ends it', async () => {
  const { world, id, dataDir } = await crashed()
  const { runtime, connect } = await hosts(world, { dataDir, graceMs: 0 })
  await connect(OTHER_KEY)
  // As `ls` does, which brings the keys of its terminal and none of the user's settings.
  await connect({ role: undefined })
  const command = await connect({ ...OTHER_KEY, role: 'command' })

  const waited = await command.service.wait({ agentIds: [id], until: 'all', deadline: Date.now() + 20 })

  expect(waited.timedOut).toBe(true)
  expect(await command.list()).toMatchObject([{ status: 'running', waiting_for: 'server' }])
  expect([runtime.liveAgents, runtime.workingAgents, world.model.requests.length]).toEqual([1, 0, 0])
  expect(await (await connect({ role: 'command' })).hear()).toMatchObject([BOTH_DONE])
})

test.for<[string, Given]>([
  ['another key', OTHER_KEY],
  ['another key', { env: { SUBAGENT_BASE_URL: 'http://127.0.0.1:9/v1' } }],
  ['another confinement', { processRights: { exact: 'other', lasting: 'other' } }],
  ['another confinement', { depth: 1 }],
  ['older release', { processRights: undefined, role: undefined }],
])('a server that cannot resume work and waits for it is told why: %s', async ([cause, given]) => {
  const { world, id, dataDir } = await crashed()
  const other = await (await hosts(world, { dataDir, graceMs: 0 })).connect(given)

  expect(await other.hear()).toMatchObject([
    { agent_id: id, stop_reason: 'aborted', parked: 1, diagnostic: expect.stringContaining(cause) },
  ])
  expect(world.model.requests).toEqual([])
})

test('another server widens neither the sandbox nor what the settings open, and an edit of the same file holds', async () => {
  const world = await createWorld()
  const { connect } = await hosts(world)
  const first = await connect()
  const id = await first.start('one')
  await first.hear()
  world.model.script = never
  const narrow = { SUBAGENT_SANDBOX: 'read-only' }
  await (await connect({ env: narrow })).send(id, 'two')
  const image = await crashAt(world, 2)
  const outcomeWith = async (env: Record<string, string>) =>
    (await (await (await hosts(world, { dataDir: imageOf(world, image), graceMs: 0 })).connect({ env })).hear()).at(-1)
  const opened = { allowedDomains: ['example.org'] }
  const otherFile = world.write(`${world.home}/other.json`, JSON.stringify(opened))

  expect(await outcomeWith({})).toMatchObject({ diagnostic: expect.stringContaining('wider sandbox') })
  expect(await outcomeWith({ ...narrow, SUBAGENT_CONFIG: otherFile })).toMatchObject({
    diagnostic: expect.stringContaining('other settings'),
  })
  world.setSettings(opened)
  expect(await outcomeWith(narrow)).toMatchObject({ output: 're: two' })
})

test("each sender's messages go on with a server that has that sender's key", async () => {
  const world = await createWorld({ script: never })
  const before = await hosts(world)
  const id = await (await before.connect({ key: 'key-of-host' })).start('one')
  await (await before.connect({ key: 'key-of-page' })).send(id, 'two')
  const { connect } = await hosts(world, { dataDir: await crashAt(world, 1), graceMs: 0 })

  const host = await connect({ key: 'key-of-host' })
  await expect
    .poll(async () => [keysUsed(world), await host.list()])
    .toMatchObject([['key-of-host'], [{ waiting_for: 'server' }]])
  await connect({ key: 'key-of-page' })

  expect(await host.hear()).toMatchObject([BOTH_DONE])
  expect(keysUsed(world)).toEqual(['key-of-host', 'key-of-page'])
})

test("a message moves waiting work to its sender's keys, also for after the next crash", async () => {
  const { world, id, dataDir } = await crashed()
  world.model.script = never
  await (await (await hosts(world, { dataDir })).connect(OTHER_KEY)).send(id, 'three')
  const again = await hosts(world, { dataDir: await crashAt(world, 1, dataDir), graceMs: 0 })

  await again.connect()

  expect(await (await again.connect(OTHER_KEY)).hear()).toMatchObject([{ output: 're: three' }])
  expect(keysUsed(world)).toEqual([OTHER_KEY.key, OTHER_KEY.key, OTHER_KEY.key])
})

/** A parent that ends its turn while its child works, and never answers the child's notice. */
const delegating: Script = ({ task, input, results }) => {
  if (task === 'child' || input !== task) return never()
  return results.length === 0 ? calling('subagent', { prompt: 'child', run_in_background: true }) : 'started'
}

test('work that was taken over keeps to its keys after the next crash, also in a turn that a notice began', async () => {
  const world = await createWorld({ script: never })
  await (await (await hosts(world)).connect()).start('parent')
  const dataDir = await crashAt(world, 1)
  const childMayEnd = deferred()
  world.model.script = (request) =>
    request.task === 'child' ? childMayEnd.promise.then(() => 'done') : delegating(request)
  const second = await (await hosts(world, { dataDir })).connect()
  await expect.poll(second.list).toMatchObject([{ status: 'idle' }, {}])
  childMayEnd.resolve()
  const third = await hosts(world, { dataDir: await crashAt(world, 4, dataDir), graceMs: 0 })

  expect(await (await third.connect(OTHER_KEY)).hear()).toMatchObject([
    { stop_reason: 'aborted', diagnostic: expect.stringContaining('another key') },
  ])
  expect(world.model.requests).toEqual([])
})

test("a message moves a grandchild to its sender's keys too, and after the next crash to no others", async () => {
  const world = await createWorld({ script: delegating })
  const first = await (await hosts(world)).connect()
  const id = await first.start('parent')
  await expect.poll(first.list).toMatchObject([{ status: 'idle' }, {}])
  const dataDir = await crashAt(world, 3)
  world.model.script = never
  await (await (await hosts(world, { dataDir })).connect(OTHER_KEY)).send(id, 'two')
  const third = await hosts(world, { dataDir: await crashAt(world, 2, dataDir), graceMs: 0 })

  await third.connect({ key: 'key-of-stranger' })
  await (await third.connect(OTHER_KEY)).hear()

  expect(new Set(keysUsed(world))).toEqual(new Set([OTHER_KEY.key]))
})

test('a log alone does not let anyone try out a key against its fingerprint', async () => {
  const { id, dataDir } = await crashed()
  const salt = readFileSync(join(dataDir, 'salt'), 'utf8')

  expect(salt).toHaveLength(64)
  expect(readFileSync(logIn(dataDir, id), 'utf8')).not.toContain(salt)
})

test('a fingerprint is the one that earlier builds logged, so that work goes on after an upgrade', () => {
  const settings = { sandbox: 'read-only', allowedRoots: [], writableRoots: [], allowedDomains: [], mcpServers: {} }
  const context = { processRights: { lasting: 'rights' }, depth: 0, settingsFile: '/file', settings }

  expect(
    fingerprintOf(context as unknown as Context, 'salt', { model: 'm', credentials: ['key'] }),
  ).toMatchInlineSnapshot(`
    {
      "confinement": "aumps3nrs0",
      "credentials": "6sm0vluy5k",
      "depth": 0,
      "model": "m",
      "opened": "jbpg5av06z",
      "sandbox": "read-only",
      "settingsFile": "emfp0k4lbf",
    }
  `)
})

test('work that is over an hour old is restarted by its own server only, however recent the last restart', async () => {
  const own = { server: newServerId() }
  const { world, dataDir } = await crashed(own)
  laterBy(50)
  await hosts(world, { dataDir })
  laterBy(11)
  const [mine, theirs] = [imageOf(world, dataDir), imageOf(world, dataDir)]

  expect(await (await (await hosts(world, { dataDir: theirs, graceMs: 0 })).connect()).hear()).toMatchObject([
    { stop_reason: 'aborted', parked: 1, diagnostic: expect.stringContaining('over an hour') },
  ])
  expect(world.model.requests).toEqual([])
  expect(await (await (await hosts(world, { dataDir: mine })).connect(own)).hear()).toMatchObject([BOTH_DONE])
})

test('work that was quiet for hours is as old as the crash', async () => {
  const world = await createWorld({ script: never })
  vi.useFakeTimers({ toFake: ['Date', 'setInterval', 'clearInterval'] })
  onTestFinished(() => void vi.useRealTimers())
  await (await (await hosts(world)).connect()).start('one')
  await expect.poll(() => world.model.requests).toHaveLength(1)
  vi.setSystemTime(Date.now() + 3 * 3_600_000)
  vi.advanceTimersByTime(60_000)

  const next = await (await hosts(world, { dataDir: await crashAt(world, 1) })).connect()

  expect(await next.hear()).toMatchObject([{ stop_reason: 'completed' }])
})

test('a request for access outlasts the hour, and its answer lets a new server go on', async () => {
  const asking = calling('request_access', { domain: 'example.org', reason: 'docs' })
  const world = await createWorld({ settings: { approvals: 'ask' }, script: () => asking })
  const first = await (await hosts(world)).connect()
  await first.start('one')
  await expect.poll(first.list).toMatchObject([{ waiting_for: 'approval' }])
  const dataDir = await crashAt(world, 1)
  laterBy(300)
  const next = await (await hosts(world, { dataDir, graceMs: 0 })).connect()

  const { asked = [] } = await next.service.wait({ until: 'all', adopt: true, requests: true })
  await next.service.decide({ callId: randomUUID(), requestId: asked[0], granted: true, by: 'host' })

  expect(await next.hear()).toMatchObject([{ stop_reason: 'completed' }])
})

test.for(['interrupt', 'stop'])('an %s ends waiting work for good', async (how) => {
  const { world, id, dataDir } = await crashed()
  const { runtime, connect } = await hosts(world, { dataDir })
  if (how === 'stop') await runtime.close()
  else await (await connect({ role: 'command' })).service.interrupt({ agentId: id })

  const next = await (await hosts(world, { dataDir: imageOf(world, dataDir) })).connect()

  expect(await next.hear()).toMatchObject([{ stop_reason: 'aborted', parked: 1 }])
  expect(world.model.requests).toEqual([])
})

test('a log with no fingerprint is resumed by a server that can reach its model', async () => {
  const { world, id, dataDir } = await crashed()
  const log = logIn(dataDir, id)
  writeFileSync(log, readFileSync(log, 'utf8').replaceAll('"fingerprint"', '"overlooked"'))
  const { connect } = await hosts(world, { dataDir })

  await connect({ env: { SUBAGENT_BASE_URL: '' } })

  expect(await (await connect(OTHER_KEY)).hear()).toMatchObject([BOTH_DONE])
})

test('the work of a released server goes on when its host comes back with this build', async () => {
  const { world, dataDir } = await crashed({ processRights: undefined, role: undefined })

  expect(await (await (await hosts(world, { dataDir })).connect()).hear()).toMatchObject([BOTH_DONE])
})

test('unfinished work is found from the files, by workspace and age', async () => {
  const { world, dataDir } = await crashed()
  const { workspace } = world
  expect(hasUnfinishedWork(dataDir, { workspace })).toBe(true)
  expect(hasUnfinishedWork(dataDir, { workspace: world.home })).toBe(false)
  expect(hasUnfinishedWork(dataDir, { since: Date.now() + 60_000 })).toBe(false)

  // Its settlement is then unread, which is no work.
  await (await hosts(world, { dataDir })).runtime.close()

  expect([hasUnfinishedWork(dataDir), hasUnfinishedWork(world.home)]).toEqual([false, false])
})

test.runIf(process.platform === 'linux')('a server counts as ended only where that is certain', () => {
  const [alive, dead] = [newServerId(), newServerId(DEAD_PID)]
  const inOtherNamespace = dead.replace(/\d+$/, '1')
  const ofEarlierBoot = alive.replace(/\.\w+\./, '.earlier.')

  expect([dead, ofEarlierBoot].map(hasEnded)).toEqual([true, true])
  expect([alive, inOtherNamespace, randomUUID()].map(hasEnded)).toEqual([false, false, false])
})

test.for([
  ['codex', 'CODEX_HOME'],
  ['claude-code', 'CLAUDE_CONFIG_DIR'],
  ['gemini', 'GEMINI_CLI_HOME'],
  ['opencode', 'XDG_DATA_HOME'],
  ['dsh', 'DSH_HOME'],
])(
  "the credentials of %s are its login and what it is passed, and not its host's session",
  async ([provider, home]) => {
    const ofLogin = ['SSH_AUTH_SOCK', 'SSH_AGENT_PID', 'DBUS_SESSION_BUS_ADDRESS', 'XAUTHORITY']
    const passEnv = ['PASSED_KEY', ...ofLogin]
    const world = await createWorld({ settings: { providers: { [provider]: { passEnv } } } })
    const { driver, presets } = externalKinds(never).find((kind) => provider in kind.presets)!
    const data = { command: presets[provider].command, args: [], passEnv }
    const credentialsWith = async (env: Record<string, string>) =>
      driver.credentials?.(
        { provider, driver: driver.name, data } as unknown as Descriptor,
        await contextSource({ env: { ...world.env, ...env }, cwd: world.workspace })(),
      )
    const usual = await credentialsWith({})

    for (const name of ['CLAUDE_CODE_SESSION_ID', 'CODEX_THREAD_ID', 'OPENAI_API_KEY', PATH, ...ofLogin])
      expect(await credentialsWith({ [name]: '/other' })).toEqual(usual)
    for (const name of [home, HOME, 'PASSED_KEY'])
      expect(await credentialsWith({ [name]: '/other' })).not.toEqual(usual)
  },
)
