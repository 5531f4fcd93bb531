import { describe, expect, onTestFinished, test } from 'vitest'
import { digestOf, withDigest } from '../../src/runtime/contract/origin.ts'
import { calling, plays, stage } from '../rules/stage.ts'
import { gate } from '../support/gate.ts'
import { type ModelRequest, startScriptedModel } from '../support/scripted-model.ts'
import { call, hostStage, result, user } from './host.ts'

const texts = (request: ModelRequest | undefined) => request?.messages.map(({ text }) => text)
const FORK = { prompt: 'task', provider: 'fork' }

test("a call's arguments are hashed only when its origin is passed on, and then once", () => {
  let reads = 0
  const origin = withDigest({ client: 'host' }, { prompt: { toJSON: () => (reads++, 'task') } })
  expect([origin.client, reads]).toEqual(['host', 0])

  const digest = digestOf({ prompt: 'task' })
  expect([JSON.parse(JSON.stringify(origin)), origin.digest, reads]).toEqual([{ client: 'host', digest }, digest, 1])
})

test('a fork of the host on our loop has its conversation and its own persona, and knows that it is the fork', async () => {
  const s = await hostStage({ script: ({ input }) => (input.endsWith('mute') ? '' : 'ok') })

  const input = { ...FORK, persona: 'A pirate.' }
  const { agent_id, notes } = await s.call('subagent', { ...input, _subagent_origin: { id: 1 } }, { thread: 't' })
  const mute = await s.call('subagent', { ...FORK, prompt: 'mute' })

  expect(s.origins[0]).toEqual({ client: 'own-host', meta: { thread: 't' }, added: { id: 1 }, digest: digestOf(input) })
  expect(notes).toBeUndefined()
  expect(s.requests[0]?.system).toContain('A pirate.')
  expect(texts(s.requests[0])).toEqual([
    'the word is pelican',
    'noted',
    'now fork',
    '',
    expect.stringContaining('Do not make it again'),
    expect.any(String),
    expect.stringMatching(/^\[You are a fork.*do not make that call again.*\]\n\ntask$/),
  ])
  expect(s.world.events(agent_id)[0]).toMatchObject({ format: 2 })
  expect(mute.result.output).toBe('')
})

test("a fork that names no provider runs natively on the host's program, and so does fork with no model", async () => {
  const s = await hostStage()

  const { agent_id } = await s.call('subagent', { prompt: 'task', fork_from: 'parent' })
  await s.call('subagent', { prompt: 'task', fork_from: 'parent', model: 'compatible/other' })
  await s.call('subagent', { prompt: 'task', fork_from: 'parent', tools: ['grep'] })
  delete s.world.env.SUBAGENT_MODEL
  await s.reopenAs('own-host')
  await s.call('subagent', FORK)

  expect(s.seeds).toMatchObject([1, 2].map(() => ({ native: { session: 's1' }, entries: { length: 5 } })))
  expect(s.world.events(agent_id)[1]).toMatchObject({ provider: 'own', model: 'its-model' })
  expect(s.requests.map(({ model }) => model)).toEqual(['other', 'scripted'])
})

test("a model's alias that only our loop knows is not sent to the host's program", async () => {
  const s = await hostStage()
  s.world.setSettings({ endpoints: { anthropic: { baseUrl: s.world.model.url } } })
  s.world.env.ANTHROPIC_API_KEY = 'dummy'
  await s.reopenAs('own-host')

  await s.call('subagent', { prompt: 'task', fork_from: 'parent', model: 'haiku' })

  expect(s.seeds).toEqual([])
  expect(s.requests).toMatchObject([{ model: expect.stringContaining('haiku') }])
})

test('a fork and its caller are told what did not fit', async () => {
  const s = await hostStage({ settings: { endpoints: { compatible: { contextTokens: 20_000 } } } })
  s.conversation.entries.unshift(user('read it'), call('a', 'Read', '{}'), result('a', 'x'.repeat(100_000)))

  const { result: settled } = await s.call('subagent', FORK)
  const refused = await s.call('subagent', { ...FORK, prompt: 'x'.repeat(50_000) })

  expect(settled.notes).toEqual([expect.stringContaining('lacks 1 long text in part')])
  expect(s.requests).toMatchObject([{ input: expect.stringContaining('lacks 1 long text in part') }])
  expect(refused.text).toMatch(/^LIMIT_EXCEEDED: .*no room.*fork_from/)
})

test('a conversation that is not found for certain is refused, and nothing starts', async () => {
  const s = await hostStage()
  s.conversation.entries = []
  expect((await s.call('subagent', FORK)).text).toMatch(/^UNAVAILABLE: The host has stored nothing.*fork_from/)

  await s.reopenAs('inspector')
  for (const input of [FORK, { prompt: 'x', fork_from: 'parent' }, { prompt: 'x', fork_context: true }])
    expect((await s.call('subagent', input)).text).toMatch(
      /^INVALID_ARGUMENT: The host "inspector" does not.*fork_from/,
    )
  expect(s.world.logs()).toEqual([])
})

describe('forkHost', () => {
  async function withOtherVendor(script?: Parameters<typeof startScriptedModel>[0]) {
    const other = await startScriptedModel()
    onTestFinished(() => other.close())
    const settings = { endpoints: { other: { api: 'openai-chat', baseUrl: other.url } } } as const
    return { s: await hostStage({ settings, script }), other, settings }
  }

  test('keeps the conversation from another vendor on every path, until the user widens it', async () => {
    const { s, other, settings } = await withOtherVendor(({ input }) =>
      input === 'spent' ? { status: 429, error: 'insufficient_quota' } : 'ok',
    )
    const { agent_id } = await s.call('subagent', FORK)
    const onProgram = await s.call('subagent', { prompt: 'x', fork_from: agent_id, provider: 'own' })
    const onLoop = await s.call('subagent', { prompt: 'x', fork_from: agent_id })
    const model = 'other/m'
    const attempts = [
      ['subagent', { ...FORK, model }],
      ['subagent', { prompt: 'x', fork_from: onProgram.agent_id, model }],
      ['subagent', { prompt: 'x', fork_from: onLoop.agent_id, model }],
      ['send_message', { agent_id, message: 'x', model, wait: true }],
    ] as const

    for (const [tool, input] of attempts)
      expect((await s.call(tool, input)).text).toMatch(/^UNAUTHORIZED: .*only to the vendor(?=.*"forkHost").*fork_from/)
    s.world.setSettings({ ...settings, fallbackModels: [model] })
    const spent = await s.call('send_message', { agent_id, message: 'spent', wait: true })
    expect(spent.result).toMatchObject({ stop_reason: 'error', notes: [expect.stringMatching(/other\/m.*forkHost/)] })
    expect(other.requests).toEqual([])

    s.world.setSettings({ ...settings, forkHost: 'any' })
    for (const [tool, input] of attempts) await s.call(tool, input)
    expect(other.requests.map(({ task }) => task)).toEqual(attempts.map(() => 'the word is pelican'))
  })

  test("a fork's own fork is told what it is, and a refusal names a fix that the fork can use", async () => {
    const inputs = [
      { ...FORK, prompt: 'inner' },
      { prompt: 'x', fork_from: 'parent', model: 'other/m' },
      { prompt: 'x', fork_from: 'parent', provider: 'own' },
    ]
    const { s } = await withOtherVendor(({ messages }) =>
      messages.at(-1)?.text.endsWith('task') ? { calls: inputs.map((input) => ({ name: 'subagent', input })) } : 'ok',
    )
    s.program.vendor = 'another'

    await s.call('subagent', FORK)

    expect(s.requests[1]?.input).toMatch(/^\[You are a fork.*inner$/s)
    expect(texts(s.requests.at(-1))?.slice(-2)).toEqual([
      expect.stringMatching(/^UNAUTHORIZED: .*Leave out model/),
      expect.stringMatching(/^UNAUTHORIZED: .*Pass fork_from "parent" with provider "fork" and no model/),
    ])
  })

  test('refuses where the vendor is not certain, and with "never" reads nothing', async () => {
    const s = await hostStage()
    const { agent_id } = await s.call('subagent', FORK)
    s.conversation.vendor = undefined
    expect((await s.call('subagent', { prompt: 'x', fork_from: 'parent' })).text).toMatch(
      /^UNAUTHORIZED: .*for certain/,
    )

    s.world.setSettings({ forkHost: 'never' })
    for (const fork_from of ['parent', agent_id])
      expect((await s.call('subagent', { prompt: 'x', fork_from })).text).toMatch(/^UNAUTHORIZED: .*"never".*fork_from/)
    expect(s.origins).toHaveLength(2)
  })
})

test("a workflow's step forks the conversation as it was at the call, also after a restart", async () => {
  const first = gate()
  const s = await hostStage({ script: ({ input }) => (input === 'first' ? first.pass().then(() => 'ok') : 'ok') })
  const script = "await agent('first'); return agent('second', { provider: 'fork' })"

  const { agent_id } = await s.call('workflow', { script, run_in_background: true })
  await first.reached
  s.conversation.entries = [user('a later conversation')]
  await s.reopenAs('own-host')
  first.open()
  await s.call('wait_agent', { agent_ids: [agent_id] })
  await s.call('workflow', { script: "return agent('plain')" })

  expect([...new Set(s.requests.map(({ task }) => task))]).toEqual(['first', 'the word is pelican', 'plain'])
  expect(s.origins).toHaveLength(1)
})

test('an agent that forks "parent" passes on its open turn too, in the bytes that it sent itself', async () => {
  const s = await stage({
    script: plays({
      go: [calling('read_file', { path: 'a.txt' }), calling('subagent', { prompt: 'task', fork_from: 'parent' })],
    }),
  })
  s.world.write('a.txt', 'pelican')
  await s.run('go')

  const [, own, fork] = s.world.model.requests
  expect((fork.body.messages as unknown[]).slice(0, 4)).toEqual(own?.body.messages)
  expect(texts(fork)?.slice(3)).toEqual([
    '',
    expect.stringContaining('Do not make it again'),
    expect.any(String),
    expect.stringMatching(/^\[You are a fork.*task$/s),
  ])
})
