import { describe, expect, test, vi } from 'vitest'
import { resolveEndpoint } from '../../src/providers/in-process/models/endpoint/endpoints.ts'
import { contextOf, fork, MODELS, spawn, startChild } from './child.ts'

const KEYS = { ANTHROPIC_API_KEY: 'dummy', OPENAI_API_KEY: 'dummy' }
const CLAUDE = { model: 'anthropic/claude' }

const prepare = (settings, env, wanted = {}) =>
  spawn.prepare({
    context: contextOf(settings, env),
    cwd: '/workspace',
    sandbox: 'read-only',
    signal: new AbortController().signal,
    ...wanted,
  })

describe('choosing a model', () => {
  test('spawn and fork share one driver, and only fork inherits history', () => {
    expect([spawn.name, fork.name, spawn.driver.name]).toEqual(['spawn', 'fork', 'model-loop'])
    expect(fork.driver).toBe(spawn.driver)
    expect([spawn.inheritsParentContext, fork.inheritsParentContext]).toEqual([undefined, true])
  })

  test("prefers the call's model to the parent's, and that to the default", () => {
    const inheritedModel = 'anthropic/parent'
    expect(prepare(CLAUDE, KEYS)).toEqual(CLAUDE)
    expect(prepare(CLAUDE, KEYS, { inheritedModel })).toEqual({ model: inheritedModel })
    expect(prepare(CLAUDE, KEYS, { inheritedModel, model: 'anthropic/a/b:c' })).toEqual({ model: 'anthropic/a/b:c' })
  })

  test("SUBAGENT_MODEL_KEY goes to the default model's endpoint and to no other", () => {
    const context = contextOf({ ...CLAUDE, endpoints: { ollama: {} } }, { SUBAGENT_MODEL_KEY: 'dummy' })
    expect(['anthropic', 'ollama'].map((name) => resolveEndpoint(name, context).apiKey)).toEqual(['dummy', ''])
  })

  test('an empty entry enables a built-in endpoint', () => {
    expect(prepare({ endpoints: { openai: {} } }, KEYS, { model: 'openai/gpt' })).toEqual({ model: 'openai/gpt' })
  })

  test.for([
    ['anthropic/claude-opus', true],
    ['ollama/m', true],
    ['openai/gpt', false],
    ['sonnet', true],
    ['some-model', false],
    ['anthropic/', false],
    ['constructor/m', false],
  ])("knows an agent file's model only on an enabled endpoint: %s", ([model, known]) => {
    expect(spawn.knowsModel(model, contextOf({ ...CLAUDE, endpoints: { ollama: {} } }, KEYS))).toBe(known)
  })

  const lab = (entry) => ({ model: 'lab/m', endpoints: { lab: entry } })
  const LAB = { api: 'openai-chat', baseUrl: 'http://127.0.0.1:1' }
  test.for([
    ['no model, though keys are set', {}, KEYS, undefined, /^NO_PROVIDER: .*SUBAGENT_MODEL.*config\.json/],
    ['a missing key', CLAUDE, {}, undefined, /^BAD_CONFIG: .*ANTHROPIC_API_KEY.*config\.json/],
    ['a blank key', CLAUDE, { ANTHROPIC_API_KEY: ' ' }, undefined, /^BAD_CONFIG: .*no API key/],
    ['a key of two lines', CLAUDE, { ANTHROPIC_API_KEY: 'a\nb' }, undefined, /^BAD_CONFIG: .*ANTHROPIC_API_KEY/],
    ['a default with no endpoint', { model: 'claude' }, KEYS, undefined, /^BAD_CONFIG: .*SUBAGENT_MODEL/],
    ['a default on an unknown endpoint', { model: 'x/m' }, KEYS, undefined, /^BAD_CONFIG: .*unknown.*config\.json/],
    ['compatible with no URL', { model: 'compatible/m' }, {}, undefined, /^BAD_CONFIG: .*SUBAGENT_BASE_URL/],
    ['a URL with no scheme', { model: 'ollama/m' }, { OLLAMA_BASE_URL: 'box:1' }, undefined, /OLLAMA_BASE_URL.*http/],
    ['an endpoint with no api', lab({ baseUrl: LAB.baseUrl }), {}, undefined, /^BAD_CONFIG: .*endpoints\.lab\.api"/],
    ['an endpoint with no URL', lab({ api: LAB.api }), {}, undefined, /^BAD_CONFIG: .*endpoints\.lab\.baseUrl/],
    ['an unset apiKeyEnv', lab({ ...LAB, apiKeyEnv: 'LAB_KEY' }), {}, undefined, /^BAD_CONFIG: .*LAB_KEY/],
    ["a call's bare model id", CLAUDE, KEYS, 'some-model', /^INVALID_ARGUMENT: .*Enabled endpoints: anthropic/],
    ["a call's empty model id", CLAUDE, KEYS, 'anthropic/', /^INVALID_ARGUMENT/],
    ["a call's id that leaves its route", CLAUDE, KEYS, 'anthropic/../files', /^INVALID_ARGUMENT/],
    ["a call's unknown endpoint", CLAUDE, KEYS, 'constructor/m', /^INVALID_ARGUMENT: .*unknown endpoint/],
    ['an endpoint that is not enabled', CLAUDE, KEYS, 'openai/gpt', /^UNAUTHORIZED: .*"openai": \{\}.*config\.json/],
  ])('refuses %s, with the fix', ([, settings, env, model, refusal]) => {
    expect(() => prepare(settings, env, { model })).toThrow(refusal)
  })

  test("refuses a follow-up from a connection that lacks the child's key or endpoint", () => {
    const verify = (settings, env) => () => spawn.driver.verify(CLAUDE, contextOf(settings, env))
    expect(verify(CLAUDE, KEYS)).not.toThrow()
    expect(verify(CLAUDE, {})).toThrow(/^BAD_CONFIG: .*ANTHROPIC_API_KEY/)
    expect(verify({ model: 'openai/gpt' }, KEYS)).toThrow(/^BAD_CONFIG: .*"anthropic": \{\}/)
  })
})

describe('reaching an endpoint', () => {
  test.for([
    ['anthropic', 'ANTHROPIC', '', '/v1/messages'],
    ['anthropic', 'ANTHROPIC', '/v1/', '/v1/messages'],
    ['anthropic', 'ANTHROPIC', '/gateway/anthropic', '/gateway/anthropic/v1/messages'],
    ['openai', 'OPENAI', '/', '/v1/responses'],
    ['openai', 'OPENAI', '/gateway/openai', '/gateway/openai/responses'],
    ['google', 'GEMINI', '', '/v1beta/models/m:streamGenerateContent'],
    ['google', 'GOOGLE', '/v1', '/v1/models/m:streamGenerateContent'],
    ['google', 'GOOGLE_GENERATIVE_AI', '/v1beta/', '/v1beta/models/m:streamGenerateContent'],
    ['deepseek', 'DEEPSEEK', '', '/chat/completions'],
    ['openrouter', 'OPENROUTER', '/api', '/api/v1/chat/completions'],
    ['ollama', 'OLLAMA', '', '/v1/chat/completions'],
    ['ollama', 'OLLAMA', '/v1', '/v1/chat/completions'],
    ['ollama', 'OLLAMA', '/api', '/v1/chat/completions'],
    ['compatible', 'SUBAGENT', '/chat/completions', '/chat/completions'],
  ])('%s with %s_BASE_URL ending in "%s" posts to %s', async ([name, prefix, suffix, path]) => {
    const env = (url) => ({ [`${prefix}_BASE_URL`]: url + suffix, [`${prefix}_API_KEY`]: 'dummy-key\n' })
    const child = await startChild(() => 'ok', { model: `${name}/m`, env })
    await child.run('go')
    expect(child.requests[0].path).toBe(path)
    expect(JSON.stringify(child.requests[0].headers)).toContain('dummy-key"')
  })

  test('a base URL comes from the environment, else the file, else the default', () => {
    const endpoints = { openai: { baseUrl: 'http://127.0.0.1:1/v1' } }
    const url = (settings, env) => resolveEndpoint('openai', contextOf(settings, { ...KEYS, ...env })).baseUrl
    expect(url({ endpoints }, { OPENAI_BASE_URL: 'http://127.0.0.1:2/v1' })).toBe('http://127.0.0.1:2/v1')
    expect(url({ endpoints }, { OPENAI_BASE_URL: '' })).toBe('http://127.0.0.1:1/v1')
    expect(url({}, {})).toBe('https://api.openai.com/v1')
  })

  test.for(['anthropic', 'openai-responses', 'openai-chat', 'google', 'deepseek'])(
    "a keyless %s endpoint is sent no key, least of all the runtime's own",
    async (api) => {
      for (const name of ['ANTHROPIC', 'OPENAI', 'GOOGLE_GENERATIVE_AI', 'DEEPSEEK']) {
        vi.stubEnv(`${name}_API_KEY`, 'another-users-key')
        vi.stubEnv(`${name}_BASE_URL`, 'http://127.0.0.1:1')
      }
      const child = await startChild(() => 'ok', {
        model: 'lab/m',
        endpoints: (baseUrl) => ({ lab: { api, baseUrl } }),
      })
      expect(await child.run('go')).toEqual({ stopReason: 'completed' })
      expect(Object.keys(child.requests[0].headers).filter((name) => /key|auth/.test(name))).toEqual([])
    },
  )

  test.for(MODELS)('sends maxOutputTokens to %s', async (model) => {
    const endpoints = () => ({ [model.split('/')[0]]: { maxOutputTokens: 777 } })
    const child = await startChild(() => 'ok', { model, endpoints })
    await child.run('go')
    expect(JSON.stringify(child.requests[0].body)).toMatch(/"max\w*[tT]okens":777/)
  })
})
