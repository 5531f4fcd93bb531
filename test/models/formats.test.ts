import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { EXAMPLE_MODEL } from '../../src/runtime/contract/example-model.ts'
import { gate } from '../support/gate.ts'
import { signatureOf } from '../support/scripted-model.ts'
import { MODELS, startChild } from './child.ts'

const [ANTHROPIC, OPENAI, GOOGLE, DEEPSEEK, COMPATIBLE] = MODELS
const read = (path) => ({ name: 'read_file', input: { path } })
const thinkThenAnswer = ({ results }) => (results.length > 0 ? 'done' : { reasoning: 'let me see', calls: [read('a')] })
const SIGNATURE = signatureOf('let me see')

describe.for(MODELS)('%s', (model) => {
  test('runs parallel calls, answers each, and counts usage', async () => {
    const usage = { input: 100, output: 7, cached: 60 }
    const child = await startChild(
      ({ results }) => (results.length > 0 ? { text: 'héllo', usage } : { calls: [read('a'), read('b')] }),
      { model },
    )
    writeFileSync(join(child.cwd, 'a'), 'apple')
    writeFileSync(join(child.cwd, 'b'), 'banana')

    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    const { messages, results, tools, model: id } = child.requests[1]
    expect(model.endsWith(`/${id}`)).toBe(true)
    expect(tools).toContain('read_file')
    expect(results).toEqual([expect.stringContaining('apple'), expect.stringContaining('banana')])
    expect(messages.slice(2).map(({ id }) => id)).toEqual(messages[1].calls.map(({ id }) => id))
    expect(child.streamed).toBe('héllo')
    expect(child.facts('usage').map(({ usage }) => ({ ...usage, cost_usd: undefined }))).toEqual([
      { input_tokens: 10, output_tokens: 5 },
      { input_tokens: 100, output_tokens: 7, cached_input_tokens: 60 },
    ])
  })

  test('sends the same bytes warm and after a cold resume', async () => {
    const queued = gate()
    const replies = {
      two: { reasoning: 'third', text: 'half', calls: [read('b')], finish: 'length' },
      three: { reasoning: 'only thought' },
      four: 'ok',
    }
    const script = async ({ input, results }) => {
      await queued.pass()
      if (results.length > 0) return { reasoning: 'second', text: 'done' }
      const calls = [read('a'), { name: 'no such tool', input: '{"x' }]
      return replies[input] ?? { reasoning: 'first', text: 'Looking.', calls }
    }
    const child = await startChild(script, { model })
    const lastBody = () => JSON.stringify(child.requests.at(-1).body)
    for (const input of ['one', 'two', 'three', 'four']) await child.send(input)
    queued.open()
    await child.settled()
    const warm = lastBody()
    child.id = undefined
    for (const input of ['one', 'two', 'three', 'four']) await child.run(input)
    const cold = lastBody()

    expect(cold).toBe(warm)
    expect(warm).toContain('first')
    expect(warm).not.toMatch(/third|only thought|unfinished|"text":""/)
    expect(
      child.requests
        .at(-1)
        .messages.map(({ role }) => role[0])
        .join(''),
    ).toBe('uattauauau')
  })

  test("gets none of another model's reasoning, signatures or call ids", async () => {
    const metadata = {
      anthropic: { signature: 'FOREIGN' },
      openai: { itemId: 'FOREIGN', reasoningEncryptedContent: 'FOREIGN' },
      google: { thoughtSignature: 'FOREIGN' },
      openaiCompatible: { reasoning: 'FOREIGN' },
    }
    const parts = [
      { type: 'reasoning', text: 'FOREIGN', metadata },
      { type: 'text', text: 'Looking.', metadata },
      { type: 'tool-call', id: 'FOREIGN.glob:0', name: 'glob', input: '{}', metadata },
    ]
    const crashed = [
      { type: 'input', text: 'seed' },
      { type: 'assistant', model: 'other/model', parts },
      { type: 'tool-result', id: 'FOREIGN.glob:0', name: 'glob', text: 'a.txt' },
    ]
    const child = await startChild(() => 'ok', { model, crashed })
    await child.run()
    const { body, messages } = child.requests[0]
    expect(JSON.stringify(body)).not.toContain('FOREIGN')
    expect(messages[2]).toEqual({ role: 'tool', text: 'a.txt', id: messages[1].calls[0].id })
  })
})

describe('reasoning goes back', () => {
  async function secondBody(model, script = thinkThenAnswer) {
    const child = await startChild(script, { model })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    return child.requests[1].body
  }
  const withFrames = (frames) => (request) => (request.results.length > 0 ? 'done' : { frames })
  const deltas = (...each) => withFrames(each.map((delta) => ({ choices: [{ delta }] })))
  const chatCall = { index: 0, id: 'c', function: { name: 'glob', arguments: '{}' } }

  test('to Anthropic with its signature', async () => {
    const { messages } = await secondBody(ANTHROPIC)
    expect(messages[1].content[0]).toEqual({ type: 'thinking', thinking: 'let me see', signature: SIGNATURE })
  })

  test('to Anthropic when redacted, and never unsigned', async () => {
    const blocks = [
      { type: 'redacted_thinking', data: 'opaque' },
      { type: 'thinking', thinking: '' },
      { type: 'text', text: '' },
      { type: 'tool_use', id: 'c', name: 'glob', input: {} },
    ]
    const frames = blocks.flatMap((content_block, index) => [
      { type: 'content_block_start', index, content_block },
      { type: 'content_block_stop', index },
    ])
    const { messages } = await secondBody(ANTHROPIC, withFrames(frames))
    expect(messages[1].content).toEqual([blocks[0], blocks[3]])
  })

  test('to OpenAI encrypted, with nothing stored there', async () => {
    const body = await secondBody(OPENAI)
    expect(body).toMatchObject({ store: false, include: ['reasoning.encrypted_content'] })
    expect(body.input.slice(2)).toMatchObject([
      { type: 'reasoning', encrypted_content: SIGNATURE },
      { type: 'function_call' },
      { type: 'function_call_output' },
    ])
    expect(body.tools[0].strict).toBe(false)
  })

  test("to Gemini as the call's thought signature", async () => {
    const { contents } = await secondBody(GOOGLE)
    expect(contents[1].parts.at(-1)).toMatchObject({ functionCall: { name: 'read_file' }, thoughtSignature: SIGNATURE })
  })

  test.for([DEEPSEEK, COMPATIBLE])('to %s as reasoning_content', async (model) => {
    const { messages, stream_options } = await secondBody(model)
    expect(messages[2].reasoning_content).toBe('let me see')
    expect(stream_options).toEqual({ include_usage: true })
  })

  test('to a chat server under the name that it used', async () => {
    const script = deltas({ reasoning: 'h' }, { reasoning: 'm' }, { tool_calls: [chatCall] })
    const { messages } = await secondBody('ollama/m', script)
    expect(messages[2].reasoning).toBe('hm')
    expect(messages[2]).not.toHaveProperty('reasoning_content')
  })

  test('to Gemini behind the chat format', async () => {
    const extra_content = { google: { thought_signature: 'sig' } }
    const { messages } = await secondBody(COMPATIBLE, deltas({ tool_calls: [{ ...chatCall, extra_content }] }))
    expect(messages[2].tool_calls[0].extra_content).toEqual(extra_content)
  })

  test('to OpenRouter as whole reasoning_details', async () => {
    const text = { type: 'reasoning.text', index: 0, format: 'anthropic-claude-v1' }
    const encrypted = { type: 'reasoning.encrypted', index: 1, data: 'opaque' }
    const script = deltas(
      { reasoning: 'h', reasoning_details: [{ ...text, text: 'h', signature: '' }] },
      { reasoning: 'm', reasoning_details: [{ ...text, text: 'm' }] },
      { reasoning_details: [{ ...text, signature: 'sig' }, encrypted] },
      { tool_calls: [chatCall] },
    )
    const { messages } = await secondBody('openrouter/vendor/m', script)
    expect(messages[2].reasoning_details).toEqual([{ ...text, text: 'hm', signature: 'sig' }, encrypted])
  })
})

test('Gemini gets a JSON Schema as it is, also one that its older dialect cannot hold', async () => {
  const properties = { a: { enum: ['x', 1] }, b: { $ref: '#/properties/a' } }
  const outputSchema = { type: 'object', properties }
  const calls = [{ name: 'structured_output', input: { b: 1 } }]
  const child = await startChild(() => ({ calls }), { model: GOOGLE, start: { outputSchema } })
  expect(await child.run('go')).toEqual({ stopReason: 'completed' })
  expect(child.requests[0].body.tools[0].functionDeclarations.at(-1).parametersJsonSchema).toEqual(outputSchema)
})

describe('prompt caching', () => {
  test('marks the system prompt and the last two requests for Anthropic, however long the history', async () => {
    const child = await startChild(({ results }) => (results.length < 3 ? { calls: [read('a')] } : 'ok'), {
      model: ANTHROPIC,
    })
    await child.run('go')
    const { system, messages } = child.requests[3].body
    expect(system[0].cache_control).toEqual({ type: 'ephemeral' })
    expect(messages.flatMap(({ content }, index) => (content.at(-1).cache_control ? [index] : []))).toEqual([4, 6])
  })

  test.for([
    ['openrouter/anthropic/claude', { type: 'ephemeral' }],
    ['openrouter/openai/gpt', undefined],
  ])('asks OpenRouter to cache only where it must: %s', async ([model, marker]) => {
    const child = await startChild(() => 'ok', { model })
    await child.run('go')
    expect(child.requests[0].body.cache_control).toEqual(marker)
  })

  test("a fork's request starts with its source's", async () => {
    const source = await startChild(thinkThenAnswer)
    await source.run('explore')
    const { id } = await source.runtime.startContinuable({ prompt: 'branch', forkFrom: source.id })
    await source.settled(id)
    const [{ messages, tools }, next] = [source.requests[1].body, source.requests[2].body]
    expect(JSON.stringify([next.tools, next.messages.slice(0, messages.length)])).toBe(
      JSON.stringify([tools, messages]),
    )
  })
})

test('the example model gets its full output limit, and no sampling, thinking or tool-choice option', async () => {
  const child = await startChild(() => 'ok', { model: EXAMPLE_MODEL })
  await child.run('go')
  const { body } = child.requests[0]
  // The SDK picks the limit from the model's name, so a new example can silently get a lower one.
  expect(body.max_tokens).toBe(128_000)
  expect(Object.keys(body).sort()).toEqual(['max_tokens', 'messages', 'model', 'stream', 'system', 'tools'])
})

describe('a blank text between two signed thinking blocks', () => {
  const call = { type: 'tool_use', id: 'c', name: 'glob', input: {} }
  const thinking = (text) => ({ type: 'thinking', thinking: text, signature: signatureOf(text) })
  /** Refuses what Anthropic is reported to: a blank text, and thinking blocks that are no longer where they were. */
  const strict = (script) => (request) => {
    const blocks = request.body.messages.flatMap(({ content }) => content)
    if (blocks.some(({ text }) => text?.trim() === '')) return { status: 400, error: 'text blocks must be non-empty' }
    if (!/thinking,thinking/.test(blocks.map(({ type }) => type).join())) return script(request)
    const error = '`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified'
    return { status: 400, error }
  }

  test('keeps its place, in the turn and in a follow-up', async () => {
    const frames = [thinking('one'), { type: 'text', text: '' }, thinking('two'), call].flatMap((block, index) => [
      {
        type: 'content_block_start',
        index,
        content_block: block.signature ? { type: 'thinking', thinking: '' } : block,
      },
      ...(block.signature
        ? [
            { type: 'thinking_delta', thinking: block.thinking },
            { type: 'signature_delta', signature: block.signature },
          ].map((delta) => ({ type: 'content_block_delta', index, delta }))
        : []),
      { type: 'content_block_stop', index },
    ])
    const script = strict(({ messages }) => (messages.length > 1 ? 'ok' : { frames }))
    const child = await startChild(script, { model: ANTHROPIC })
    for (const input of ['go', 'more']) expect(await child.run(input)).toEqual({ stopReason: 'completed' })
    expect(child.requests).toHaveLength(3)
    expect(child.requests[2].body.messages[1].content).toMatchObject([
      thinking('one'),
      { type: 'text' },
      thinking('two'),
      call,
    ])
  })

  test('that the log lacks costs the reasoning, and not the child', async () => {
    const reasoning = (text) => ({ type: 'reasoning', text, metadata: { anthropic: { signature: signatureOf(text) } } })
    const parts = [reasoning('one'), reasoning('two'), { type: 'tool-call', id: 'c', name: 'glob', input: '{}' }]
    const crashed = [
      { type: 'input', text: 'go' },
      { type: 'assistant', model: ANTHROPIC, parts },
      { type: 'tool-result', id: 'c', name: 'glob', text: 'a.txt' },
    ]
    const child = await startChild(
      strict(() => 'ok'),
      { model: ANTHROPIC, crashed },
    )
    for (const input of [undefined, 'more']) expect(await child.run(input)).toEqual({ stopReason: 'completed' })
    expect(child.requests.at(-1).messages[2]).toMatchObject({ role: 'tool', text: 'a.txt' })
  })
})

function openAiMessage(output_index, phase, delta, type = 'output_text') {
  const item = { type: 'message', id: `msg_${output_index}`, role: 'assistant', phase }
  return [
    { type: 'response.output_item.added', output_index, item },
    { type: `response.${type}.delta`, item_id: item.id, output_index, content_index: 0, delta },
    { type: 'response.output_item.done', output_index, item },
  ]
}

test("OpenAI's commentary is no part of the answer, and goes back as it came", async () => {
  const frames = [...openAiMessage(0, 'commentary', 'Let me count.'), ...openAiMessage(1, 'final_answer', '42')]
  const child = await startChild(() => ({ frames }), { model: OPENAI })
  await child.send('go')
  expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output: '42' })
  await child.run('more')
  expect(child.requests[1].body.input.filter(({ role }) => role === 'assistant')).toMatchObject([
    { phase: 'commentary', content: [{ text: 'Let me count.' }] },
    { phase: 'final_answer', content: [{ text: '42' }] },
  ])
})

test.for([
  ['final_answer', '42'],
  ['commentary', 'Still counting.'],
])('a model that stops at commentary is asked once to go on, and then gives %s', async ([phase, output]) => {
  const replies = [openAiMessage(0, 'commentary', 'Let me count.'), openAiMessage(0, phase, output)]
  const child = await startChild(() => ({ frames: replies.shift() }), { model: OPENAI })
  await child.send('go')
  expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output })
  expect(child.requests.map(({ input }) => input)).toEqual(['go', expect.stringContaining('only a remark')])
})

const WHY = 'It asks for a recipe'
const stop_details = { type: 'refusal', category: 'bio', explanation: WHY }

test.for([
  [
    ANTHROPIC,
    {
      frames: [
        { type: 'message_delta', delta: { stop_reason: 'refusal', stop_details }, usage: { output_tokens: 1 } },
        { type: 'message_stop' },
      ],
      after: 'stop',
    },
  ],
  [OPENAI, { frames: openAiMessage(0, undefined, WHY, 'refusal') }],
  [GOOGLE, { frames: [{ candidates: [{ finishReason: 'SAFETY', finishMessage: WHY }] }], after: 'stop' }],
  [GOOGLE, { frames: [{ promptFeedback: { blockReason: 'OTHER', blockReasonMessage: WHY } }], after: 'stop' }],
  [COMPATIBLE, { frames: [{ choices: [{ delta: { refusal: WHY } }] }] }],
])("a refusal's explanation is given: %s (%#)", async ([model, reply]) => {
  const child = await startChild(() => reply, { model })
  expect(await child.run('go')).toEqual({ stopReason: 'refusal', diagnostic: expect.stringContaining(WHY) })
})

describe('usage', () => {
  test('tells what Anthropic wrote to its cache, also of a response that broke off', async () => {
    const usage = { input_tokens: 10, cache_creation_input_tokens: 300, cache_read_input_tokens: 50, output_tokens: 1 }
    const frames = [
      { type: 'message_start', message: { id: 'm', usage } },
      { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
      { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'ok' } },
    ]
    const endings = ['stop']
    const child = await startChild(() => ({ frames, after: endings.shift() }), { model: ANTHROPIC })
    await child.run('go')
    const used = { cacheWriteTokens: 300, usage: { input_tokens: 360, cached_input_tokens: 50 } }
    expect(child.facts('usage')).toMatchObject([used, used])
  })

  test.for([
    [{ cost: 0.25 }, 0.25],
    [{ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 2 } }, 2.25],
    [{ cost: 0.25, is_byok: true }, undefined],
  ])('takes the cost that a gateway reports: %j', async ([reported, dollars]) => {
    const usage = {
      prompt_tokens: 90,
      completion_tokens: 5,
      prompt_tokens_details: { cache_write_tokens: 40 },
      ...reported,
    }
    const frames = [
      { choices: [{ delta: { content: 'ok' } }] },
      { choices: [{ delta: {}, finish_reason: 'stop' }], usage },
    ]
    const child = await startChild(() => ({ frames, after: 'stop' }), { model: 'openrouter/lab/unlisted' })
    await child.send('go')
    expect((await child.settled()).usage.cost_usd).toBe(dollars)
    expect(child.facts('usage')).toMatchObject([{ cacheWriteTokens: 40 }])
  })
})
