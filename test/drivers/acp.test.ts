import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { withFake } from './with-fake.ts'

const DONE = [{ say: 'done' }]
const OPENCODE = { offer: { agentInfo: { name: 'OpenCode', version: '1.19.5' } } }
const GEMINI = { offer: { agentInfo: { name: 'gemini-cli', version: '0.72.0' } } }

describe('a start on an ACP agent is refused, and leaves nothing,', () => {
  test.for([
    ['when it is missing', {}, { entry: { command: 'no-such-agent' } }, {}, /NO_PROVIDER.*was not found/],
    ['without consent', {}, { entry: { sandbox: undefined } }, {}, /"sandbox": "provider-managed"/],
    ['when it dies at once', { start: 'die' }, {}, {}, /NO_PROVIDER.*code 3.*no such option/],
    ['when it prints garbage', { start: 'garbage' }, {}, {}, /does not speak the protocol.*Usage: try/],
    ['when it is silent', { start: 'silent' }, { limits: { maxSilentSeconds: 0.05 } }, {}, /did not answer within/],
    ['on another protocol', { offer: { protocolVersion: 2 } }, {}, {}, /version 2 of ACP/],
    [
      'when it is too old',
      { offer: { agentInfo: { name: 'gemini-cli', version: '0.9.0' } } },
      {},
      {},
      /version 0\.9\.0, and 0\.44\.0 or later/,
    ],
    ['if it cannot resume', { offer: { agentCapabilities: {} } }, {}, {}, /UNSUPPORTED_CAPABILITY.*continuable/],
    ['for a persona that it would ignore', {}, {}, { persona: 'A heron.' }, /UNSUPPORTED_CAPABILITY.*persona/],
    ['for a model that it would ignore', {}, { entry: { model: 'm' } }, {}, /UNSUPPORTED_CAPABILITY.*choice of model/],
  ] as const)('%s', async ([, fake, settings, options, why]) => {
    const { world, begin } = await withFake('acp', fake, settings)
    await expect(begin(DONE, options)).rejects.toThrow(why)
    expect(world.logs()).toEqual([])
  })
})

test.for([
  ['.opencode/plugin/p.ts', ''],
  ['opencode.json', '{"plugin": ["./p.js"]}'],
  ['.opencode/opencode.jsonc', '// ours\n{"plugins": [{"package": "p"}],}'],
])('opencode is refused below a folder whose %s would run a plugin', async ([file, text]) => {
  const { world, run } = await withFake('acp', OPENCODE)
  world.write(file, text)
  world.write('inner/.keep', '')
  await expect(run(DONE, { cwd: 'inner' })).rejects.toThrow(/UNAUTHORIZED: opencode would run the plugins/)
})

test("opencode keeps the denials of each of the user's files", async () => {
  const { world, run } = await withFake('acp', OPENCODE)
  const bash = (file: string, rules: object) =>
    world.write(join(world.home, file), JSON.stringify({ permission: { bash: rules } }))
  bash('.config/opencode/opencode.json', { 'rm *': 'deny' })
  bash('.opencode/opencode.json', { 'git *': 'allow' })

  const { output } = await run([{ sayVariable: 'OPENCODE_CONFIG_CONTENT' }])

  expect(JSON.parse(output).agent['subagent-mcp'].permission.bash).toEqual({ 'rm *': 'deny', 'git *': 'ask' })
})

test("opencode keeps the model, variant and denials of the user's default agent, also from a Markdown file", async () => {
  const levels = ['low', 'high', 'default'].map((value) => ({ value }))
  const session = { configOptions: [{ id: 'effort', category: 'thought_level', options: levels }] }
  const { world, run, received } = await withFake('acp', { ...OPENCODE, session })
  world.write(join(world.home, '.config/opencode/opencode.json'), '{"default_agent": "careful"}')
  const header = 'model: lab/m\nvariant: high\npermission:\n  bash:\n    "rm *": deny'
  world.write(join(world.home, '.config/opencode/agents/careful.md'), `---\n${header}\n---\nBe careful.`)

  const { output } = await run([{ sayVariable: 'OPENCODE_CONFIG_CONTENT' }])

  const permission = { bash: { 'rm *': 'deny' } }
  expect(JSON.parse(output)).toMatchObject({ model: 'lab/m', agent: { 'subagent-mcp': { permission } } })
  expect(received('session/set_config_option').map(({ params }) => params.value)).toEqual(['high'])
})

test('opencode may keep its list of tasks when it is read-only', async () => {
  const { run } = await withFake('acp', OPENCODE)
  const ask = { toolCallId: 'c', kind: 'other', title: 'todowrite' }
  expect((await run([{ ask }], { sandbox: 'read-only' })).output).toBe('allow_once')
})

test('Gemini does not trust a folder whose .env steers it after a byte order mark', async () => {
  const { world, run } = await withFake('acp', GEMINI)
  world.write('.env', '\ufeffGEMINI_MODEL=other\n')
  expect((await run([{ sayVariable: 'GEMINI_CLI_TRUST_WORKSPACE' }])).output).toBe('false')
})

describe("opencode's own record of a turn", () => {
  const tokens = { input: 10, output: 5, reasoning: 2, cache: { read: 30, write: 4 } }
  const kept = (finish: string, more = {}) => ({ keep: { finish, tokens, ...more } })
  const usage = { input_tokens: 88, cached_input_tokens: 60, output_tokens: 14 }

  test.for([
    ['completed', [kept('length'), kept('stop')]],
    ['max-tokens', [kept('tool-calls'), kept('length')]],
    ['error', [kept('tool-calls'), kept('tool-calls'), { fail: 'overloaded' }]],
  ] as const)(
    'gives the usage of all its requests, and no earlier one, when it ends as %s',
    async ([reason, steps]) => {
      const { run } = await withFake('acp', OPENCODE)
      const earlier = kept('stop', { time: { created: 1 } })
      expect(await run([earlier, ...DONE, ...steps])).toMatchObject({ stop_reason: reason, output: 'done', usage })
    },
  )

  test('is not needed for an answer, which then says what is unknown', async () => {
    const { run } = await withFake('acp', { ...OPENCODE, apiFails: true })
    const reply = { stopReason: 'end_turn', usage: { inputTokens: 7, outputTokens: 3 } }
    expect(await run([...DONE, { reply }])).toMatchObject({
      stop_reason: 'completed',
      usage: { input_tokens: 7, output_tokens: 3 },
      notes: expect.arrayContaining([expect.stringMatching(/usage may be too low.*status 401/)]),
    })
  })
})

describe('Gemini', () => {
  const REPLIED = { update: { sessionUpdate: 'usage_update', used: 15, size: 1000 } }

  test('has the tokens of a failed turn counted', async () => {
    const { run } = await withFake('acp', GEMINI)
    expect(await run([REPLIED, REPLIED, { fail: 'overloaded' }])).toMatchObject({ usage: { input_tokens: 30 } })
  })

  test('is held to maxStepsPerTurn when it shows no tool call between its requests', async () => {
    const { run } = await withFake('acp', GEMINI, { limits: { maxStepsPerTurn: 2 } })
    expect(await run([REPLIED, ...DONE, REPLIED])).toMatchObject({ stop_reason: 'completed' })
    expect(await run([REPLIED, REPLIED, ...DONE, REPLIED])).toMatchObject({ stop_reason: 'limit' })
  })

  test('that is too old to mark its responses or to keep a session still completes, as one-shot', async () => {
    const { run, begin } = await withFake('acp', { offer: { agentInfo: { name: 'gemini-cli', version: '0.61.0' } } })
    expect(await run(DONE)).toMatchObject({
      stop_reason: 'completed',
      notes: expect.arrayContaining([expect.stringMatching(/0\.61\.0, which cannot continue a child/)]),
    })
    await expect(begin(DONE)).rejects.toThrow(/UNSUPPORTED_CAPABILITY.*continuable/)
  })

  test('that answers while an interrupt ends its process gets the next message in a new one', async () => {
    const { world, begin, send } = await withFake('acp', GEMINI)
    const call = { sessionUpdate: 'tool_call', toolCallId: 'c', title: 'sleep', kind: 'execute', status: 'completed' }
    const id = await begin([{ untilSignal: call }])
    await expect.poll(() => world.events(id).map(({ type }) => type)).toContain('tool-result')

    const next = await send(id, [...DONE, REPLIED], { interrupt: true })

    expect(next).toMatchObject({ stop_reason: 'completed', output: 'done' })
  })

  test('with a full context is not told to go on', async () => {
    const { run } = await withFake('acp', GEMINI)
    expect(await run([{ reply: { stopReason: 'max_tokens' } }])).toMatchObject({
      stop_reason: 'error',
      diagnostic: expect.stringMatching(/context\. Start a new agent/),
    })
  })
})

test('gives the instructions again after the agent refused the prompt that held them', async () => {
  const { begin, send, settled, received } = await withFake('acp')
  const id = await begin([{ reply: { stopReason: 'refusal' } }])
  await settled(id)

  await send(id, DONE)
  await send(id, DONE)

  const told = received('session/prompt').map(({ params }) => params.prompt[0].text.includes('You are a subagent'))
  expect(told).toEqual([true, true, false])
})

test('a sandboxed child cannot start an ACP agent', async () => {
  const { world, runtime, run, received } = await withFake('acp')
  world.model.script = () => ({ after: 'hang' })
  const { id: parent } = await runtime.start({ provider: 'spawn', prompt: 'wait' })

  await expect(run(DONE, { parent })).rejects.toThrow(/UNAUTHORIZED.*workspace-write sandbox cannot start it/)
  expect(received('initialize')).toEqual([])
})

test('asks an agent once what it offers, away from the workspace, and never calls an unclean stop completed', async () => {
  const { world, run, received } = await withFake('acp')
  const failedCall = { sessionUpdate: 'tool_call', toolCallId: 'c', title: 'x', status: 'failed' }
  const ending = (stopReason: unknown) => [{ say: 'part' }, { reply: { stopReason } }]
  const cases = [
    [[{ print: 'a stray line' }, ...DONE], 'completed', undefined],
    [ending('max_tokens'), 'max-tokens', /cut off/],
    [ending('novel'), 'error', /unknown reason "novel"/],
    [[], 'error', /gave no answer/],
    [[{ say: '\n' }], 'error', /gave no answer/],
    [[{ say: 'part' }, { update: { ...failedCall, status: 'pending' } }], 'error', /middle of a tool call/],
    [[{ say: 'part' }, { update: failedCall }], 'error', /failed or was refused/],
    [[{ say: 'part' }, { die: 'out of memory' }], 'error', /code 3.*out of memory/],
  ] as const

  const results = await Promise.all(cases.map(([steps]) => run([...steps])))

  expect(results.map(({ stop_reason, diagnostic }) => [stop_reason, diagnostic])).toEqual(
    cases.map(([, reason, why]) => [reason, why && expect.stringMatching(why)]),
  )
  expect(results.at(-1)?.output).toBe('part')
  expect(received('initialize').filter(({ cwd }) => cwd !== world.workspace)).toHaveLength(1)
})

test('logs a call once, though the agent adds to it after its result', async () => {
  const { world, run } = await withFake('acp')
  const call = { sessionUpdate: 'tool_call', toolCallId: 'c', title: 'x', status: 'completed' }
  const late = { sessionUpdate: 'tool_call_update', toolCallId: 'c', title: 'y' }

  const { agent_id, stop_reason } = await run([{ update: call }, ...DONE, { update: late }])

  expect(stop_reason).toBe('completed')
  expect(world.events(agent_id).filter(({ type }) => type === 'tool-result')).toHaveLength(1)
})

test('says how to log in', async () => {
  const { run } = await withFake('acp', { loggedOut: { code: -32000, message: 'Authentication required' } })
  expect((await run(DONE)).diagnostic).toMatch(/Authentication required\. To log in.*providers\.fake\.passEnv/)
})

test('gives persona, model, mode and our tools again on resume, and logs no replayed history', async () => {
  const agentCapabilities = { mcpCapabilities: { http: true }, sessionCapabilities: { resume: {}, systemPrompt: {} } }
  const modes = { currentModeId: 'auto', availableModes: [{ id: 'auto' }, { id: 'default' }] }
  const session = { modes, configOptions: [{ id: 'llm', category: 'model' }] }
  const { world, begin, send, settled, received } = await withFake('acp', { offer: { agentCapabilities }, session })
  const id = await begin(DONE, { persona: 'A heron.', model: 'm' })
  await settled(id)

  expect(await send(id, [{ say: 'again' }])).toMatchObject({ stop_reason: 'completed', output: 'again' })

  const [first, second] = [received('session/new').at(-1).params, received('session/resume')[0].params]
  expect(second.systemPrompt.content[0].text).toMatch(/You are a subagent.*A heron\./s)
  expect(second.mcpServers[0].headers).not.toEqual(first.mcpServers[0].headers)
  expect(received('session/set_mode').map(({ params }) => params.modeId)).toEqual(['default', 'default'])
  const setForChild = received('session/set_config_option').filter(({ cwd }) => cwd === world.workspace)
  expect(setForChild.map(({ params }) => params.value)).toEqual(['m', 'm'])
  expect(JSON.stringify(world.events(id))).not.toContain('replayed')
})

test('starts afresh only while the agent holds no history to lose', async () => {
  const { begin, send, settled } = await withFake('acp', { forgets: true })
  const id = await begin([{ die: 'before any work' }])
  await settled(id)

  expect(await send(id, DONE)).toMatchObject({ stop_reason: 'completed' })
  expect((await send(id, DONE)).diagnostic).toMatch(/^NOT_RESUMABLE: .*no such session/)
})

test('never starts blank once it has allowed the agent a call', async () => {
  const { begin, send, settled } = await withFake('acp', { forgets: true })
  const id = await begin([{ ask: { toolCallId: 'c', kind: 'execute' }, quiet: true }, { die: 'in the command' }])
  await settled(id)

  expect((await send(id, DONE)).diagnostic).toMatch(/^NOT_RESUMABLE: /)
})

test("answers each permission request from the child's rights", async () => {
  const offer = { agentCapabilities: { mcpCapabilities: { http: true } } }
  const { world, run } = await withFake('acp', { offer }, { allowedDomains: ['*.example.test', 'Port.test:443'] })
  symlinkSync(world.home, join(world.workspace, 'link'))
  const at = (kind: string, ...paths: string[]) => ({ kind, locations: paths.map((path) => ({ path })) })
  const sandboxes = ['read-only', 'workspace-write']
  const cases = [
    [{ name: 'mcp__sub__list_agents' }, sandboxes],
    [at('read', 'a.txt'), sandboxes],
    [{ kind: 'fetch', rawInput: { url: 'https://docs.example.test/' } }, sandboxes],
    [{ kind: 'fetch', rawInput: { url: 'https://port.test/' } }, sandboxes],
    [{ kind: 'execute', title: 'mcp.sub.list_agents' }, sandboxes],
    [{ kind: 'execute', title: 'sub_list_agents', rawInput: { command: 'make' } }, ['workspace-write']],
    [at('edit', 'a.txt'), ['workspace-write']],
    [{ kind: 'execute', title: 'make' }, ['workspace-write']],
    [at('move', 'a.txt', '../b.txt'), []],
    [at('edit', 'link/a.txt'), []],
    [{ ...at('edit', '.git/config'), title: 'sub_list_agents' }, []],
    [at('edit'), []],
    [at('read', world.settingsFile), []],
    [{ kind: 'fetch', rawInput: { url: 'https://elsewhere.test/' } }, []],
    [{ kind: 'read', rawInput: { file_path: '../c.txt' } }, []],
    [{ kind: 'search', rawInput: { path: world.home } }, []],
    [{ kind: 'fetch', rawInput: { url: 'https://port.test:8443/' } }, []],
    [{ kind: 'fetch', rawInput: { url: 'file://docs.example.test/a.txt' } }, []],
    [{ name: 'mcp__other__list_agents' }, []],
  ] as [object, string[]][]
  const steps = cases.map(([call], index) => ({ ask: { toolCallId: `c${index}`, title: `call ${index}`, ...call } }))

  for (const sandbox of sandboxes) {
    const { agent_id, denied } = await run(steps, { sandbox })
    const said = JSON.stringify(world.events(agent_id).filter(({ type }) => type === 'assistant'))
    const expected = cases.map(([, allowed]) => (allowed.includes(sandbox) ? 'allow_once' : 'reject_once'))
    expect(said.match(/(allow|reject)_\w+/g)).toEqual(expected)
    expect(denied).toHaveLength(expected.filter((answer) => answer === 'reject_once').length)
  }
})

test('takes JSON text as the value of an agent that cannot reach our tools, and counts cached tokens once', async () => {
  const { run } = await withFake('acp')
  const answer = (text: string, inputTokens: number) => {
    const usage = { inputTokens, cachedReadTokens: 40, outputTokens: 7, totalTokens: 107 }
    return run([{ say: text }, { reply: { stopReason: 'end_turn', usage } }], {
      outputSchema: { type: 'object', required: ['count'] },
    })
  }

  const [good, bad] = await Promise.all([answer('```json\n{"count":3}\n```', 100), answer('{}', 60)])

  const usage = { input_tokens: 100, cached_input_tokens: 40, output_tokens: 7 }
  expect(good).toMatchObject({ stop_reason: 'completed', structured: { count: 3 }, usage })
  expect(bad).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining('count'), usage })
})

test('ends the process of an agent that ignores an interrupt, and resumes it for the next message', async () => {
  const { runtime, begin, settled, received } = await withFake('acp')
  const id = await begin([{ say: 'part' }, { hang: true }])
  await expect.poll(() => received('session/prompt')).toHaveLength(1)

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true })
  try {
    await runtime.followup(id, JSON.stringify(DONE), { interrupt: true })
    await expect.poll(() => received('session/cancel')).toHaveLength(1)
    vi.advanceTimersByTime(3000)
  } finally {
    vi.useRealTimers()
  }

  expect(await settled(id)).toMatchObject({
    output: 'done',
    earlier_turns: [{ stop_reason: 'aborted', output: 'part' }],
  })
  expect([received('session/cancel').length, received('session/load').length]).toEqual([1, 1])
})
