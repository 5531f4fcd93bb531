// The choice of a model and an effort, and what happens when either changes.

import { describe, expect, test } from 'vitest'
import { checkFallbackModels } from '../../src/cli/doctor/fallbacks.ts'
import { loadModel } from '../../src/providers/in-process/models/wire/apis.ts'
import { chooseModel } from '../../src/providers/in-process/models/endpoint/choice.ts'
import { EXAMPLE_MODEL, MODEL_ALIASES } from '../../src/runtime/contract/example-model.ts'
import { signatureOf } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'
import { contextOf, envFor, MODELS, spawn, startChild, tool } from './child.ts'

const thinks = () => ({ reasoning: 'hm', text: 'ok' })
const notesOf = (child) => child.facts('note').map(({ text }) => text)

describe('effort', () => {
  test.for([
    [EXAMPLE_MODEL, 'max', { output_config: { effort: 'max' }, thinking: { type: 'adaptive' } }],
    [
      'anthropic/claude-haiku-4-5',
      'medium',
      { thinking: { type: 'enabled', budget_tokens: 8192 }, max_tokens: 64_000 },
    ],
    ['anthropic/prod', 'high', { output_config: { effort: 'high' }, max_tokens: 32_000 }],
    ['openai/gpt-5', 'max', { reasoning: { effort: 'high' } }],
    ['openai/gpt-5.2', 'max', { reasoning: { effort: 'xhigh' } }],
    ['openai/gpt-6', 'max', { reasoning: { effort: 'max' } }],
    ['openai/prod', 'low', { reasoning: { effort: 'low' } }],
    ['openrouter/a/b', 'max', { reasoning: { effort: 'xhigh' } }],
    ['ollama/gpt-oss:20b', 'max', { reasoning_effort: 'high' }],
    ['compatible/m', 'medium', { reasoning_effort: 'medium' }],
    ['google/gemini-3-pro', 'max', { generationConfig: { thinkingConfig: { thinkingLevel: 'high' } } }],
    ['google/gemini-2.5-flash', 'low', { generationConfig: { thinkingConfig: { thinkingBudget: 2048 } } }],
    ['deepseek/deepseek-v4-flash', 'medium', { reasoning_effort: 'high' }],
    ['deepseek/deepseek-v4-flash', 'max', { reasoning_effort: 'max', thinking: { type: 'enabled' } }],
  ])('reaches %s: %s', async ([model, effort, fields]) => {
    const { url, requests } = (await createWorld({ script: thinks })).model
    const loaded = await loadModel(chooseModel(contextOf({ model }, envFor(url)), { effort }))
    const notes = []
    const request = { system: 's', messages: [], tools: [], turn: { record: (note) => void notes.push(note) } }
    await (await loaded.stream(request, new AbortController().signal)).pipeTo(new WritableStream())
    expect(requests.map(({ body }) => body)).toMatchObject([fields])
    expect(notes).toEqual([])
  })

  test('a thinking budget stays within maxOutputTokens', async () => {
    const endpoints = () => ({ anthropic: { maxOutputTokens: 6000 } })
    const child = await startChild(thinks, { model: 'anthropic/claude-haiku-4-5', endpoints, start: { effort: 'max' } })
    await child.run('go')
    expect(child.requests[0].body).toMatchObject({ max_tokens: 6000, thinking: { budget_tokens: 3000 } })
  })

  test.for([
    ['anthropic/prod', /output_config/, 'This model does not support the effort parameter.', 2, /budget of 24576/],
    [
      'openai/prod',
      /"effort":"(max|xhigh)"/,
      "Unsupported value for 'reasoning.effort'",
      2,
      /the effort "high" in place of "max"/,
    ],
    ['openai/prod', /"include"/, 'Encrypted content is not supported with this model.', 1, /without the effort/],
    [
      'compatible/m',
      /reasoning_effort/,
      '"m" does not support thinking',
      3,
      /without the effort "max".*not support thinking/,
    ],
    ['google/prod', /thinkingLevel/, 'Thinking level is not supported for this model.', 1, /thinking budget/],
    [
      'compatible/gpt-6',
      /^(?!.*"none")/,
      "Use /v1/responses or set reasoning_effort to 'none'.",
      1,
      /reasoning off.*openai-responses/,
    ],
  ])(
    '%s works if it refuses %s, is asked only once a turn, and a note says so',
    async ([model, field, error, refusals, note]) => {
      const script = ({ body, results }) =>
        field.test(JSON.stringify(body)) ? { status: 400, error } : (results[0] ?? { calls: [{ name: 'look' }] })
      const tools = [tool('look', async () => ({ text: 'seen' }))]
      const child = await startChild(script, { model, tools, start: { effort: 'max' } })
      await child.send('go')
      expect(await child.settled()).toMatchObject({ stop_reason: 'completed', notes: [expect.stringMatching(note)] })
      expect(child.requests).toHaveLength(refusals + 2)
    },
  )

  test.for([
    ['openai/gpt-4.1', /without the effort "high", as it does not reason/],
    ['compatible/m', /showed no reasoning/],
    ['anthropic/glm', /showed no reasoning/],
    ['openai/qwen', /showed no reasoning/],
  ])('a note says that %s has none', async ([model, note]) => {
    const child = await startChild(() => 'ok', { model, start: { effort: 'high' } })
    await child.run('go')
    expect(notesOf(child)).toEqual([expect.stringMatching(note)])
  })

  test('another refusal is not blamed on it', async () => {
    const script = () => ({ status: 400, error: 'No such model as qwen-thinking' })
    const child = await startChild(script, { model: 'compatible/qwen-thinking', start: { effort: 'high' } })
    expect((await child.run('go')).diagnostic).toContain('No such model')
    expect([child.requests.length, notesOf(child)]).toEqual([1, []])
  })
})

describe('a follow-up', () => {
  test('changes the effort, or the model, from its turn on', async () => {
    const child = await startChild(thinks, { model: EXAMPLE_MODEL, endpoints: () => ({ openai: {} }) })
    await child.run('one')
    for (const change of [{ effort: 'low' }, { model: 'haiku' }, { model: 'openai/gpt-5' }, {}]) {
      await child.runtime.followup(child.id, 'more', change)
      await child.settled()
    }
    expect(child.requests.map(({ model, body }) => [model, (body.output_config ?? body.reasoning)?.effort])).toEqual([
      [MODEL_ALIASES.sonnet, undefined],
      [MODEL_ALIASES.sonnet, 'low'],
      [MODEL_ALIASES.haiku, 'low'],
      ['gpt-5', 'low'],
      ['gpt-5', 'low'],
    ])
    expect(child.requests.at(-1).task).toContain('one')
  })

  test('cannot reach an endpoint that is not enabled', async () => {
    const child = await startChild(() => 'ok')
    await child.run('one')
    await expect(child.runtime.followup(child.id, 'two', { model: 'openai/gpt-5' })).rejects.toThrow(/^UNAUTHORIZED/)
  })
})

describe('a change of model', () => {
  const LOOK = tool('look', async () => ({ text: 'seen' }))
  const all = () => ({ anthropic: {}, openai: {}, google: {}, deepseek: {}, compatible: {} })

  test('one child passes through every API, and each gets all the calls but only its own reasoning', async () => {
    const thoughtOf = (model: string) => `thought-${model.replace(/\W/g, '')}`
    const script = ({ model, results }) => results[0] ?? { reasoning: thoughtOf(model), calls: [{ name: 'look' }] }
    const child = await startChild(script, {
      model: EXAMPLE_MODEL,
      endpoints: all,
      tools: [LOOK],
      start: { effort: 'low' },
    })
    await child.run('go')

    for (const [index, model] of [...MODELS.slice(1), EXAMPLE_MODEL].entries()) {
      await child.runtime.followup(child.id, 'more', { model })
      expect(await child.settled()).toMatchObject({ stop_reason: 'completed', model })

      const last = child.requests.at(-1)
      const sent = JSON.stringify(last.body)
      const isSent = (id: string) => [thoughtOf(id), signatureOf(thoughtOf(id))].some((each) => sent.includes(each))
      expect([...new Set(child.requests.map((each) => each.model))].filter(isSent)).toEqual([last.model])
      expect(last.messages.filter(({ role }) => role === 'tool')).toHaveLength(index + 2)
    }
  })

  const BY_ANOTHER = [
    { type: 'input', text: 'go' },
    { type: 'assistant', model: 'other/model', parts: [{ type: 'tool-call', id: 'a', name: 'look', input: '{}' }] },
    { type: 'tool-result', id: 'a', name: 'look', text: 'seen' },
  ]
  const NO_SIGNATURE = 'Function call is missing a thought_signature in functionCall parts.'

  test.for([
    ['google/prod', /"thoughtSignature":"skip_thought_signature_validator"/, NO_SIGNATURE],
    ['compatible/gemini', /"google":\{"thought_signature":"skip_thought_signature_validator"/, NO_SIGNATURE],
    [
      'compatible/kimi',
      /"reasoning_content":"[^"]/,
      'thinking is enabled but reasoning_content is missing in assistant tool call message at index 2',
    ],
    [
      'deepseek/deepseek-reasoner',
      /"reasoning_content":"[^"]/,
      'The `reasoning_content` in the thinking mode must be passed back to the API.',
    ],
  ] as const)("%s is given what it demands of another model's call", async ([model, demanded, error]) => {
    const script = ({ body }) => (demanded.test(JSON.stringify(body)) ? 'ok' : { status: 400, error })
    const child = await startChild(script, { model, crashed: BY_ANOTHER })
    expect(await child.run()).toEqual({ stopReason: 'completed' })
    expect(child.requests).toHaveLength(2)
  })

  test('a demand that cannot be met ends the turn in the words of the API', async () => {
    const child = await startChild(() => ({ status: 400, error: NO_SIGNATURE }), { crashed: BY_ANOTHER })
    expect((await child.run()).diagnostic).toContain('missing a thought_signature')
    expect(child.requests).toHaveLength(2)
  })

  test('Claude goes on without thinking if it wants the last call to begin with a thought', async () => {
    const error = 'messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.'
    const script = ({ body, results }) =>
      results.length === 0 ? { calls: [{ name: 'look' }] } : body.thinking ? { status: 400, error } : 'ok'
    const child = await startChild(script, {
      model: 'anthropic/claude-haiku-4-5',
      tools: [LOOK],
      start: { effort: 'low' },
    })
    await child.send('go')
    expect(await child.settled()).toMatchObject({
      stop_reason: 'completed',
      notes: [expect.stringMatching(/without the effort "low"/)],
    })
  })
})

const KEYS = { ANTHROPIC_API_KEY: 'dummy', OPENAI_API_KEY: 'dummy' }
const prepare = (settings, wanted = {}, env = {}) =>
  spawn.prepare({ context: contextOf(settings, { ...KEYS, ...env }), ...wanted }).model

describe('an alias', () => {
  const gate = (id) => ({
    model: `gate/${id}`,
    endpoints: { gate: { api: 'anthropic', baseUrl: 'http://127.0.0.1:1' } },
  })
  const { haiku, opus } = MODEL_ALIASES
  test.for([
    ['haiku', { model: EXAMPLE_MODEL }, {}, `anthropic/${haiku}`],
    ['Opus', { model: 'openai/gpt', endpoints: { anthropic: {} } }, {}, `anthropic/${opus}`],
    ['anthropic/opus', { model: EXAMPLE_MODEL }, {}, `anthropic/${opus}`],
    ['opus', { model: EXAMPLE_MODEL }, { ANTHROPIC_DEFAULT_OPUS_MODEL: 'big[1m]' }, 'anthropic/big'],
    ['haiku', gate('claude-opus'), {}, `gate/${haiku}`],
    ['opus', gate('eu.claude-opus'), {}, 'gate/eu.claude-opus'],
    ['haiku', gate('glm'), { ANTHROPIC_DEFAULT_HAIKU_MODEL: 'glm-air' }, 'gate/glm-air'],
    ['gate/haiku', gate('glm'), {}, 'gate/haiku'],
  ])('%s resolves: %j %j', ([model, settings, env, name]) => {
    expect(prepare(settings, { model }, env)).toBe(name)
    expect(spawn.knowsModel(model, contextOf(settings, env))).toBe(true)
  })

  test.for([{ model: 'openai/gpt' }, gate('glm')])('means nothing where no Claude model is known: %j', (settings) => {
    expect(spawn.knowsModel('haiku', contextOf(settings))).toBe(false)
    expect(() => prepare(settings, { model: 'haiku' })).toThrow(/^INVALID_ARGUMENT: The alias "haiku"/)
  })

  test('"inherit" is the parent\'s model, or else the default', () => {
    expect(prepare({ model: 'openai/a' }, { model: 'inherit', inheritedModel: 'openai/b' })).toBe('openai/b')
    expect(prepare({ model: 'openai/a' }, { model: 'inherit' })).toBe('openai/a')
  })

  test('works from an agent file, with its effort', async () => {
    const child = await startChild(thinks, { model: EXAMPLE_MODEL, start: { agent: 'scout' } })
    child.world.write(
      '.claude/agents/scout.md',
      '---\nname: scout\ndescription: Looks\nmodel: haiku\neffort: low\n---\nLook.',
    )
    await child.run('go')
    expect(child.requests[0].body).toMatchObject({ model: haiku, output_config: { effort: 'low' } })
  })
})

describe('a fallback', () => {
  test('enables its built-in endpoint', () => {
    expect(prepare({ model: EXAMPLE_MODEL, fallbackModels: ['openai/a'] }, { model: 'openai/b' })).toBe('openai/b')
  })

  test.for([
    ['lab/m', /^BAD_CONFIG: "fallbackModels".*"lab\/m".*no known endpoint/],
    ['gpt', /^BAD_CONFIG: "fallbackModels".*endpoint\/model id/],
    ['google/m', /^BAD_CONFIG: "fallbackModels".*GEMINI_API_KEY/],
  ])('that could not take over is refused at the start: %s', ([name, refusal]) => {
    expect(() => prepare({ model: EXAMPLE_MODEL, fallbackModels: [name] })).toThrow(refusal)
  })

  test('is checked by doctor, each entry by name', async () => {
    const { url } = (await createWorld()).model
    const context = contextOf({ fallbackModels: ['compatible/m', 'lab/m', 'google/m'] }, { SUBAGENT_BASE_URL: url })
    expect(await checkFallbackModels({ seconds: 60, signal: new AbortController().signal }, context)).toMatchObject([
      { check: 'fallback compatible/m', status: 'unverified', message: expect.stringContaining(url) },
      { check: 'fallback lab/m', status: 'failure', message: expect.stringContaining('no known endpoint') },
      { check: 'fallback google/m', status: 'failure', message: expect.stringContaining('GEMINI_API_KEY') },
    ])
  })
})
