import { APICallError, UnsupportedFunctionalityError } from '@ai-sdk/provider'
import { describe, expect, test, vi } from 'vitest'
import { chooseModel } from '../../src/providers/in-process/models/endpoint/choice.ts'
import { describeFailure } from '../../src/providers/in-process/models/retry/failure.ts'
import { textOf } from '../../src/runtime/contract/events.ts'
import { signatureOf } from '../support/scripted-model.ts'
import { contextOf, envFor, MODELS, startChild, waits } from './child.ts'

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

  test('a 429 is retried after the wait that it asks for, until maxOutageSeconds', async () => {
    const settings = { limits: { maxOutageSeconds: 20 } }
    const child = await startChild(() => ({ status: 429, headers: { 'retry-after': '7' } }), { model, settings })
    expect(await child.run('go')).toEqual(error(/HTTP 429.*wait of 7 s.*maxOutageSeconds \(20\).*rate limit/))
    expect(waits).toEqual([7000, 7000])
    expect(child.requests).toHaveLength(3)
  })

  test('a response cut halfway is asked for again, and neither its text nor its call counts', async () => {
    const half = { text: 'half an ans', calls: [WRITE] }
    const child = await startChild(inTurn({ ...half, after: 'break' }, { ...half, after: 'stop' }), { model })
    await child.send('go')
    expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output: 'ok' })
    expect(said(child)).toEqual(['ok'])
    expect(child.facts('tool-result')).toEqual([])
    expect(child.requests[2].body).toEqual(child.requests[0].body)
    // Each was paid for, whether or not its API had said so yet.
    expect(child.facts('usage').map(({ usage }) => usage.input_tokens > 0 && usage.output_tokens > 2)).toEqual([
      true,
      true,
      true,
    ])
  })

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
    expect(waits.slice(0, 2)).toEqual([250, 30_000])
    expect(waits[2]).toBeLessThan(1000)
  })

  test.for([
    [GOOGLE, googleQuota('Quota exceeded.', { retryDelay: '38s' }), 38_000],
    [GOOGLE, googleQuota('Please retry in 36.5s.', { retryDelay: '36s' }), 36_500],
    [OPENAI, openaiError('rate_limit_exceeded', 'Please try again in 250ms.', { late: true }), 250],
    [COMPATIBLE, { status: 429, error: 'Please try again in 0m7.5s.' }, 7500],
    [COMPATIBLE, { status: 429, error: 'Please try again in 7s.', headers: { 'retry-after': '8' } }, 8000],
    [COMPATIBLE, { status: 402, headers: { 'retry-after': '3' } }, 3000],
    [COMPATIBLE, { status: 503, headers: { 'retry-after': '600' } }, 600_000],
    [OPENAI, { status: 429, headers: { 'x-ratelimit-remaining-tokens': '0', 'x-ratelimit-reset-tokens': '6s' } }, 6000],
  ])('wait as long as %s asks, wherever it says so: %j', async ([model, reply, wait]) => {
    const child = await startChild(inTurn(reply), { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(waits).toEqual([wait])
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

  test.for([
    [400, 'too long', /too long.*start a new agent/],
    [404, 'no such model', /model id "m".*SUBAGENT_BASE_URL/],
    [429, 'insufficient_quota', /Add credit/],
    [400, 'm is not a valid model ID', /model id "m"/],
    [500, 'model requires more system memory (9 GiB) than is available', /9 GiB.*can load/],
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

test('an error as the first event of a stream throws nothing outside the turn', async () => {
  const settings = { limits: { maxOutageSeconds: 1 } }
  const child = await startChild(() => openaiError('server_error', 'Oops'), { model: OPENAI, settings })
  expect(await child.run('go')).toEqual(error(/Oops.*Gave up/))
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

  test("is not garbled by a local server's made-up key", () => {
    const local = { ...choice, endpoint: { ...choice.endpoint, apiKey: 'ollama' } }
    const missing = new APICallError({ url: '', message: 'run ollama pull', statusCode: 404, responseHeaders: {} })
    expect(describeFailure(missing, local).cause).toContain('run ollama pull')
  })

  test('blames no image for an error that only points to the documentation', () => {
    const answer = { statusCode: 500, responseHeaders: {}, responseBody: 'Internal error. See the documentation.' }
    const failure = describeFailure(new APICallError({ url: '', message: '', ...answer }), choice, { hasFiles: true })
    expect([failure.kind, failure.rejection]).toEqual(['server-error', undefined])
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
    [
      ANTHROPIC,
      {
        status: 400,
        error: '`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified.',
      },
    ],
    [GOOGLE, { status: 400, error: 'Corrupted thought signature.' }],
    [OPENAI, openaiError('invalid_encrypted_content', 'It could not be verified.', { late: true })],
  ])('is dropped for %s too', async ([model, stale]) => {
    const child = await startChild(inTurn({ reasoning: 'hm', calls: [WRITE] }, stale), { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    const isSigned = ({ body }) => JSON.stringify(body).includes(signatureOf('hm'))
    expect(child.requests.map(isSigned)).toEqual([false, true, false])
  })

  test('stays dropped in a follow-up, while later reasoning is kept', async () => {
    const replies = [{ reasoning: 'old', text: 'first' }, STALE, { reasoning: 'new', text: 'second' }]
    const child = await startChild(inTurn(...replies), { model: ANTHROPIC })
    for (const input of ['one', 'two', 'three']) await child.run(input)
    const signed = ({ body }) => ['old', 'new'].filter((text) => JSON.stringify(body).includes(signatureOf(text)))
    expect(child.requests.map(signed)).toEqual([[], ['old'], [], ['new']])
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
    const child = await startChild(inTurn(reply), { model: ANTHROPIC })
    await child.run('go')
    expect(child.facts('usage')[0]).toMatchObject({ usage: { input_tokens: 900, cached_input_tokens: 800 } })
  })

  test('an error event fails the turn, even if a finish reason follows', async () => {
    const frames = [{ choices: [{ delta: { content: 'half' } }] }, { error: { message: 'upstream died' } }]
    const child = await startChild(() => ({ frames }))
    expect(await child.run('go')).toEqual(error(/upstream died/))
  })

  test('an unknown finish reason runs the calls that came with it, and is otherwise a failure', async () => {
    const call = { functionCall: { name: WRITE.name, args: WRITE.input } }
    const child = await startChild(({ results }) => gemini(results.length > 0 ? { text: 'so' } : call, 'OTHER'), {
      model: GOOGLE,
    })
    expect(await child.run('go')).toEqual(error(/finish reason OTHER/))
    expect(child.facts('changed')).toHaveLength(1)
  })
})

describe('a response that makes no sense', () => {
  const candidate = (finishReason) => ({ candidates: [{ content: {}, finishReason }] })
  const lostCall = { choices: [{ delta: { content: 'Let me read it.' }, finish_reason: 'tool_calls' }] }

  test.for([
    [GOOGLE, stream(candidate('MALFORMED_FUNCTION_CALL')), /MALFORMED_FUNCTION_CALL.*5 attempts.*wrote a call/],
    [COMPATIBLE, { status: 500, error: 'error parsing tool call: raw=...' }, /5 attempts.*wrote a call/],
    [COMPATIBLE, stream(lostCall), /tool_calls, and held no call.*5 attempts/],
    [COMPATIBLE, stream('{"choices":[{"del'), /could not be read, as an event is not JSON: \{"choices".*5 attempts/],
    [COMPATIBLE, stream({ choices: 7 }), /^[^[]*an unknown form: \{"choices":7\}[^[]*openai-chat format/],
    [ANTHROPIC, stream({ choices: 7 }), /^[^[]*an unknown form: \{"choices":7\}[^[]*anthropic format/],
    [ANTHROPIC, stream('{"type":"mess'), /could not be read, as an event is not JSON: \{"type".*5 attempts/],
  ])('is asked of %s five times, and the cause is in words: %j', async ([model, reply, diagnostic]) => {
    const child = await startChild(() => reply, { model })
    expect(await child.run('go')).toEqual(error(diagnostic))
    expect(child.requests).toHaveLength(5)
  })

  test('is a wrong URL if it is a web page', async () => {
    const child = await startChild(() => ({ ...stream(), headers: { 'content-type': 'text/html' } }))
    expect(await child.run('go')).toEqual(error(/web page.*SUBAGENT_BASE_URL/))
    expect(child.requests).toHaveLength(1)
  })

  test.for(['text/html', 'text/event-stream'])('is an outage if it is empty %s from a known address', async (type) => {
    const empty = Array.from({ length: 12 }, () => ({ ...stream(), headers: { 'content-type': type } }))
    const child = await startChild(inTurn({ calls: [WRITE] }, ...empty))
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
  })
})

test("a refusal's diagnostic gives the model's explanation", async () => {
  const delta = { stop_reason: 'refusal', stop_details: { type: 'refusal', explanation: 'This looks like malware.' } }
  const reply = stream({ type: 'message_delta', delta, usage: { output_tokens: 1 } }, { type: 'message_stop' })
  const child = await startChild(() => reply, { model: ANTHROPIC })
  expect(await child.run('go')).toEqual({
    stopReason: 'refusal',
    diagnostic: expect.stringMatching(/malware\. Reword/),
  })
})

describe('an overflow', () => {
  const choice = chooseModel(contextOf({ model: COMPATIBLE }, envFor('http://127.0.0.1')), {})

  test.for([
    "The input (140000 tokens) is longer than the model's context length (131072 tokens).",
    '<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 129024]',
    'prompt token count of 140000 exceeds the limit of 128000',
    'Input length 131393 exceeds the maximum allowed input length of 131040 tokens.',
  ])('is recognised in the words: %s', (message) => {
    const responseBody = JSON.stringify({ error: { message } })
    const refused = new APICallError({ url: '', message, statusCode: 400, responseHeaders: {}, responseBody })
    expect(describeFailure(refused, choice).rejection).toBe('too-long')
  })

  const CROWDED = { status: 500, error: 'Context size has been exceeded.' }
  const midAnswer = (error) => stream({ choices: [{ delta: { content: 'half' } }] }, { error })
  const cutAt = (input, output) => ({ text: 'half', finish: 'length', usage: { input, output } })
  const reading = async (...replies) => {
    const child = await startChild(inTurn({ calls: [{ name: 'read_file', input: { path: 'big' } }] }, ...replies))
    child.world.write('big', 'some words here and there\n'.repeat(1500))
    return child
  }

  test.for([
    ['a shared context that the child has to itself', [CROWDED, CROWDED]],
    ['an error in mid-answer', [midAnswer('the input length exceeds the context length')]],
    ['an answer that ends where the context does', [cutAt(127_000, 1000)]],
  ])('is compacted away after %s', async ([, replies]) => {
    const child = await reading(...[replies].flat(), 'Summary.')
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(child.facts('compacted')).toHaveLength(1)
    expect(said(child).join('')).toBe('ok')
  })

  test('is not what a model gets that runs on without end', async () => {
    const child = await reading(cutAt(9000, 119_000))
    expect((await child.run('go')).stopReason).toBe('max-tokens')
    expect(child.facts('compacted')).toEqual([])
  })
})

test.for([
  [400, 'Could not process image'],
  [413, 'Request exceeds the maximum size'],
  [400, 'unknown variant, expected `text`'],
])('an image that the API refuses (%i %s) is left out, with a note', async ([status, message]) => {
  const data = Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex')
  const script = ({ body }) =>
    JSON.stringify(body).includes(data.toString('base64')) ? { status, error: message } : 'ok'
  const child = await startChild(script, { model: ANTHROPIC, start: { files: ['a.png'] } })
  child.world.write('a.png', data)
  await child.send('go')
  const { stop_reason, notes } = await child.settled()
  expect([stop_reason, notes]).toEqual(['completed', expect.arrayContaining([expect.stringContaining(message)])])
  expect(await child.run('again')).toEqual({ stopReason: 'completed' })
})
