import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createStage, outputs } from './stage.ts'

const MB = 1024 * 1024
const nested = (levels: number): object =>
  levels === 0 ? { type: 'string' } : { type: 'object', properties: { a: nested(levels - 1) } }

test('bad arguments get their code, cause and fix, and create nothing', async () => {
  const { host, world } = await createStage()
  world.write('file.txt', '')
  symlinkSync(world.home, join(world.workspace, 'way-out'))
  const starts: [object, RegExp][] = [
    [{ prompt: '' }, /^INVALID_ARGUMENT: prompt is blank\. Give/],
    [{ prompt: ' \n\t' }, /^INVALID_ARGUMENT: prompt is blank\. Give/],
    [{ prompt: undefined }, /^INVALID_ARGUMENT: prompt: .*expected string.*Correct/],
    [{ mode: 'forever' }, /^INVALID_ARGUMENT: mode: .*"one-shot".*Correct/],
    [{ tools: Array(5000).fill(1) }, /^INVALID_ARGUMENT: tools\.0: .*Correct the arguments and call again\.$/],
    [{ tools: ['Peruse'] }, /^INVALID_ARGUMENT: There is no tool "Peruse".*read_file/],
    [{ cwd: 'missing' }, /^INVALID_ARGUMENT: cwd .*missing is not an existing folder\. Correct/],
    [{ cwd: 'file.txt' }, /^INVALID_ARGUMENT: cwd .*not an existing folder/],
    [{ cwd: '😀'.repeat(9000) }, /^INVALID_ARGUMENT: cwd .*not an existing folder\. Correct it, or leave it out\.$/],
    [{ cwd: '..' }, /^UNAUTHORIZED: .*outside the workspace.*"allowedRoots" in .*config\.json/],
    [{ cwd: 'way-out' }, /^UNAUTHORIZED: .*outside the workspace/],
    [{ sandbox: 'full-access' }, /^UNAUTHORIZED: .*wider.*"sandbox" in .*config\.json/],
    [{ provider: 'nope' }, /^NO_PROVIDER: .*"nope".*spawn/],
    [{ provider: 'fork' }, /^INVALID_ARGUMENT: .*fork_from/],
    [{ agent: 'nope' }, /^UNKNOWN_AGENT: .*"nope".*"definitions"/],
    [{ model: 'nowhere/m' }, /^INVALID_ARGUMENT: .*unknown endpoint.*"endpoints" in .*config\.json/],
    [{ model: 'openai/m' }, /^UNAUTHORIZED: .*not enabled.*"endpoints" in .*config\.json/],
    [{ prompt: 'é'.repeat(2 * MB + 1) }, /^LIMIT_EXCEEDED: prompt is over 4 MB\. Put/],
    [{ prompt: 'x'.repeat(12 * MB) }, /^LIMIT_EXCEEDED: prompt is over 4 MB\. Put/],
    [{ output_schema: nested(20) }, /^LIMIT_EXCEEDED: .*32 levels\. Flatten/],
    [{ output_schema: { description: 'x'.repeat(65 * 1024) } }, /^LIMIT_EXCEEDED: .*64 KB\. Shorten/],
    [{ output_schema: { type: 'array' } }, /^INVALID_ARGUMENT: .*"object" at its root\. Wrap/],
    [{ output_schema: { required: 3 } }, /^INVALID_ARGUMENT: .*not a valid JSON Schema.*Correct/],
  ]
  const unknown = /^UNKNOWN_AGENT: There is no agent .*list_agents/
  const calls: [string, object, RegExp][] = [
    ...starts.map(([args, text]): [string, object, RegExp] => ['subagent', { prompt: 'go', ...args }, text]),
    ['send_message', { agent_id: 'sa_nobody', message: 'hi' }, unknown],
    [
      'send_message',
      { agent_id: 'sa_nobody', message: 'x'.repeat(4 * MB + 1) },
      /^LIMIT_EXCEEDED: message is over 4 MB/,
    ],
    ['interrupt_agent', { agent_id: '../../config' }, unknown],
    ['read_agent', { agent_id: 'task-7' }, unknown],
    ['wait_agent', { agent_ids: ['sa_nobody'] }, unknown],
    ['wait_agent', { timeout_seconds: -1 }, /^INVALID_ARGUMENT: timeout_seconds: /],
    ['list_agents', { cursor: 'page 2' }, /^INVALID_ARGUMENT: That cursor .*without it/],
    ['list_agents', { scope: 'definitions', cursor: 'page 2' }, /^INVALID_ARGUMENT: That cursor .*next_cursor/],
    ['report', { output: 'hello' }, /^UNAUTHORIZED: .*you are the root.*Answer the user/],
  ]

  for (const [name, args, text] of calls) {
    const reply = await host.call(name, args)
    expect.soft(reply).toMatchObject({ isError: true, text: expect.stringMatching(text), structured: undefined })
    expect.soft(reply.text.length).toBeLessThanOrEqual(1000)
    expect.soft(reply.text).not.toMatch(/\p{Surrogate}/u)
  }
  expect(world.logs()).toEqual([])
  expect(world.model.requests).toEqual([])
})

test('a refused follow-up or read leaves the agent as it was', async () => {
  const { host, world } = await createStage()
  const { agent_id, status } = await host.call('subagent', { prompt: 'once', mode: 'one-shot' })
  const refusal = async (name: string, args: object) => (await host.call(name, { agent_id, ...args })).text

  expect(status).toBe('done')
  expect(await refusal('send_message', { message: 'again' })).toMatch(/^NOT_RESUMABLE: .*one-shot.*fork_from/)
  expect(await refusal('send_message', { message: ' ' })).toMatch(/^INVALID_ARGUMENT: message is blank/)
  expect(await refusal('read_agent', { cursor: '999' })).toMatch(/^INVALID_ARGUMENT: .*past the end/)
  expect(world.events(agent_id).filter(({ type }) => type === 'message')).toHaveLength(1)
})

test('broken or incomplete settings still list the tools, and a mended file applies to the next call', async () => {
  const { host, world } = await createStage()
  world.write(world.settingsFile, '{ "limits": { "maxDepth": "deep" }')
  const blank = { SUBAGENT_MODEL: '', SUBAGENT_PROVIDER: 'spawn' }
  const second = await world.server({ env: blank })
  const start = async () => (await second.call('subagent', { prompt: 'go' })).text

  const [subagent, ...others] = second.tools
  const withModel = { ...subagent, description: `${subagent.description}\nModels: compatible/scripted.` }
  expect([withModel, ...others]).toEqual(host.tools)
  expect(await start()).toMatch(/^BAD_CONFIG: .*config\.json/)
  world.write(world.settingsFile, '{ "limits": { "maxDepth": "deep" } }')
  expect(await start()).toMatch(/^BAD_CONFIG: .*config\.json.*limits\.maxDepth/)
  world.setSettings({})
  expect(await start()).toMatch(/^NO_PROVIDER: .*SUBAGENT_MODEL/)
  world.setSettings({ model: 'nowhere/m' })
  expect(await start()).toMatch(/^BAD_CONFIG: .*unknown endpoint.*"endpoints"/)
  world.setSettings({
    model: 'lab/m',
    endpoints: { lab: { api: 'openai-chat', baseUrl: world.model.url, apiKeyEnv: 'LAB_KEY' } },
  })
  expect(await start()).toMatch(/^BAD_CONFIG: .*no API key\. Set LAB_KEY/)
  world.setSettings({ model: 'compatible/m', limits: { maxDepth: 0 } })
  expect(await start()).toMatch(/^DEPTH_EXCEEDED: .*depth 1.*limits\.maxDepth \(0\) in .*config\.json/)
  expect(world.logs()).toEqual([])

  world.setSettings({ model: 'compatible/m' })
  expect(await start()).toContain('> re: go')
})

test('a 401, a 429 and a broken stream are errors in the form of any result, and the child goes on', async () => {
  const failures = {
    unauthorized: [{ status: 401, error: 'Bad key dummy-key-for-tests' }, '', /HTTP 401.*SUBAGENT_API_KEY/],
    limited: [{ status: 429, headers: { 'retry-after': '0' } }, '', /HTTP 429.*maxOutageSeconds.*rate limit/],
    broken: [{ text: 'Half of it', after: 'break' }, 'Half of it', /broke off.*send the agent a message/],
  } as const
  const { host } = await createStage({
    script: ({ input }) => failures[input as keyof typeof failures]?.[0] ?? 'mended',
    settings: { limits: { maxOutageSeconds: 0 } },
  })

  for (const [prompt, [, output, diagnostic]] of Object.entries(failures)) {
    const reply = await host.call('subagent', { prompt })
    const { agent_id, result, text } = reply
    expect(reply).toMatchObject({
      isError: true,
      status: 'ready',
      message_id: expect.stringMatching(/^msg_/),
      notices: [],
    })
    expect(result).toMatchObject({
      agent_id,
      stop_reason: 'error',
      output,
      diagnostic: expect.stringMatching(diagnostic),
    })
    expect(text).toMatch(new RegExp(`${agent_id} .* ended: error`))
    expect(text).toContain(`> ${result.diagnostic}`)
    expect(JSON.stringify(reply)).not.toContain('dummy-key-for-tests')
    expect((await host.call('read_agent', { agent_id })).structured).toMatchObject({
      stop_reason: 'error',
      text: expect.stringMatching(diagnostic),
    })
    const waited = await host.call('wait_agent', { agent_ids: [agent_id] })
    expect([waited.isError, outputs(waited)]).toEqual([false, [output]])
    expect(await host.call('send_message', { agent_id, message: 'go on', wait: true })).toMatchObject({
      isError: false,
      result: { output: 'mended' },
    })
  }
})

test("a model's malformed tool call goes back to it as a tool error", async () => {
  const calls = [
    { name: 'subagent', input: '{"prompt": ' },
    { name: 'subagent', input: { prompt: 7 } },
  ]
  const { host, world } = await createStage({
    script: ({ results }) => (results.length > 0 ? results.toSorted().join('\n') : { calls }),
  })

  const { result } = await host.call('subagent', { prompt: 'go' })

  expect(result).toMatchObject({
    stop_reason: 'completed',
    output: expect.stringMatching(/^INVALID_ARGUMENT: prompt.*\n.*not valid JSON/),
  })
  expect(world.logs()).toHaveLength(1)
})
