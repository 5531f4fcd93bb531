import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { withFake } from './with-fake.ts'

const END = { end: { kind: 'completed' } }
const DONE = [{ say: 'done' }, END]

describe('a start on DeepSeek Harness is refused, and leaves nothing,', () => {
  test.for([
    ['when it is missing', {}, { entry: { command: 'no-such-dsh' } }, /was not found.*npm install/],
    ['without consent', {}, { entry: { sandbox: undefined } }, /"sandbox": "provider-managed"/],
    ['when it dies at once', { start: 'die' }, {}, /NO_PROVIDER.*code 3.*no such option/],
    ['when it prints garbage', { start: 'garbage' }, {}, /does not speak the protocol/],
    ['when it is silent', { start: 'silent' }, { limits: { maxSilentSeconds: 0.05 } }, /did not answer within/],
    ['when it is another program', { name: 'other' }, {}, /not the SDK runtime/],
    [
      'with neither the profile nor the bridge',
      { noProfile: true },
      {},
      /install @deepseek-ai\/dsh-sdk-jsonrpc-server/,
    ],
    ['as continuable on a version that cannot resume', {}, {}, /UNSUPPORTED_CAPABILITY.*continuable/],
  ] as const)('%s', async ([, fake, settings, why]) => {
    const { world, begin } = await withFake('dsh-sdk', fake, settings)
    await expect(begin(DONE)).rejects.toThrow(why)
    expect(world.logs()).toEqual([])
  })
})

test('gives the stop reason of its own session, and leaves no file with a token', async () => {
  const { world, run } = await withFake('dsh-sdk')
  const failing = (code: string) => [{ end: { kind: 'error', error: { message: 'it said so', code } } }]
  const cases = [
    [[{ end: { kind: 'blocked' } }], 'refusal', /blocked/],
    [failing('AUTH'), 'error', /it said so.*DEEPSEEK_API_KEY/],
    [failing('CONTENT_FILTER'), 'refusal', /declined/],
    [failing('CONTEXT_WINDOW_EXCEEDED'), 'error', /start a new agent/],
    [failing('QUOTA'), 'error', /Add credit/],
    [[{ end: { kind: 'novel' } }], 'error', /"novel"/],
    [[{ say: 'of another', ...END, as: 'another-session' }], 'error', /without ending its turn/],
    [[{ die: 'out of memory' }], 'error', /code 3.*out of memory/],
  ] as const

  const results = await Promise.all(cases.map(([steps]) => run([{ say: 'part' }, ...steps])))

  expect(results.map(({ stop_reason, output, diagnostic }) => [stop_reason, output, diagnostic])).toEqual(
    cases.map(([, reason, why]) => [reason, 'part', expect.stringMatching(why)]),
  )
  expect(readdirSync(join(world.dataDir, 'launch'))).toEqual([])
})

test('counts the request that compacts its conversation', async () => {
  const { run } = await withFake('dsh-sdk')
  const usage = { inputTokens: 10, cacheReadTokens: 30, outputTokens: 5 }
  expect(await run([{ event: ['compaction/summary', { usage }] }, ...DONE])).toMatchObject({
    usage: { input_tokens: 40, cached_input_tokens: 30, output_tokens: 5 },
  })
})

test('continues the same session after an interrupt, on a version that can resume', async () => {
  const { world, runtime, begin, settled, received } = await withFake('dsh-sdk', { resumes: true })
  const id = await begin([{ say: 'part' }, { hang: true }], { model: 'lab/some/model' })
  await expect.poll(() => JSON.stringify(world.events(id))).toContain('"text":"part"')
  const write = [
    { event: ['tool/call', { callId: 'c', name: 'write', arguments: '{"file_path":"a.txt"}' }] },
    { event: ['tool/result', { message: { toolCallId: 'c', content: [{ type: 'text', text: 'ok' }] } }] },
  ]

  await runtime.followup(id, JSON.stringify([...write, ...DONE]), { interrupt: true })

  expect(await settled(id)).toMatchObject({
    output: 'done',
    changed_files: ['a.txt'],
    earlier_turns: [{ stop_reason: 'aborted', output: 'part' }],
  })
  const ids = [...received('session/prompt'), received('session/resume').at(-1)].map(({ params }) => params.sessionId)
  expect(ids).toEqual([ids[0], ids[0], ids[0]])
  expect(received('initialize').at(-1).params).toEqual({ cwd: world.workspace, provider: 'lab', model: 'some/model' })
})

test('runs a steer next, once and before the queue, and says so, on a version that can resume', async () => {
  const { world, runtime, begin, settled } = await withFake('dsh-sdk', { resumes: true })
  const id = await begin([{ say: 'part' }, { hang: true }])
  await expect.poll(() => JSON.stringify(world.events(id))).toContain('"text":"part"')
  const say = (text: string, how = {}) => runtime.followup(id, JSON.stringify([{ say: text }, END]), how)

  await say('queued')
  const { delivery } = await say('steered', { steer: true })
  await say('last', { interrupt: true })

  expect(delivery).toMatchObject({ as: 'turn', ahead: 0, whyNotSteered: expect.stringContaining('cannot take') })
  const { earlier_turns = [], output } = await settled(id)
  expect([...earlier_turns.map((turn) => turn.output), output]).toEqual(['part', 'steered', 'queued', 'last'])
})

test('never starts blank when the session is lost', async () => {
  const { begin, send, settled, received } = await withFake('dsh-sdk', { resumes: true, forgets: true })
  const id = await begin(DONE)
  await settled(id)

  expect((await send(id, DONE)).diagnostic).toMatch(/^NOT_RESUMABLE: .*no such session/)
  expect(received('session/prompt')).toHaveLength(1)
})
