import { APICallError, UnsupportedFunctionalityError } from '@ai-sdk/provider'
import { beforeEach, describe, expect, test, vi } from 'vitest'
import { chooseModel } from '../../src/providers/in-process/models/choice.ts'
import { describeFailure } from '../../src/providers/in-process/models/failure.ts'
import { textOf } from '../../src/runtime/contract/events.ts'
import { gate } from '../support/gate.ts'
import { signatureOf } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'
import { contextOf, envFor, MODELS, startChild } from './child.ts'

const sleep = vi.hoisted(() => vi.fn())
vi.mock('node:timers/promises', async (original) => {
  const real = await original()
  // Only the wait before a retry resolves to true.
  return { ...real, setTimeout: (...all) => (all[1] === true ? sleep : real.setTimeout)(...all) }
})
beforeEach(() => void sleep.mockReset().mockResolvedValue(true))

const waits = () => sleep.mock.calls.map(([ms]) => ms)
const error = (diagnostic) => ({ stopReason: 'error', diagnostic: expect.stringMatching(diagnostic) })
const said = (child) => child.facts('assistant').map(({ parts }) => textOf(parts))
const inTurn =
  (...replies) =>
  () =>
    replies.shift() ?? 'ok'
const WRITE = { name: 'write_file', input: { path: 'a', content: 'x' } }
const [ANTHROPIC, OPENAI, GOOGLE, DEEPSEEK, COMPATIBLE] = MODELS
const stream = (...frames) => ({ frames, after: 'stop' })
const googleQuota = (message, ...details) =>
  stream({ error: { code: 429, status: 'RESOURCE_EXHAUSTED', message, details } })
/** Once there is output, the SDK hands an error on as an event, and no longer throws it. */
const openaiError = (code, message, { late = false } = {}) =>
  stream(
    ...(late ? [{ type: 'response.output_item.added', output_index: 0, item: { type: 'reasoning', id: 'r' } }] : []),
    { type: 'error', sequence_number: 1, error: { type: code, code, message } },
  )

describe.for(MODELS)('%s', (model) => {
  test('a 401 ends the turn at once and names the key', async () => {
    const child = await startChild(() => ({ status: 401, error: 'bad key' }), { model })
    expect(await child.run('go')).toEqual(error(/HTTP 401: bad key\. Check \w+_API_KEY/))
    expect(child.requests).toHaveLength(1)
  })

  test('a 429 is retried after the wait that it asks for, and one that persists is an error', async () => {
    const child = await startChild(() => ({ status: 429, headers: { 'retry-after': '7' } }), { model })
    expect(await child.run('go')).toEqual(error(/HTTP 429.*5 attempts.*maxConcurrent/))
    expect(waits()).toEqual([7000, 7000, 7000, 7000])
    expect(child.requests).toHaveLength(5)
  })

  test.for(['break', 'stop'])(
    'a stream cut halfway (%s) is an error that keeps its text and runs no call',
    async (after) => {
      const child = await startChild(() => ({ text: 'half an ans', calls: [WRITE], after }), { model })
      expect(await child.run('go')).toEqual(error(/broke off.*send the agent a message/))
      expect(said(child)).toEqual(['half an ans'])
      expect(child.facts('tool-result')).toEqual([])
      expect(child.requests).toHaveLength(1)
    },
  )

  test('a stream that fails before any answer is retried', async () => {
    const child = await startChild(inTurn({ after: 'break' }, { after: 'stop' }, { status: 503 }), { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(said(child)).toEqual(['ok'])
  })

  test.for([
    ['length', 'max-tokens'],
    ['refusal', 'refusal'],
  ])('the finish reason %s ends the turn as %s, and runs no call', async ([finish, stopReason]) => {
    const child = await startChild(() => ({ text: 'so far', calls: [WRITE], finish }), { model })
    expect(await child.run('go')).toEqual({ stopReason, diagnostic: expect.stringContaining(model) })
    expect(said(child)).toEqual(['so far'])
    expect(child.facts('tool-result')).toEqual([])
  })

  test('an empty response is asked for again', async () => {
    const child = await startChild(inTurn({ reasoning: 'hm', text: '\n' }), { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(said(child)).toEqual(['ok'])
    expect(child.facts('note').filter(({ text }) => text.includes('empty response'))).toEqual([])
  })

  test('an interrupt hangs up, keeps the partial text and leaves a history to go on from', async () => {
    const child = await startChild(inTurn({ reasoning: 'hm', text: 'partial', calls: [WRITE], after: 'hang' }), {
      model,
    })
    const running = child.run('one')
    await expect.poll(() => child.streamed).toBe('partial')
    await child.interrupt()
    expect((await running).stopReason).toBe('aborted')
    await child.requests[0].closed

    await child.run('two')
    expect(child.requests[1].messages).toEqual([
      { role: 'user', text: 'one' },
      { role: 'assistant', text: 'partial' },
      { role: 'user', text: 'two' },
    ])
  })
})

describe('retries', () => {
  test('prefer retry-after-ms, and read a date', async () => {
    const headers = [
      { 'retry-after-ms': '250', 'retry-after': '9' },
      { 'retry-after': 'Tue, 01 Jan 2030 00:00:30 GMT' },
      { 'retry-after': 'Mon, 01 Jan 2029 00:00:00 GMT' },
    ]
    const child = await startChild(inTurn(...headers.map((headers) => ({ status: 429, headers }))))
    vi.spyOn(Date, 'now').mockReturnValue(Date.parse('2030-01-01T00:00:00Z'))
    await child.run('go')
    expect(waits()).toEqual([250, 30_000, 0])
  })

  test.for([
    [GOOGLE, googleQuota('Quota exceeded.', { retryDelay: '38s' }), 38_000],
    [GOOGLE, googleQuota('Please retry in 36.5s.', { retryDelay: '36s' }), 36_500],
    [OPENAI, openaiError('rate_limit_exceeded', 'Please try again in 250ms.', { late: true }), 250],
    [COMPATIBLE, { status: 429, error: 'Please try again in 0m7.5s.' }, 7500],
    [COMPATIBLE, { status: 429, error: 'Please try again in 7s.', headers: { 'retry-after': '8' } }, 8000],
    [COMPATIBLE, { status: 402, headers: { 'retry-after': '3' } }, 3000],
  ])('wait as long as %s asks, wherever it says so: %j', async ([model, reply, wait]) => {
    const child = await startChild(inTurn(reply), { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(waits()).toEqual([wait])
  })

  test.for([
    [GOOGLE, googleQuota('Retry in 9s.', { violations: [{ quotaId: 'RequestsPerDayPerModel' }] }), /daily quota/],
    [COMPATIBLE, stream({ error: { code: 402, message: 'No funds' } }), /No funds\. Add credit/],
    [OPENAI, openaiError('insufficient_quota', 'No funds', { late: true }), /No funds\. Add credit/],
  ])('are not spent on a lasting error within a stream of %s', async ([model, reply, diagnostic]) => {
    const child = await startChild(() => reply, { model })
    expect(await child.run('go')).toEqual(error(diagnostic))
    expect(child.requests).toHaveLength(1)
  })

  test('do not sit out a wait that is too long', async () => {
    const child = await startChild(() => ({ status: 429, headers: { 'retry-after': '3600' } }))
    expect(await child.run('go')).toEqual(error(/wait of 3600 s.*60 s/))
    expect(waits()).toEqual([])
  })

  test('back off from a server that is down, then name its address', async () => {
    const child = await startChild(() => 'ok')
    await child.world.model.close()
    expect(await child.run('go')).toEqual(error(/Could not reach http:\/\/127.*ECONNREFUSED.*SUBAGENT_BASE_URL/))
    expect(waits().map((ms) => Math.ceil(Math.log2(ms / 500) + 1))).toEqual([1, 2, 3, 4])
  })

  test('hold no slot while they wait, and end on an interrupt', async () => {
    const real = await vi.importActual('node:timers/promises')
    const waiting = gate()
    sleep.mockImplementation((...all) => {
      void waiting.pass()
      return real.setTimeout(...all)
    })
    const child = await startChild(() => ({ status: 503, headers: { 'retry-after': '60' } }))
    const running = child.run('go')
    await waiting.reached
    expect(child.slots).toBe(0)
    await child.interrupt()
    expect((await running).stopReason).toBe('aborted')
    expect(child.requests).toHaveLength(1)
  })

  test.for([
    [400, 'too long', /too long.*start a new agent/],
    [404, 'no such model', /model id "m".*SUBAGENT_BASE_URL/],
    [429, 'insufficient_quota', /Add credit/],
    [402, 'Insufficient Balance', /Add credit/],
    [400, 'Your credit balance is too low', /Add credit/],
    [400, 'You have reached your specified workspace API usage limits', /spending limit/],
    [429, 'You have reached your API usage limits', /spending limit/],
    [403, 'Budget limit exceeded', /spending limit/],
    [400, 'max_tokens: 128000 > 64000', /endpoints\.compatible\.maxOutputTokens/],
    [400, "Invalid schema for function 'mcp__a__b'", /mcp__a__b.*output_schema.*deny_tools/],
  ])('are not spent on HTTP %i %s', async ([status, message, diagnostic]) => {
    const child = await startChild(() => ({ status, error: message }))
    expect(await child.run('go')).toEqual(error(diagnostic))
    expect(child.requests).toHaveLength(1)
  })
})

test.for([
  ['sends no headers', () => new Promise(() => {})],
  ['stops sending', () => ({ after: 'hang' })],
])('a server that %s is waited for until maxSilentSeconds, and is not asked again', async ([, script]) => {
  const world = await createWorld({ script, settings: { limits: { maxSilentSeconds: 0.3 } } })
  const { result } = await (await world.runtime()).start({ prompt: 'go' })
  expect(await result).toMatchObject({ stop_reason: 'limit', diagnostic: expect.stringContaining('maxSilentSeconds') })
  expect(waits()).toEqual([])
})

test('an error as the first event of a stream throws nothing outside the turn', async () => {
  const child = await startChild(() => openaiError('server_error', 'Oops'), { model: OPENAI })
  expect(await child.run('go')).toEqual(error(/Oops.*5 attempts/))
})

const OPENING_ERRORS = [
  [ANTHROPIC, (message) => stream({ type: 'error', error: { type: 'api_error', message } })],
  [OPENAI, (message) => openaiError('server_error', message)],
]

test.for(OPENING_ERRORS)('%s: a response that is given up on is closed', async ([model, failing]) => {
  const child = await startChild(inTurn({ ...failing('Oops'), after: 'hang' }), { model })
  expect(await child.run('go')).toEqual({ stopReason: 'completed' })
  await child.requests[0].closed
})

test.for(OPENING_ERRORS)('%s: a stop as a response ends throws nothing outside the turn', async ([model, failing]) => {
  const replies = inTurn({ calls: [{ name: 'read_file', input: { path: 'big' } }] }, failing('prompt is too long'))
  const child = await startChild(replies, { model, settings: { limits: { maxStepsPerTurn: 2 } } })
  child.world.write('big', 'some words here and there\n'.repeat(1500))
  expect(await child.run('go')).toMatchObject({ stopReason: 'limit' })
})

test('a redirect is an error, and the key does not follow it', async () => {
  const child = await startChild(() => ({ status: 307, headers: { location: '/elsewhere/chat/completions' } }))
  expect(await child.run('go')).toEqual(error(/HTTP 307.*redirect.*SUBAGENT_BASE_URL/))
  expect(child.requests).toHaveLength(1)
})

test('the parent is told when what passes for the answer was followed by empty responses', async () => {
  const child = await startChild(inTurn({ text: 'Let me write it.', calls: [WRITE] }, '', ''))
  await child.send('go')
  expect(await child.settled()).toMatchObject({
    stop_reason: 'completed',
    output: 'Let me write it.',
    notes: expect.arrayContaining([expect.stringMatching(/empty response.*may be unfinished/)]),
  })
  expect(child.requests).toHaveLength(3)
})

test.for([
  [ANTHROPIC, stream({ type: 'error', error: { type: 'api_error', message: 'Blocked by content filtering policy' } })],
  [OPENAI, openaiError('invalid_prompt', 'Flagged as potentially violating our usage policy', { late: true })],
  [DEEPSEEK, { status: 400, error: 'Content Exists Risk' }],
  [COMPATIBLE, { status: 403, error: 'Your input was flagged for "violence"' }],
])('a content filter that %s reports as an error is a refusal, and is not asked again', async ([model, reply]) => {
  const child = await startChild(() => reply, { model })
  expect(await child.run('go')).toEqual({ stopReason: 'refusal', diagnostic: expect.stringMatching(/filter.*Reword/) })
  expect(child.requests).toHaveLength(1)
})

describe('a diagnostic', () => {
  const choice = chooseModel(contextOf({ model: COMPATIBLE }, envFor('http://127.0.0.1')), {})
  const causeOf = (fields) => describeFailure(new APICallError({ url: '', ...fields }), choice).cause

  test("gives the vendor's words behind OpenRouter's", () => {
    const data = { error: { message: 'Provider returned error', metadata: { raw: 'tools.3: bad name' } } }
    const answer = { statusCode: 400, responseHeaders: {}, responseBody: JSON.stringify(data), data }
    expect(causeOf({ ...answer, message: data.error.message })).toMatch(/returned error: tools\.3: bad name$/)
  })

  test('says why each address of a host failed', () => {
    const cause = new AggregateError([new Error('ECONNREFUSED ::1'), new Error('ETIMEDOUT 127.0.0.1')])
    expect(causeOf({ message: 'Cannot connect', cause })).toMatch(/ECONNREFUSED ::1, ETIMEDOUT 127\.0\.0\.1$/)
  })

  test('blames the schema, not the server, where the SDK cannot send it', () => {
    const { cause, fix } = describeFailure(new UnsupportedFunctionalityError({ functionality: '$ref' }), choice)
    expect(`${cause} ${fix}`).toMatch(/schema.*\$ref.*deny_tools/)
  })
})

describe('reasoning that the API no longer accepts', () => {
  const STALE = { status: 400, error: 'messages.1.content.0: The block is bound to a different conversation' }

  test('is dropped, so that a changed system prompt or tool list does not end a child for good', async () => {
    const child = await startChild(inTurn({ reasoning: 'hm', text: 'first' }, STALE), { model: ANTHROPIC })
    await child.run('one')
    expect(await child.run('two')).toEqual({ stopReason: 'completed' })
    expect(child.requests.map(({ body }) => JSON.stringify(body).includes('signature'))).toEqual([false, true, false])
    expect(child.requests[2].messages).toEqual(child.requests[1].messages)
  })

  test.for([
    [GOOGLE, { status: 400, error: 'Corrupted thought signature.' }],
    [OPENAI, openaiError('invalid_encrypted_content', 'It could not be verified.', { late: true })],
  ])('is dropped for %s too', async ([model, stale]) => {
    const child = await startChild(inTurn({ reasoning: 'hm', calls: [WRITE] }, stale), { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    const isSigned = ({ body }) => JSON.stringify(body).includes(signatureOf('hm'))
    expect(child.requests.map(isSigned)).toEqual([false, true, false])
  })

  test('is an error once there is none left to drop', async () => {
    const child = await startChild(inTurn('first', STALE, STALE, STALE), { model: ANTHROPIC })
    await child.run('one')
    expect(await child.run('two')).toEqual(error(/different conversation/))
    expect(child.requests).toHaveLength(3)
  })
})

describe('the end of a stream', () => {
  const gemini = (part, finishReason) => ({
    frames: [{ candidates: [{ content: { parts: [part] }, finishReason }] }],
    after: 'stop',
  })

  test('counts the usage that came before a break', async () => {
    const reply = { text: 'half', usage: { input: 900, output: 50, cached: 800 }, after: 'break' }
    const child = await startChild(() => reply, { model: ANTHROPIC })
    await child.run('go')
    expect(child.facts('usage')).toMatchObject([{ usage: { input_tokens: 900, cached_input_tokens: 800 } }])
  })

  test('an error event fails the turn, even if a finish reason follows', async () => {
    const frames = [{ choices: [{ delta: { content: 'half' } }] }, { error: { message: 'upstream died' } }]
    const child = await startChild(() => ({ frames }))
    expect(await child.run('go')).toEqual(error(/upstream died/))
  })

  test('an unknown finish reason runs the calls that came with it, and is otherwise a failure', async () => {
    const call = { functionCall: { name: WRITE.name, args: WRITE.input } }
    const child = await startChild(inTurn(gemini(call, 'OTHER'), gemini({ text: 'so' }, 'OTHER')), { model: GOOGLE })
    expect(await child.run('go')).toEqual(error(/finish reason OTHER/))
    expect(child.facts('changed')).toHaveLength(1)
  })
})
