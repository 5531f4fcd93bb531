import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { describe, expect, onTestFinished, test } from 'vitest'
import { loadModel } from '../../src/providers/in-process/models/wire/apis.ts'
import { withPlainCalls } from '../../src/providers/in-process/models/wire/chat-calls.ts'
import { chooseModel } from '../../src/providers/in-process/models/endpoint/choice.ts'
import { resolveEndpoint } from '../../src/providers/in-process/models/endpoint/endpoints.ts'
import { childEnvironment } from '../../src/providers/subprocess/environment.ts'
import { EXAMPLE_MODEL } from '../../src/runtime/contract/example-model.ts'
import { safeDiagnostic } from '../../src/runtime/contract/diagnostic.ts'
import { signatureOf } from '../support/scripted-model.ts'
import { contextOf, envFor, startChild, tool } from './child.ts'

const LOOK = tool('look', async (input) => ({ text: JSON.stringify(input) }))
const looksOnce = ({ results }) => results[0] ?? { reasoning: 'hm', calls: [{ name: 'look' }] }
const lab = (entry, env = {}) =>
  contextOf({ endpoints: { lab: { api: 'openai-chat', baseUrl: 'http://127.0.0.1:1', ...entry } } }, env)

/** The first request for `id`, as the server gets it. */
async function requestTo(api: string, path: string, id: string, key = 'dummy-key') {
  const server = createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`
  const model = await loadModel(
    chooseModel(lab({ api, baseUrl, apiKeyEnv: 'KEY' }, { KEY: key }), { asked: `lab/${id}` }),
  )
  let seen
  server.on('request', async (incoming, response) => {
    const body = Buffer.concat(await incoming.toArray()).toString()
    if (incoming.method === 'POST') seen = { url: incoming.url, headers: incoming.headers, body: JSON.parse(body) }
    response.writeHead(404, { connection: 'close' }).end()
  })
  await expect(model.stream({ system: 's', messages: [], tools: [] }, new AbortController().signal)).rejects.toThrow(
    'Not Found',
  )
  return seen
}

const keysIn = (headers) => Object.fromEntries(Object.entries(headers).filter(([name]) => /key|auth/.test(name)))

describe('headers', () => {
  test.for(['anthropic', 'openai-responses', 'openai-chat', 'google', 'deepseek'])(
    'reach a %s endpoint with their variables filled in, and win over the key',
    async (api) => {
      const headers = { 'X-Team': 'team ${TEAM} ${SITE:-here}', Authorization: 'Bearer ${env:PASS}' }
      const child = await startChild(() => 'ok', {
        model: 'lab/m',
        env: () => ({ TEAM: 'red', PASS: 'dummy-pass', KEY: 'dummy-key' }),
        endpoints: (baseUrl) => ({ lab: { api, baseUrl, headers, apiKeyEnv: 'KEY' } }),
      })
      await child.run('go')
      expect(child.requests[0].headers).toMatchObject({ 'x-team': 'team red here', authorization: 'Bearer dummy-pass' })
    },
  )

  test.for([
    [{ 'x-team': '${TEAM}' }, /^BAD_CONFIG: .*endpoints\.lab\.headers.*needs TEAM/],
    [{ 'x-team': '${TWO_LINES}' }, /character in "x-team"/],
    [{ 'x team': 'a' }, /name HTTP forbids/],
    [{ 'Content-Length': '1' }, /sets itself/],
  ])('that cannot be sent are refused: %j', ([headers, refusal]) => {
    expect(() => resolveEndpoint('lab', lab({ headers }, { TWO_LINES: 'a\nb' }))).toThrow(refusal)
  })

  test("can stand in for a built-in endpoint's key", () => {
    const context = contextOf({ endpoints: { openai: { headers: { 'cf-aig-authorization': 'Bearer dummy' } } } })
    expect(resolveEndpoint('openai', context).headers).toEqual({ 'cf-aig-authorization': 'Bearer dummy' })
  })

  test('are kept out of diagnostics and of the commands that a child runs', () => {
    const env = { GATE: 'open sesame', USER: 'alice', ANTHROPIC_CUSTOM_HEADERS: 'A: b\nX-Gate: Zq81xYt7Lw' }
    const context = lab({ headers: { a: '${GATE}', b: '${USER}', c: 'kR7pX2vN9q', d: 'anthropic' } }, env)
    expect(safeDiagnostic('open sesame, kR7pX2vN9q, Zq81xYt7Lw, anthropic', context)).toBe(
      '[secret], [secret], [secret], anthropic',
    )
    const inherited = childEnvironment({ context, depth: 1, sandbox: 'read-only' }, {})
    expect(Object.keys(env).filter((name) => name in inherited)).toEqual(['USER'])
  })
})

test('a gateway that echoes its headers gets none of their secrets into a result or a log', async () => {
  const headers = { 'x-pass': '${GATE}', 'x-own': 'kR7pX2vN9q' }
  const echo = (request) => `${request.headers['x-pass']} ${request.headers['x-own']}`
  const script = (request) => ({ status: request.body.reasoning_effort ? 400 : 401, error: `effort ${echo(request)}` })
  const child = await startChild(script, {
    model: 'lab/m',
    env: () => ({ GATE: 'open-sesame' }),
    endpoints: (baseUrl) => ({ lab: { api: 'openai-chat', baseUrl, headers } }),
    start: { effort: 'low' },
  })
  const { diagnostic } = await child.run('go')
  expect(diagnostic).toMatch(/\[secret\] \[secret\].*endpoints\.lab\.headers/)
  expect(JSON.stringify(child.log())).not.toMatch(/sesame|kR7pX2vN9q/)
})

describe("a gateway with Anthropic's API", () => {
  test('is sent the token and the custom headers, and no eager_input_streaming', async () => {
    const env = (url) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_AUTH_TOKEN: 'dummy-token',
      ANTHROPIC_CUSTOM_HEADERS: 'X-One: 1\r\nX-Two: a:b\n',
    })
    const child = await startChild(() => 'ok', { model: EXAMPLE_MODEL, env })
    await child.run('go')
    const [{ headers, body }] = child.requests
    expect(keysIn(headers)).toEqual({ authorization: 'Bearer dummy-token' })
    expect(headers).toMatchObject({ 'x-one': '1', 'x-two': 'a:b' })
    expect(body.tools).not.toHaveLength(0)
    expect(JSON.stringify(body)).not.toContain('eager_input_streaming')
  })

  test('gets both key and token, but Anthropic itself and a named key get no token', () => {
    const env = { ANTHROPIC_API_KEY: 'key', ANTHROPIC_AUTH_TOKEN: 'token', OWN: 'own' }
    const gateway = { ...env, ANTHROPIC_BASE_URL: 'http://127.0.0.1:1' }
    const headersOf = (anthropic, given) =>
      resolveEndpoint('anthropic', contextOf({ endpoints: { anthropic } }, given)).headers
    expect(headersOf({}, gateway)).toEqual({ 'x-api-key': 'key', authorization: 'Bearer token' })
    expect(headersOf({}, env)).toEqual({ 'x-api-key': 'key' })
    expect(headersOf({ apiKeyEnv: 'OWN' }, gateway)).toEqual({ 'x-api-key': 'own' })
  })
})

describe('Azure', () => {
  const QUERY = '?api-version=2025-04-01-preview'
  test.for([
    ['openai-chat', '/openai/deployments/d/chat/completions', '/openai/deployments/d/chat/completions'],
    ['openai-chat', '/', '/openai/deployments/prod/chat/completions'],
    ['openai-responses', '/openai/responses', '/openai/responses'],
    ['openai-responses', '', '/openai/responses'],
  ])('%s at "%s" keeps its api-version, and gets the key as api-key', async ([api, path, route]) => {
    const { url, headers } = await requestTo(api, path + QUERY, 'prod')
    expect([url, keysIn(headers)]).toEqual([route + QUERY, { 'api-key': 'dummy-key' }])
  })

  test("a login's token is a bearer, a bare resource means v1, and no other query is taken", () => {
    const resolve = (baseUrl) => resolveEndpoint('lab', lab({ baseUrl, apiKeyEnv: 'KEY' }, { KEY: 'eyJa.b.c' }))
    expect(resolve(`https://r.openai.azure.com${QUERY}`).headers).toEqual({ authorization: 'Bearer eyJa.b.c' })
    expect(resolve('https://r.openai.azure.com/').baseUrl).toBe('https://r.openai.azure.com/openai/v1')
    expect(() => resolve('https://r.openai.azure.com/?key=1')).toThrow(/no query but api-version/)
  })
})

describe('Vertex AI', () => {
  const PLACE = '/v1/projects/p/locations/global'
  test.for([
    [PLACE, 'ya29.dummy', { authorization: 'Bearer ya29.dummy' }],
    [`${PLACE}/publishers/google/models`, 'dummy', { 'x-goog-api-key': 'dummy' }],
  ])('Gemini is found under %s', async ([path, key, keys]) => {
    const { url, headers } = await requestTo('google', path, 'gemini', key)
    expect([url, keysIn(headers)]).toEqual([
      `${PLACE}/publishers/google/models/gemini:streamGenerateContent?alt=sse`,
      keys,
    ])
  })

  test('its bare host means express mode', () => {
    const { baseUrl } = resolveEndpoint('lab', lab({ api: 'google', baseUrl: 'https://aiplatform.googleapis.com' }))
    expect(baseUrl).toBe('https://aiplatform.googleapis.com/v1/publishers/google')
  })

  test('Gemini gets its signature back, and no ids of calls', async () => {
    const env = (url) => envFor(url + PLACE)
    const child = await startChild(looksOnce, {
      model: 'google/gemini-3-pro',
      env,
      tools: [LOOK],
      start: { effort: 'low' },
    })
    await child.run('go')
    const { contents, generationConfig } = child.requests[1].body
    expect(JSON.stringify(contents)).toContain(signatureOf('hm'))
    expect(JSON.stringify(contents)).not.toContain('"id"')
    expect(generationConfig.thinkingConfig).toEqual({ thinkingLevel: 'low' })
  })

  test("Claude's id goes in the path, and the version in the body", async () => {
    const { url, headers, body } = await requestTo('anthropic', PLACE, 'claude@1')
    expect(url).toBe(`${PLACE}/publishers/anthropic/models/claude@1:streamRawPredict`)
    expect(keysIn(headers)).toEqual({ authorization: 'Bearer dummy-key' })
    expect([body.model, body.anthropic_version, body.stream]).toEqual([undefined, 'vertex-2023-10-16', true])
  })
})

describe("OpenAI's models", () => {
  const USE_OTHER =
    "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
  test.for([
    ['gpt-5-mini', 0],
    ['o3', 0],
    ['prod', 1],
  ])('%s gets max_completion_tokens in the chat format, after %i refusals', async ([id, refusals]) => {
    const script = (request) => ('max_tokens' in request.body ? { status: 400, error: USE_OTHER } : looksOnce(request))
    const endpoints = () => ({ compatible: { maxOutputTokens: 777 } })
    const child = await startChild(script, { model: `compatible/${id}`, endpoints, tools: [LOOK] })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(child.requests.slice(refusals).map(({ body }) => body.max_completion_tokens)).toEqual([777, 777])
  })

  test("keep their reasoning under a deployment's name", async () => {
    const child = await startChild(looksOnce, { model: 'openai/prod', tools: [LOOK] })
    await child.run('go')
    expect(child.requests[0].body.include).toEqual(['reasoning.encrypted_content'])
    expect(JSON.stringify(child.requests[1].body.input)).toContain(signatureOf('hm'))
  })

  test('work under such a name if they do not reason', async () => {
    const script = ({ body }) =>
      body.include ? { status: 400, error: 'Encrypted content is not supported with this model.' } : 'ok'
    const child = await startChild(script, { model: 'openai/prod' })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(child.facts('note')).toEqual([])
  })
})

describe.for(['compatible/m', 'deepseek/m'])('calls that %s streams loosely', (model) => {
  const part = (args, name?: string, more = {}) => ({ function: { name, arguments: args }, ...more })
  test.for([
    [
      'arguments as objects',
      [part({ n: 1 }, 'look', { index: 0, id: 'a' }), part({ n: 2 }, 'look', { index: 1, id: 'b' })],
    ],
    ['no index, id or type', [part('{"n"', 'look'), part(':1}'), part('{"n"', 'look'), part(':2}')]],
    [
      'ids alone',
      [
        part('{"n"', 'look', { id: 1 }),
        part('{"n"', 'look', { id: 2, type: '' }),
        part(':1}', undefined, { id: 1 }),
        part(':2}', undefined, { id: 2 }),
      ],
    ],
  ])('run as meant: %s', async ([, parts]) => {
    const frames = parts.map((each) => ({ choices: [{ delta: { tool_calls: [each] } }] }))
    const child = await startChild(({ results }) => (results.length > 0 ? 'ok' : { frames }), { model, tools: [LOOK] })
    expect(await child.run('go')).toEqual({ stopReason: 'completed' })
    expect(child.requests[1].results).toEqual(['{"n":1}', '{"n":2}'])
  })
})

test('a call is mended wherever the network cuts its line', async () => {
  const line = 'data:{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":{"a":"é"}}}]}}]}\r\n\r\n'
  const bytes = [...Buffer.from(line)].map((byte) => Uint8Array.of(byte))
  const { body } = await withPlainCalls(async () => new Response(ReadableStream.from(bytes)))('')
  expect(await new Response(body).text()).toContain(JSON.stringify('{"a":"é"}'))
})
