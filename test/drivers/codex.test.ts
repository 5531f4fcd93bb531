import { chmodSync, readFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test, vi } from 'vitest'
import type { SettingsInput } from '../../src/index.ts'
import { proxyBypassEnv } from '../../src/providers/subprocess/environment.ts'
import { needs } from '../support/needs.ts'
import { alive } from '../support/processes.ts'
import { pathWith, SYSTEM_PATH, WINDOWS } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

const FAKE = fileURLToPath(new URL('fake-codex.js', import.meta.url))

async function withFake(fault = '', { codex = {}, settings = {} as SettingsInput, env = {} } = {}) {
  const world = await createWorld()
  const log = world.write(join(world.root, 'seen'), '')
  // Versions are remembered by command line.
  const program = { command: process.execPath, args: [FAKE, fault === 'old' ? 'old' : 'new'] }
  const providers = { codex: { ...program, env: { FAULT: fault, SEEN: log }, ...codex } }
  world.setSettings({ ...settings, providers })
  const runtime = await world.runtime({ env })
  const start = (prompt: string, options = {}) => runtime.start({ provider: 'codex', prompt, ...options })
  return {
    world,
    runtime,
    start,
    run: async (prompt: string, options = {}) => (await start(prompt, options)).result,
    seen: (method: string) =>
      [...readFileSync(log, 'utf8').matchAll(/.+\n/g)]
        .map(([line]) => JSON.parse(line))
        .filter((each) => each.method === method),
  }
}

test.for([
  ['missing', '', { command: './no-codex' }, /^NO_PROVIDER: .*npm install -g.*providers\.codex\.command.*Looked in/],
  ['too old', 'old', {}, /^NO_PROVIDER: .*0\.99\.0.*0\.162\.0.*npm install -g/],
  [
    'another program',
    '',
    { command: process.execPath, args: ['-e', 'process.exit(1)', '--'] },
    /^NO_PROVIDER: .*exited with code 1/,
  ],
] as const)('a Codex that is %s is refused before anything exists', async ([, fault, codex, refusal]) => {
  const { world, start } = await withFake(fault, { codex })
  await expect(start('hello')).rejects.toThrow(refusal)
  expect(world.logs()).toEqual([])
})

test.for([
  ['is not logged in', 'logged-out', /not logged in.*codex login/],
  ['prints garbage', 'garbage', /Usage: codex/],
  ['does not take our sandbox', 'unsandboxed', /permission profile.*provider-managed/],
] as const)('a Codex that %s gets no prompt, and the child ends as an error', async ([, fault, diagnostic]) => {
  const { run, seen } = await withFake(fault)
  expect(await run('hello')).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(diagnostic) })
  expect(seen('turn/start')).toEqual([])
})

test('a turn that does not end cleanly is an error with its cause, and keeps its partial text', async () => {
  const { run } = await withFake()
  const causes = { dressed: /the model is down/, unknown: /evaporated/, unreadable: /cannot read/ }
  const results = [...(await Promise.all(Object.keys(causes).map((prompt) => run(prompt)))), await run('die')]

  expect(results).toMatchObject(
    [...Object.values(causes), /code 101.*thread panicked/].map((cause) => ({
      stop_reason: 'error',
      diagnostic: expect.stringMatching(cause),
    })),
  )
  expect(results.at(-1)?.output).toBe('so far')
})

test.for([
  ['from its start', 'mute'],
  ['within a turn', ''],
])('a Codex that is silent %s runs into maxSilentSeconds', async ([, fault]) => {
  const { run } = await withFake(fault, { settings: { limits: { maxSilentSeconds: 0.5 } } })
  expect(await run('silent')).toMatchObject({
    stop_reason: 'limit',
    diagnostic: expect.stringContaining('maxSilentSeconds'),
  })
})

test('children share one process, which ends at once with a last one that did not complete', async () => {
  needs('ps')
  const { start, run, seen } = await withFake()
  const first = await start('silent')
  await expect.poll(() => seen('turn/start')).toHaveLength(1)

  const pid = Number((await run('hello', { sandbox: 'read-only' })).output)

  expect([seen('initialize').length, seen('thread/unsubscribe').length, alive([pid])]).toEqual([1, 1, [pid]])
  await first.dispose()
  expect(alive([pid])).toEqual([])
})

test('a process waits for the next child, but not past a change of login, its time or the runtime', async () => {
  needs('ps')
  const { world, runtime, run, seen } = await withFake()
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
  onTestFinished(() => void vi.useRealTimers())
  const pidOfNext = async () => Number((await run('hello')).output)

  const first = await pidOfNext()
  expect([await pidOfNext(), seen('thread/unsubscribe').length]).toEqual([first, 2])

  vi.advanceTimersByTime(3000)
  world.write(join(world.home, '.codex/auth.json'), '{}')
  const second = await pidOfNext()
  vi.advanceTimersByTime(3000)
  vi.useRealTimers()
  await expect.poll(() => alive([first, second])).toEqual([second])

  await runtime.close()
  expect(alive([second])).toEqual([])
})

test('a process whose login is in the keyring, where no change shows, waits for nobody', async () => {
  needs('ps')
  const { run } = await withFake('keyring')
  expect(alive([Number((await run('hello')).output)])).toEqual([])
})

test('a process that will not let go of a thread is gone before the child settles', async () => {
  needs('ps')
  const { start, seen } = await withFake('clinging')
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  const { result } = await start('hello')
  await expect.poll(() => seen('thread/unsubscribe')).toHaveLength(1)

  vi.advanceTimersByTime(12_000)

  expect(alive([Number((await result).output)])).toEqual([])
})

test('a child whose log names no thread never starts blank', async () => {
  const { world, runtime, seen } = await withFake()
  const { id } = await runtime.startContinuable({ provider: 'codex', prompt: 'one' })
  await runtime.wait([id])
  await runtime.close()
  world.write(world.logOf(id), readFileSync(world.logOf(id), 'utf8').replaceAll('threadId', 'threadNo'))
  const next = await world.runtime()

  await next.followup(id, 'two')

  expect((await next.wait([id])).at(-1)).toMatchObject({
    diagnostic: expect.stringMatching(/^NOT_RESUMABLE: .*no thread/),
  })
  expect(seen('turn/start')).toHaveLength(1)
})

test('an answer in parts arrives whole, and commentary alone does not pass for one', async () => {
  const { run } = await withFake()
  const [whole, none] = [await run('in parts'), await run('no answer')]

  expect([whole.output, whole.notes]).toEqual([expect.stringMatching(/^First\.\n\n\d+$/), undefined])
  expect(none).toMatchObject({ output: 'Let me look.', notes: [expect.stringContaining('may be unfinished')] })
})

test('a failure that no wait or retry can mend gets its own fix', async () => {
  const { run } = await withFake()
  const fixes = {
    sessionBudgetExceeded: 'start a new agent',
    tooManyDenials: 'fits its sandbox',
    inferenceHookDenied: 'whoever manages',
    projectSpendLimitExceeded: 'Raise the spending limit',
  }
  for (const [code, fix] of Object.entries(fixes)) expect((await run(`code ${code}`)).diagnostic).toContain(fix)
})

test.for(['same usage', 'same usage, then die'])(
  'usage that Codex repeats after "%s" is counted once',
  async (prompt) => {
    const { world, runtime } = await withFake()
    const { id } = await runtime.startContinuable({ provider: 'codex', prompt })
    await runtime.wait([id])

    await runtime.followup(id, 'same usage')

    expect((await runtime.wait([id])).at(-1)).toMatchObject({ stop_reason: 'completed' })
    expect(readFileSync(world.logOf(id), 'utf8').match(/"type":"usage"/g)).toHaveLength(1)
  },
)

test.for([
  [{}, '127.0.0.1'],
  [{ no_proxy: 'a.test', NO_PROXY: 'b.test, a.test' }, 'a.test,b.test,127.0.0.1'],
  [{ NO_PROXY: '*' }, '*'],
] as const)("calls to our tool server bypass a proxy, and so do the user's exceptions %j", ([env, direct]) => {
  // To Windows the two names are one.
  expect(proxyBypassEnv(env)).toEqual({ NO_PROXY: direct, ...(!WINDOWS && { no_proxy: direct }) })
})

test("Codex gets its login and what is passed, but no other secret, and nothing of the host's session", async () => {
  const kept = { PLAIN: 'a', PASSED_KEY: 'b', CODEX_ACCESS_TOKEN: 'c', HTTPS_PROXY: 'http://user:word@127.0.0.1:1' }
  const dropped = {
    OPENAI_API_KEY: 'd',
    DATABASE_URL: 'postgres://user:word@127.0.0.1/db',
    LAB: 'e',
    CLAUDECODE: '1',
    CLAUDE_CODE_MESSAGING_SOCKET: 'f',
    CODEX_THREAD_ID: 'g',
  }
  const { world, run, seen } = await withFake('', {
    codex: { passEnv: ['PASSED_KEY'] },
    settings: { endpoints: { lab: { api: 'openai-chat', baseUrl: 'http://127.0.0.1:1', apiKeyEnv: 'LAB' } } },
    env: { ...kept, ...dropped, ...pathWith('.') },
  })

  const { agent_id } = await run('hello')

  const [{ env, params }] = seen('thread/start')
  expect(env).toMatchObject(kept)
  expect(env.PATH.split(delimiter)[0]).toBe(SYSTEM_PATH.split(delimiter)[0])
  expect(Object.keys(dropped).filter((name) => name in env)).toEqual([])
  const log = readFileSync(world.logOf(agent_id), 'utf8')
  const token = params.config.mcp_servers.subagent_runtime.http_headers.Authorization.split(' ')[1]
  expect([log.includes(token), log.includes(env.SEEN)]).toEqual([false, false])
})

test('with no model set, the default provider is a Codex found outside a bare PATH', async () => {
  needs('a POSIX shell')
  // Whatever is installed on this machine, the first choice is missing.
  const world = await createWorld({
    settings: { providers: { 'claude-code': { driver: 'codex', command: './none' } } },
  })
  const shim = world.write(join(world.home, '.local/bin/codex'), `#!/usr/bin/env node\nimport(${JSON.stringify(FAKE)})`)
  chmodSync(shim, 0o755)
  const host = await world.server({
    env: { SUBAGENT_MODEL: '', SUBAGENT_RUNTIME: 'embedded', PATH: '/nowhere', SEEN: join(world.root, 'seen') },
  })

  const reply = await host.call('subagent', { prompt: 'hello' })

  expect(reply.result, reply.text).toMatchObject({ provider: 'codex', stop_reason: 'completed' })
})

test.for([
  ['comes too late runs as the next turn', '', [{ text: 'fix' }], 2],
  ['Codex takes as its turn ends is still put to its model', 'unread', [], 1],
] as const)('a steer that %s', async ([, fault, input, turns]) => {
  const { world, runtime, seen } = await withFake(fault)
  const { id } = await runtime.startContinuable({ provider: 'codex', prompt: 'silent' })
  await expect.poll(() => seen('turn/start')).toHaveLength(1)

  await runtime.followup(id, 'fix', { steer: true })

  expect(await runtime.wait([id])).toMatchObject([{ stop_reason: 'completed', output: expect.stringMatching(/^\d+$/) }])
  expect(seen('turn/start').map(({ params }) => params.input)).toMatchObject([[{ text: 'silent' }], input])
  expect(world.events(id).filter(({ type }) => type === 'turn-ended')).toHaveLength(turns)
})

test('a steer that comes before Codex has a turn is part of its first request', async () => {
  const { world, runtime, seen } = await withFake('slow')
  const { id } = await runtime.startContinuable({ provider: 'codex', prompt: 'work' })
  await expect.poll(() => seen('thread/start')).toHaveLength(1)

  await runtime.followup(id, 'fix', { steer: true })
  world.write(join(world.root, 'seen.released'), '')
  await runtime.wait([id])

  expect(seen('turn/start')).toMatchObject([{ params: { input: [{ text: 'work' }, { text: '\n\nfix' }] } }])
  expect(world.events(id).filter(({ type }) => type === 'steered')).toHaveLength(1)
})

test('a steer that is too long for Codex runs next, and the result says so', async () => {
  const { runtime, seen } = await withFake()
  const { id } = await runtime.startContinuable({ provider: 'codex', prompt: 'silent' })
  await expect.poll(() => seen('turn/start')).toHaveLength(1)

  await runtime.followup(id, 'x'.repeat(2 ** 20), { steer: true })
  await runtime.followup(id, 'stop', { interrupt: true })

  expect(await runtime.wait([id])).toMatchObject([{ notes: [expect.stringContaining('million characters')] }])
  expect([seen('turn/steer').length, seen('thread/inject_items').length]).toEqual([0, 1])
})

test('nobody is asked for a folder in which Codex could create a hidden path', async () => {
  const { world, runtime } = await withFake('', { settings: { approvals: 'ask' } })

  const { id } = await runtime.startContinuable({ provider: 'codex', prompt: `request ${world.home}` })

  expect(await runtime.wait([id])).toMatchObject([{ denied: [`request_access ${world.home}`] }])
  expect(world.events(id).map(({ type }) => type)).not.toContain('access-asked')
})

test('a granted folder closes once the configuration of Codex denies one above it', async () => {
  const { world, runtime, seen } = await withFake('keyring', { settings: { approvals: 'ask' } })
  const folder = join(world.root, 'shared/inner')
  const { id } = await runtime.startContinuable({ provider: 'codex', prompt: `request ${folder}` })
  await expect.poll(() => runtime.approvals()).toHaveLength(1)
  await runtime.approve((await runtime.approvals())[0].request_id)
  await runtime.wait([id])

  world.write(join(world.root, 'seen.denied'), join(world.root, 'shared'))
  await runtime.followup(id, 'again')
  await runtime.wait([id])

  const profiles = seen('thread/resume').map(({ params }) => params.config.permissions['subagent-mcp'])
  expect(profiles.map(({ filesystem }) => filesystem[folder])).toEqual(['write', undefined])
})
