import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { openScratchRuntime, type ScratchRuntime } from '../../src/cli/doctor/plugins.ts'
import { checkProviders } from '../../src/cli/doctor/providers.ts'
import { contextSource } from '../../src/config/context.ts'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { SERVER } from '../support/mcp-host.ts'
import { needs } from '../support/needs.ts'
import { alive } from '../support/processes.ts'
import { NO_KEEP_ALIVE, PATH, pathWith, WINDOWS, WINE } from '../support/system.ts'
import { createWorld } from '../support/world.ts'
import { doctor } from './doctor.ts'

const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url))
const like = (patterns: Record<string, RegExp>) =>
  Object.fromEntries(Object.entries(patterns).map(([check, pattern]) => [check, expect.stringMatching(pattern)]))

/** Programs that only fail stand before any that this machine has installed. */
async function machine(options = {}) {
  const world = await createWorld(options)
  const [extension, failing] = WINDOWS ? ['.cmd', '@exit /b 1'] : ['', '#!/bin/sh\nexit 1']
  for (const name of ['codex', 'claude'])
    chmodSync(world.write(`${world.root}/bin/${name}${extension}`, failing), 0o755)
  Object.assign(world.env, pathWith(join(world.root, 'bin')))
  if (WINE) world.env.NODE_OPTIONS = `--import=${NO_KEEP_ALIVE}`
  return world
}

const NO_SHARED_RUNTIME = { SUBAGENT_RUNTIME: 'embedded' }

const PLUGIN = `
export default (runtime) => {
  console.log('noise')
  setInterval(() => {}, 1000)
  const driver = { name: 'plug', open() {} }
  const provider = { description: '', driver, capabilities: {}, prepare: () => ({}) }
  runtime.registerProvider({ ...provider, name: 'plain' })
  runtime.registerProvider({ ...provider, name: 'greets', handshake: async () => 'hello' })
  runtime.registerProvider({ ...provider, name: 'leaks', handshake: async ({ env }) => { throw new Error(env.SUBAGENT_API_KEY) } })
}`

test('passes a sound machine, keeps no agent of --spend, and sends no runtime away', async () => {
  const world = await machine()

  const { code, ok, found } = await doctor(world, {}, '--spend')

  expect(found).toMatchObject(
    like({
      settings: /^ok/,
      workspace: /^ok/,
      'data directory': /^ok/,
      runtime: /^ok: .*started/,
      git: /^info: .*needs a repository/,
      'provider spawn': /^unverified: .*no list of models/,
      'provider claude-code': /^info: (?!.*Looked in).*[Ii]nstall/,
      'default provider': /^unverified: spawn/,
      'spend spawn': /^ok: .*10 tokens in and 5 out/,
    }),
  )
  expect({ code, ok }).toEqual({ code: 0, ok: true })
  expect(world.model.requests.map(({ tools }) => tools)).toEqual([[]])
  expect(world.logs()).toEqual([])
  expect(await runtimeStatus(world.dataDir)).toMatchObject({ running: true, agents: 0 })
})

test.each(['shared', 'embedded'])('loads a plugin once, also to spend, where the runtime is %s', async (kind) => {
  const world = await machine()
  const loads = join(world.root, 'loads')
  const plugin = `import fs from 'node:fs'\nexport default () => fs.appendFileSync(${JSON.stringify(loads)}, 'once')`
  world.setSettings({ plugins: [world.write('counts.mjs', plugin)] })

  const { found } = await doctor(world, { SUBAGENT_RUNTIME: kind }, '--spend')

  expect(found['spend spawn']).toMatch(/^ok/)
  expect(readFileSync(loads, 'utf8')).toBe('once')
})

test('gives each fault its own fix, spends nothing, hides secrets, and leaves a runtime that it found', async () => {
  needs('a POSIX shell')
  const world = await machine()
  await world.runtime()
  const journal = join(world.root, 'journal')
  const node = (...args: string[]) => ({ command: process.execPath, args })
  world.write('.claude/agents/bad.md', 'x'.repeat(2 ** 20 + 1))
  world.setSettings({
    sandbox: 'full-access',
    plugins: [world.write('bad.mjs', 'export default 1'), world.write('good.mjs', PLUGIN)],
    providers: {
      codex: { ...node(beside('../drivers/fake-codex.js')), env: { FAULT: 'logged-out', SEEN: `${journal}2` } },
      'claude-code': { command: './none' },
    },
    endpoints: { lab: { api: 'openai-chat', baseUrl: world.model.url, apiKeyEnv: 'LAB_KEY' } },
    agents: { lost: { provider: 'nowhere' } },
    mcpServers: {
      empty: {},
      notes: node(beside('../long-work/notes-server.js'), journal),
      dies: { command: 'sh', args: ['-c', 'echo $WORD >&2; exit 2'], env: { WORD: 'dummy-server-secret' } },
      off: { command: 'none', disabled: true },
    },
  })

  const { code, found, printed } = await doctor(world, { SUBAGENT_PROVIDER: 'codex' })

  expect(found).toMatchObject(
    like({
      runtime: new RegExp(`^ok: .*process ${process.pid}`),
      sandbox: /^warning: .*no sandbox/,
      [`agent file ${world.workspace}/.claude/agents/bad.md`]: /^warning/,
      [`plugin ${world.workspace}/bad.mjs`]: /^failure: .*default export.*remove it/,
      [`plugin ${world.workspace}/good.mjs`]: /^ok/,
      'mcpServers.empty': /^failure: .*Add one/,
      'mcpServers.notes': /^ok: .*7 tool/,
      'mcpServers.dies': /^failure: .*code 2.*\[secret\].*Correct or remove/,
      'mcpServers.off': /^info/,
      'endpoint lab': /^failure: .*LAB_KEY/,
      'agents.lost': /^failure: .*"nowhere".*one of: spawn/,
      'provider plain': /^unverified: .*logged in/,
      'provider greets': /^ok: hello/,
      'provider leaks': /^failure: \[secret\]/,
      'provider claude-code': /^failure: .*npm install.*Looked in/,
      'provider codex': /^failure: .*not logged in.*codex login/,
      'default provider': /^failure: "codex".*one of: spawn, plain, greets\./,
    }),
  )
  expect(code).toBe(1)
  expect(printed).not.toContain('dummy')
  expect(world.model.requests).toEqual([])
  expect(alive([Number(readFileSync(journal, 'utf8'))])).toEqual([])
  expect(await runtimeStatus(world.dataDir)).toMatchObject({ pid: process.pid })
})

test("warns when a Claude Code user's children would run on Codex for want of the SDK", async () => {
  const world = await machine()
  const context = await contextSource({ env: { ...world.env, SUBAGENT_MODEL: '' }, cwd: world.workspace })()
  const providers = () => [
    { provider: { name: 'claude-code', driver: {}, problem: () => 'No SDK.' } },
    { provider: { name: 'codex', driver: {}, handshake: async () => 'Logged in.' } },
  ]
  const check = async (provider?: string) => {
    const scratch = { context: { ...context, settings: { ...context.settings, provider } }, providers }
    const limits = { seconds: 60, signal: new AbortController().signal }
    return (await checkProviders(limits, scratch as unknown as ScratchRuntime)).defaultFinding
  }

  expect(await check()).toMatchObject({
    status: 'warning',
    message: expect.stringMatching(/^codex, although Claude Code is installed.*npm install --prefix/),
  })
  expect(await check('codex')).toMatchObject({ status: 'ok', message: 'codex' })
})

test('checks what it can when the settings are broken', async () => {
  const world = await machine()
  world.write(world.settingsFile, '{ "providers": { "codex": { "env": { "A": dummy-secret } } } }')
  // With none on the PATH, the git in one of the usual folders would be found.
  chmodSync(world.write(join(world.home, 'git'), '#!/bin/sh\nexit 1\n'), 0o755)

  const { code, stdout } = await world.cli(['doctor', '--spend'], { env: { ...NO_SHARED_RUNTIME, [PATH]: world.home } })

  expect(stdout.split('\n').map((line) => line.replace(/ +/, ' ').split(':')[0])).toEqual([
    'failure settings',
    'ok workspace',
    'ok data directory',
    'ok runtime',
    'warning sandbox',
    'warning git',
    'ok agent files',
    'skipped mcpServers',
    'skipped plugins and providers',
    'skipped spend',
    '',
    '1 failure(s), 2 warning(s).',
    '',
  ])
  expect(stdout).toMatch(/config\.json, line 1.*double quotes/)
  expect(stdout).not.toContain('dummy')
  expect(code).toBe(1)
})

test('checks providers with no workspace and no data directory, and fails for want of a default', async () => {
  const world = await machine({ settings: { providers: { codex: { command: './none' } } } })
  const env = { SUBAGENT_MODEL: '', SUBAGENT_WORKSPACE: 'gone', SUBAGENT_DATA_DIR: join(world.settingsFile, 'data') }

  expect((await doctor(world, env)).found).toMatchObject(
    like({
      settings: /^ok/,
      workspace: /^failure: .*SUBAGENT_WORKSPACE/,
      'data directory': /^failure: .*SUBAGENT_DATA_DIR/,
      runtime: /^skipped/,
      'provider spawn': /^info: No model is set/,
      'default provider': /^failure: No model is set/,
    }),
  )
})

test('gives up on a check that never ends, and reports the others', async () => {
  const world = await machine()
  const plugin = world.write('hangs.mjs', 'export default () => new Promise(() => {})')
  world.setSettings({ plugins: [plugin] })
  const context = await contextSource({ env: world.env, cwd: world.workspace })()

  const scratch = await openScratchRuntime({ seconds: 0.2, signal: new AbortController().signal }, context, () => {})
  await scratch.close()
  const { code, found, printed } = await doctor(world, NO_SHARED_RUNTIME, '--timeout', '0.2')

  expect(scratch.findings).toMatchObject([
    { status: 'failure', message: expect.stringMatching(/^No answer within 0\.2 s\. Mend it/) },
  ])
  // On a busy machine any other check may run out of time too, so none is held to a status.
  expect(printed).toContain('No answer within 0.2 s')
  expect(Object.keys(found)).toEqual(expect.arrayContaining(['runtime', 'sandbox', 'git']))
  expect(code).toBe(1)
})

test('a wrong SUBAGENT_RUNTIME fails the runtime alone', async () => {
  expect((await doctor(await machine(), { SUBAGENT_RUNTIME: 'both' })).found).toMatchObject(
    like({ settings: /^ok/, 'data directory': /^ok/, runtime: /^failure: SUBAGENT_RUNTIME is "both"/ }),
  )
})

test('after Ctrl-C leaves nothing of its own agent, and stops no other', async () => {
  needs('POSIX signals')
  const world = await machine({ script: () => ({ after: 'hang' }) })
  const { id } = await (await world.runtime()).startContinuable({ prompt: 'work', tools: [] })
  const TMPDIR = join(world.root, 'tmp')
  mkdirSync(TMPDIR)
  const how = { cwd: world.workspace, env: { ...world.env, TMPDIR }, stdio: 'ignore' } as const
  const command = spawn(process.execPath, [SERVER, 'doctor', '--spend'], how)
  onTestFinished(() => void command.kill('SIGKILL'))
  await expect.poll(() => world.model.requests).toHaveLength(2)

  command.kill('SIGINT')

  expect(await once(command, 'exit')).toEqual([130, null])
  expect(readdirSync(TMPDIR)).toEqual([])
  expect(world.logs()).toEqual([world.logOf(id)])
  expect(await runtimeStatus(world.dataDir)).toMatchObject({ running: true, agents: 1 })
})
