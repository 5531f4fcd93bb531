// The servers here are stand-ins. test/real/local-models.test.ts runs real ones.

import { randomUUID } from 'node:crypto'
import { describe, expect, test, vi } from 'vitest'
import { checkLocalModels } from '../../src/cli/doctor/local-models.ts'
import { cutTo } from '../../src/providers/in-process/compaction/silent-cut.ts'
import { plainSchema } from '../../src/providers/in-process/models/local/plain-schema.ts'
import type { Script, ScriptedModel } from '../support/scripted-model.ts'
import { contextOf, startChild } from './child.ts'

type Routes = ScriptedModel['routes']

const LONG_TASK = 'word '.repeat(5000)
const READ = { name: 'read_file', input: { path: 'a.txt' } }
const ONLY_READ = { start: { tools: ['read_file'] } }
const FROM_LLAMA_CPP = { server: 'llama.cpp' }

async function childOn(routes: Routes, script: Script = () => 'ok', options: Parameters<typeof startChild>[1] = {}) {
  // What an address turned out to be is remembered, and a port may come round again.
  const path = `/${randomUUID()}/v1`
  const env = (url: string) => ({ OLLAMA_BASE_URL: url + path, SUBAGENT_BASE_URL: url + path })
  const child = await startChild(script, { model: 'ollama/m', env, ...options })
  child.world.model.routes = routes
  child.world.write('a.txt', 'pelican')
  const doctor = async () => {
    const context = contextOf({ model: options.model ?? 'ollama/m' }, env(child.world.model.url))
    return (await checkLocalModels({ seconds: 30, signal: new AbortController().signal }, context)).map(
      ({ status, message }) => `${status}: ${message}`,
    )
  }
  return Object.assign(child, { doctor })
}

const answer = (message: object) => ({
  body: [
    { message, done: false },
    { message: {}, done: true, prompt_eval_count: 900, eval_count: 7 },
  ],
})

/** Without `chat`, it is behind a proxy that does not pass on /api/chat. */
function ollama({ loaded = 0, trained = 131_072, parameters = '', chat = undefined as Routes[string] | undefined }) {
  const model_info = { 'general.architecture': 'llama', 'llama.context_length': trained }
  const chats: Record<string, unknown>[] = []
  const routes: Routes = {
    '/api/ps': () => ({ body: { models: loaded ? [{ name: 'm:latest', context_length: loaded }] : [] } }),
    '/api/show': () => ({ body: { parameters, model_info, capabilities: ['completion', 'tools'] } }),
    '/api/generate': () => {
      loaded = 4096
      return { body: {} }
    },
  }
  if (chat) {
    routes['/api/chat'] = (body) => {
      if (!body.model) return { status: 400, body: { error: 'model is required' } }
      chats.push(body)
      return chat(body)
    }
  }
  return { routes, chats, sizes: () => chats.map(({ options }) => options.num_ctx) }
}

const llamaCpp = (n_ctx: number, supports_tools = true): Routes => ({
  '/props': () => ({ body: { default_generation_settings: { n_ctx }, chat_template_caps: { supports_tools } } }),
})

describe('Ollama', () => {
  const chat = () => answer({ content: 'ok' })

  test('is asked through its own API to cut nothing, and its calls and usage come back', async () => {
    const call = { function: { name: READ.name, arguments: READ.input } }
    const { routes, chats } = ollama({
      chat: ({ messages }) => answer(messages.length > 2 ? { content: 'ok' } : { thinking: 'hm', tool_calls: [call] }),
    })
    const child = await childOn(routes)
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(chats[1]).toMatchObject({ truncate: false, shift: false })
    expect(chats[1].messages.slice(2)).toMatchObject([
      { role: 'assistant', thinking: 'hm', tool_calls: [call] },
      { role: 'tool', tool_name: 'read_file', content: expect.stringContaining('pelican') },
    ])
    expect(child.facts('usage')[0].usage).toMatchObject({ input_tokens: 900, output_tokens: 7 })
    expect(await child.doctor()).toEqual([expect.stringMatching(/^ok: 32768 tokens/)])
  })

  test.for([
    ['32,768 tokens by default', { loaded: 4096 }, undefined, 32_768],
    ["the user's size", { loaded: 65_536 }, 12_000, 12_000],
    ["its Modelfile's size", { parameters: 'num_ctx    65536' }, undefined, 65_536],
    ['no more than the model was trained for', { trained: 16_384 }, 100_000, 16_384],
    ['a larger size that it has loaded', { loaded: 65_536 }, undefined, 65_536],
  ] as const)('is asked for %s', async ([, state, contextTokens, expected]) => {
    const { routes, sizes } = ollama({ ...state, chat })
    const child = await childOn(routes, undefined, { endpoints: () => ({ ollama: { contextTokens } }) })
    await child.run('go')
    expect(sizes()).toEqual([expected])
  })

  test('is asked for half as much while it lacks the memory', async () => {
    const lacking = { status: 500, body: { error: 'model requires more system memory (9 GiB) than is available' } }
    const { routes, sizes } = ollama({ chat: ({ options }) => (options.num_ctx > 16_384 ? lacking : chat()) })
    const child = await childOn(routes)
    for (const input of ['one', 'two']) expect(await child.run(input)).toEqual({ stopReason: 'completed' })
    expect(sizes()).toEqual([32_768, 16_384, 16_384])
  })

  test('is still asked through its own API while it is too busy to say what it is', async () => {
    const { routes, sizes } = ollama({ chat })
    const child = await childOn(routes)
    await child.run('one')
    routes['/api/ps'] = () => ({ status: 503, body: {} })
    vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000)
    await child.run('two')
    expect(child.world.model.otherPaths.filter((path) => path.endsWith('/api/ps')).length).toBeGreaterThan(1)
    expect(sizes()).toEqual([32_768, 32_768])
  })

  test('gives its own words for an error', async () => {
    const { routes } = ollama({ chat: () => ({ status: 404, body: { error: "model 'm' not found" } }) })
    expect((await (await childOn(routes)).run('go')).diagnostic).toContain("HTTP 404: model 'm' not found")
  })

  test('whose size cannot be chosen is sent no task that it would cut, and doctor warns', async () => {
    const child = await childOn(ollama({}).routes)
    expect(await child.doctor()).toEqual([expect.stringMatching(/^warning: .*only once the model is loaded/)])
    expect(await child.run(LONG_TASK)).toEqual({
      stopReason: 'limit',
      diagnostic: expect.stringMatching(/context of 4096 tokens.*OLLAMA_CONTEXT_LENGTH=32768/),
    })
    expect(child.requests).toEqual([])
    expect(await child.doctor()).toEqual([expect.stringMatching(/^warning: 4096 tokens.*OLLAMA_CONTEXT_LENGTH/)])
  })

  test('under another name is known by its first chunk, and that answer is not used', async () => {
    const frames = [{ system_fingerprint: 'fp_ollama', choices: [{ delta: { content: 'I have no task.' } }] }]
    const child = await childOn(ollama({ chat }).routes, () => ({ frames }), { model: 'compatible/m' })
    await child.send('go')
    expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output: 'ok' })
  })
})

describe('Ollama behind a proxy that passes on only the chat format', () => {
  const reply = (content: string, prompt_tokens: number, tool_calls?: object[]) => ({
    after: 'stop' as const,
    frames: [
      { system_fingerprint: 'fp_ollama', choices: [{ delta: { content, tool_calls }, finish_reason: 'stop' }] },
      { choices: [], usage: { prompt_tokens, completion_tokens: 5 } },
    ],
  })

  test('is measured, and a count that would hide a dropped task is not trusted', async () => {
    const call = { index: 0, id: 'c', function: { name: READ.name, arguments: JSON.stringify(READ.input) } }
    const script: Script = ({ body, task, results }) => {
      if (!body.stream) return { json: { usage: { prompt_tokens: 4096 } } }
      if (!task.startsWith('go')) return reply('I have my task.', 1500)
      return results.length > 0 ? reply('What task?', 3800) : reply('', 1400, [call])
    }
    const child = await childOn({}, script, { model: 'compatible/m', ...ONLY_READ })
    child.world.write('a.txt', '1234567890'.repeat(150).concat('\n').repeat(2))
    await child.send(`go ${'word '.repeat(500)}`)
    expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output: 'I have my task.' })
    expect(child.requests.filter(({ body }) => !body.stream)).toHaveLength(1)
  })
})

describe('a server that cuts a prompt and tells nothing else', () => {
  test('is not taken to have completed the task', async () => {
    const child = await childOn({}, () => ({ text: 'What task?', usage: { input: 4096, output: 3 } }), ONLY_READ)
    await child.send(LONG_TASK)
    const diagnostic = expect.stringMatching(/context of 4096 tokens.*OLLAMA_CONTEXT_LENGTH/)
    expect(await child.settled()).toMatchObject({ stop_reason: 'limit', output: '', diagnostic })
  })

  const measure = (counted: number, firm: number, loose = 0) => ({ counted, fixed: 1500, firm, loose })
  test.for([
    ['a count that sticks at a power of two', measure(4096, 6000), measure(4096, 5500), 4096],
    ['a count that falls while the prompt grows', measure(3100, 4500), measure(3800, 3800), 4096],
    ['a first count far under the estimate', measure(1800, 9000), undefined, 2048],
    ['no count that grows with the prompt', measure(4300, 4500), measure(3700, 3800), undefined],
    ['no count that a gateway makes up', measure(10, 9000), measure(10, 3000), undefined],
    ['no fall that dropped reasoning explains', measure(3100, 3200, 900), measure(3800, 3000, 900), undefined],
  ] as const)('shows in %s', ([, now, before, context]) => expect(cutTo(now, before)).toBe(context))
})

describe('llama.cpp', () => {
  const options = { model: 'compatible/m', ...ONLY_READ }

  test('that is too small is named with its flag, by the child and by doctor', async () => {
    const tooLong = { status: 400, error: 'request exceeds the available context size', headers: FROM_LLAMA_CPP }
    const child = await childOn(llamaCpp(4096), () => tooLong, options)
    expect((await child.run(LONG_TASK)).diagnostic).toMatch(/context of 4096 tokens.*--ctx-size/)
    expect(await child.doctor()).toEqual([expect.stringMatching(/^warning: 4096 tokens.*--ctx-size/)])
  })

  test('whose template has no tools gets them as text', async () => {
    const call = `<tool_call>\n${JSON.stringify({ name: READ.name, arguments: READ.input })}`
    const script = ({ input }) => ({ text: input === 'go' ? call : 'ok', headers: FROM_LLAMA_CPP })
    const child = await childOn(llamaCpp(32_768, false), script, options)
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    const { system, tools, input } = child.requests.at(-1)
    expect(tools).toEqual([])
    expect(system).toContain('{"name":"read_file"')
    expect(input).toMatch(/^<tool_response>\n.*pelican/s)
  })

  test('gets its call ids back in nine characters', async () => {
    const call = { index: 0, id: 'aB3'.padEnd(32, 'x'), function: { name: 'glob', arguments: '{}' } }
    const frames = [{ choices: [{ delta: { tool_calls: [call] } }] }]
    const child = await childOn({}, ({ results }) => (results.length > 0 ? 'ok' : { frames }), {
      model: 'compatible/m',
    })
    await child.run('go')
    expect(child.requests[1].messages.slice(1)).toMatchObject([{ calls: [{ id: 'aB3xxxxxx' }] }, { id: 'aB3xxxxxx' }])
  })
})

test.for([
  ['vLLM', { '/models': () => ({ body: { data: [{ id: 'm', max_model_len: 8192 }] } }) }, /8192.*--max-model-len/],
  [
    'LM Studio',
    {
      '/v0/models': () => ({
        body: { data: [{ id: 'm', type: 'llm', state: 'loaded', loaded_context_length: 4096 }] },
      }),
    },
    /4096.*LM Studio/,
  ],
] as const)("doctor warns of %s's small context", async ([, routes, warning]) => {
  const child = await childOn(routes, undefined, { model: 'compatible/m' })
  expect(await child.doctor()).toEqual([expect.stringMatching(warning)])
})

test('a gateway gets model requests only', async () => {
  const child = await childOn({}, ({ results }) => results[0] ?? { calls: [READ] }, { model: 'compatible/m' })
  expect(await child.run('go')).toEqual({ stopReason: 'completed' })
  expect(child.world.model.otherPaths).toEqual([])
})

describe('a schema for a local server', () => {
  const string = { type: 'string' }
  test.for([
    [true, {}],
    [{ ...string, maxLength: 4096 }, string],
    [
      { ...string, maxLength: 8 },
      { ...string, description: 'Must satisfy {"maxLength":8}.' },
    ],
    [
      { ...string, pattern: 'a+', description: 'Name.' },
      { ...string, description: 'Name. Must satisfy {"pattern":"a+"}.' },
    ],
    [
      { type: 'array', items: true },
      { type: 'array', items: {} },
    ],
    [{ oneOf: [{ const: 1 }, false, string] }, { anyOf: [{ enum: [1] }, string] }],
    [
      { allOf: [{ $ref: '#/$defs/a~1b' }], description: 'Own.' },
      { ...string, description: 'Own.' },
    ],
    [
      { $ref: '#/$defs/node' },
      { type: 'object', properties: { next: { type: 'object', description: 'As #/$defs/node defines it.' } } },
    ],
    [{ $ref: 'https://example.com/x' }, { description: 'As https://example.com/x defines it.' }],
  ])('has %j as %j', ([given, sent]) => {
    const $defs = { 'a/b': string, node: { type: 'object', properties: { next: { $ref: '#/$defs/node' } } } }
    expect(plainSchema({ properties: { pattern: given }, $defs })).toEqual({ properties: { pattern: sent } })
  })

  test('leaves out what breaks the server, and that is still enforced', async () => {
    const outputSchema = { type: 'object', properties: { size: { ...string, pattern: '\\d+px' } }, required: ['size'] }
    const child = await childOn({}, ({ results }) => ({
      calls: [{ name: 'structured_output', input: { size: results.length > 0 ? '12px' : 'big' } }],
    }))
    const { result } = await child.runtime.start({ prompt: 'go', outputSchema })
    expect((await result).structured).toEqual({ size: '12px' })
    expect(child.requests[1].results[0]).toContain('pattern')
    expect(JSON.stringify(child.requests[0].body.tools)).not.toMatch(/"pattern":"|"maxLength":|"\$ref":/)
  })
})
