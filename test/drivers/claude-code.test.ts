import { execFileSync } from 'node:child_process'
import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { sdkInstall } from '../../src/providers/claude-code/install.ts'
import { whyNoShell } from '../../src/providers/claude-code/sandbox.ts'
import { policyOf } from '../../src/providers/policy.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import { alive } from '../support/processes.ts'
import { needs } from '../support/needs.ts'
import { createWorld } from '../support/world.ts'

const PACKAGE = 'node_modules/@anthropic-ai/claude-agent-sdk'

/** Stands in for the SDK: it starts the program, and yields the lines of JSON that it prints. It loses an early interrupt. */
const FAKE_SDK = `
import { createInterface } from 'node:readline'
export const resolveSettings = async () => ({ sources: [] })
export function query({ prompt, options }) {
  const child = options.spawnClaudeCodeProcess({ args: [options.resume ? 'resume' : 'new'], env: options.env })
  ;(async () => {
    for await (const _ of prompt) child.stdin.write('prompt\\n')
    child.stdin.end()
  })()
  let begun = false
  return {
    interrupt: async () => begun && child.stdin.write('interrupt\\n'),
    close() {},
    async *[Symbol.asyncIterator]() {
      for await (const line of createInterface(child.stdout)) {
        begun = true
        if (line.startsWith('{')) yield JSON.parse(line)
      }
    },
  }
}`

const say = (...messages: object[]) => messages.map((message) => `echo '${JSON.stringify(message)}'`).join('; ')
const result = (fields: object = {}) => ({ type: 'result', subtype: 'success', is_error: false, ...fields })
const assistant = (text: string, error?: string) => ({
  type: 'assistant',
  error,
  message: { content: [{ type: 'text', text }] },
})
const INIT = { type: 'system', subtype: 'init', mcp_servers: [{ name: 'subagent', status: 'connected' }] }
const REQUESTING = { type: 'system', subtype: 'status', status: 'requesting' }
const LOST = result({ subtype: 'error_during_execution', is_error: true, errors: ['No conversation found'] })
const PONG = say(INIT, REQUESTING, assistant('pong'), result())

/** `script` is what the fake program does once it has its prompt. */
async function fake(script: string, { version = '2.1.358', sdk = '0.3.358', provider = {} } = {}) {
  needs('a POSIX shell')
  const world = await createWorld()
  const command = world.write(
    join(world.root, 'claude'),
    `#!/bin/sh\ncase "$*" in *--version) echo '${version} (Claude Code)'; exit;; esac\nread -r _\n${script}\n`,
  )
  chmodSync(command, 0o755)
  const installSdk = (folder: string) => {
    const manifest = { name: '@anthropic-ai/claude-agent-sdk', version: sdk, exports: { './core': './core.mjs' } }
    world.write(join(folder, PACKAGE, 'package.json'), JSON.stringify(manifest))
    world.write(join(folder, PACKAGE, 'core.mjs'), FAKE_SDK)
  }
  installSdk(join(world.dataDir, 'claude-sdk'))
  world.setSettings({ providers: { 'claude-code': { command, ...provider } } })
  const runtime = await world.runtime()
  const start = (options: object = {}) => runtime.start({ provider: 'claude-code', prompt: 'go', ...options })
  return { world, runtime, command, installSdk, start, run: async (options?: object) => (await start(options)).result }
}

test('refuses a missing program, naming what installs it', async () => {
  const { world, command, start } = await fake(PONG)
  rmSync(command)
  await expect(start()).rejects.toThrow(/^NO_PROVIDER: .*was not found.*npm install -g @anthropic-ai\/claude-code/)
  expect(world.logs()).toEqual([])
})

test.for([
  ['program', { version: '2.1.185' }, /is version 2\.1\.185, and 2\.1\.327 or later/],
  ['SDK', { sdk: '0.3.99' }, /is version 0\.3\.99, and 0\.3\.345 or later.*npm install --prefix/],
] as const)('refuses an old %s', async ([, versions, message]) => {
  const { start } = await fake(PONG, versions)
  await expect(start()).rejects.toThrow(message)
})

test('never loads the SDK from the workspace or from above the data directory, and runs once it is installed', async () => {
  const { world, installSdk, start, run } = await fake(PONG)
  rmSync(join(world.dataDir, 'claude-sdk'), { recursive: true })
  for (const folder of [world.workspace, world.root]) installSdk(folder)

  await expect(start()).rejects.toThrow(`Install it with: ${sdkInstall(world.dataDir).line}`)

  installSdk(join(world.dataDir, 'claude-sdk'))
  expect(await run()).toMatchObject({ stop_reason: 'completed', output: 'pong' })
})

test('gives an install command that a shell reads as its arguments', () => {
  needs('a POSIX shell')
  const { args, line } = sdkInstall("/data/it's $HOME")
  const words = execFileSync('sh', ['-c', `npm() { printf '%s\\n' "$@"; }; ${line}`], { encoding: 'utf8' })
  expect(words.trimEnd().split('\n')).toEqual(args)
  expect(args).toEqual(expect.arrayContaining(["/data/it's $HOME/claude-sdk", '--omit=optional']))
})

const retry = (fields: object) => ({
  type: 'system',
  subtype: 'api_retry',
  attempt: 1,
  retry_delay_ms: 1,
  error_status: null,
  error: 'unknown',
  ...fields,
})
const STOPPED = `read -r _; ${say(result({ subtype: 'error_during_execution', is_error: true }))}`

test('gives up on an address that has never answered, and waits for one that has', async () => {
  const unreachable = retry({ attempt: 11 })
  const never = await fake(`${say(INIT, REQUESTING, unreachable)}; ${STOPPED}`)
  const before = await fake(say(INIT, assistant('so far'), REQUESTING, unreachable, assistant('pong'), result()))

  expect(await never.run()).toMatchObject({ diagnostic: expect.stringContaining('Check ANTHROPIC_BASE_URL') })
  expect(await before.run()).toMatchObject({ stop_reason: 'completed', output: 'pong' })
})

test('says when a usage limit resets, if that is too long to wait for', async () => {
  const usage_limit = { resets_at: Date.parse('2200-01-01T00:00Z') / 1000 }
  const { run } = await fake(`${say(INIT, retry({ error_status: 429, error: 'rate_limit', usage_limit }))}; ${STOPPED}`)
  expect((await run()).diagnostic).toMatch(/maxOutageSeconds.*resets at 2200-01-01/)
})

test('runs nothing while a settings file that may hold deny rules cannot be read', async () => {
  const { world, run } = await fake(`touch ran; ${PONG}`)
  world.write('.claude/settings.json', '{\n"permissions": {"deny": ["Read(a)" "Read(b)"]}}')

  expect((await run()).diagnostic).toMatch(/settings\.json cannot be read \(line 2/)
  expect(existsSync(join(world.workspace, 'ran'))).toBe(false)
})

test('refuses a provider-managed sandbox, which it would not honour', async () => {
  const { start } = await fake(PONG, { provider: { sandbox: 'provider-managed' } })
  await expect(start()).rejects.toThrow(/^BAD_CONFIG: .*Remove providers\.claude-code\.sandbox/)
})

test("gives the program the provider's args, env and model, and logs no value of env", async () => {
  const provider = { args: ['--effort=low'], env: { LAB_TOKEN: 'dummy-token' }, model: 'sonnet' }
  const { world, run } = await fake(`echo "$* $LAB_TOKEN" > seen; ${PONG}`, { provider })

  const { agent_id, model } = await run()

  expect([model, readFileSync(join(world.workspace, 'seen'), 'utf8')]).toEqual([
    'sonnet',
    '--effort=low new dummy-token\n',
  ])
  expect(readFileSync(world.logOf(agent_id), 'utf8')).not.toContain('dummy-token')
})

test.for([
  [
    'is not logged in',
    say(INIT, assistant('Not logged in', 'authentication_failed'), result({ is_error: true, result: 'Not logged in' })),
    /claude auth login.*Not logged in/,
    '',
  ],
  ['prints garbage', 'echo "<html>"', /exited with code 0.*<html>/, ''],
  ['dies mid-turn', `${say(INIT, assistant('so far'))}; echo boom >&2; kill -9 $$`, /SIGKILL.*boom/, 'so far'],
  ['dresses a stop as success', say(INIT, result({ terminal_reason: 'hook_stopped' })), /hook_stopped/, ''],
  ['has a full context', say(INIT, result({ is_error: true, terminal_reason: 'prompt_too_long' })), /new agent/, ''],
  [
    'lacks cloud credentials',
    say(INIT, assistant('no', 'cloud_credential_error'), result({ is_error: true })),
    /passEnv/,
    '',
  ],
  ['gives a result of an unknown shape', say(INIT, { type: 'result' }), /unknown/, ''],
] as const)('ends as an error when the program %s', async ([, script, cause, output]) => {
  const { run } = await fake(script)
  expect(await run()).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(cause), output })
})

test('does not take an answer that the context window cut off for a whole one', async () => {
  const { run } = await fake(say(INIT, assistant('half'), result({ stop_reason: 'model_context_window_exceeded' })))
  expect(await run()).toMatchObject({ stop_reason: 'max-tokens', output: 'half' })
})

test.for([
  ['joins the pieces of an answer that Claude had resumed', 'Output token limit hit. Resume directly.', 'one, two'],
  ['does not join an answer to the one that it replaces', 'Give the whole answer again.', 'two'],
])('%s', async ([, text, output]) => {
  const nudge = { type: 'user', message: { content: [{ type: 'text', text }] } }
  const { run } = await fake(say(INIT, assistant('one, '), nudge, REQUESTING, assistant('two'), result()))
  expect(await run()).toMatchObject({ stop_reason: 'completed', output })
})

test('ends as an error when the program never begins, and leaves no process', async () => {
  const { world, start } = await fake('echo $$ > pid.new; mv pid.new pid; read -r _')
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  const { result } = await start()
  await expect.poll(() => existsSync(join(world.workspace, 'pid'))).toBe(true)

  vi.advanceTimersByTime(60_000)

  expect(await result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining('did not begin') })
  expect(alive([Number(readFileSync(join(world.workspace, 'pid'), 'utf8'))])).toEqual([])
})

test('holds an interrupt back until the turn has begun', async () => {
  const { world, runtime, start } = await fake(
    `mkfifo gate; read -r _ < gate; ${say(INIT)}; read -r line; ${say(assistant('heard'))}; ${say(result())}`,
  )
  const { id, result: ended } = await start()
  await expect.poll(() => existsSync(join(world.workspace, 'gate'))).toBe(true)

  await runtime.interrupt(id)
  await writeFile(join(world.workspace, 'gate'), '\n')

  expect(await ended).toMatchObject({ stop_reason: 'aborted', output: 'heard' })
})

test.for([
  ['starts anew if its first turn never reached the model', 'exit 1', { output: 'pong' }],
  ['never starts blank once it has', PONG, { diagnostic: expect.stringMatching(/^NOT_RESUMABLE: /) }],
] as const)('%s', async ([, first, expected]) => {
  const { runtime } = await fake(
    `if [ "$1" = resume ]; then ${say(LOST)}; elif [ -e ran ]; then ${PONG}; else touch ran; ${first}; fi`,
  )
  const { id } = await runtime.startContinuable({ provider: 'claude-code', prompt: 'one' })
  await runtime.wait([id])

  await runtime.followup(id, 'two')

  expect((await runtime.wait([id])).at(-1)).toMatchObject(expected)
})

test('takes JSON text for a value, and counts a request that was not streamed', async () => {
  const usage = { input_tokens: 3, cache_read_input_tokens: 4, cache_creation_input_tokens: 5, output_tokens: 6 }
  const { run } = await fake(say(INIT, assistant('{"n":1}'), result({ result: '{"n":1}', usage })))
  expect(await run({ outputSchema: { type: 'object' } })).toMatchObject({
    structured: { n: 1 },
    usage: { input_tokens: 12, cached_input_tokens: 4, output_tokens: 6 },
  })
})

test('says what to install where a command cannot be confined', async () => {
  const { workspace, dataDir, settingsFile, env } = await createWorld()
  const context = {
    server: 's',
    workspace,
    dataDir,
    settingsFile,
    env,
    settings: settings.parse({}),
    depth: 0,
    notes: [],
  }
  const scope = { cwd: workspace, sandbox: 'read-only', context } as const
  const why = whyNoShell(scope, policyOf(scope), { PATH: workspace })
  expect(why).toEqual(
    process.platform === 'linux' ? expect.stringContaining('Install bubblewrap and socat') : undefined,
  )
})
