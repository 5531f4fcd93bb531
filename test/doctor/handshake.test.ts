import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { expect, onTestFinished, test } from 'vitest'
import { chooseModel } from '../../src/providers/in-process/models/endpoint/choice.ts'
import { handshake } from '../../src/providers/in-process/models/endpoint/handshake.ts'
import { context } from '../../src/runtime/contract/settings.ts'

const KEY = 'dummy-lab-key'
const LIST = { data: [{ id: 'small:latest' }, { id: 'large' }] }
const refusal = (message: string) => ({ error: { message } })

async function lab(answer: (hasKey: boolean) => [number, unknown], { api = 'openai-chat', model = 'small' } = {}) {
  const seen: { line: string; headers: object }[] = []
  const server = createServer(({ method, url, headers }, response) => {
    seen.push({ line: `${method} ${url}`, headers })
    const [status, body] = answer(JSON.stringify(headers).includes(KEY))
    response.writeHead(status, { location: '/elsewhere', connection: 'close' }).end(JSON.stringify(body))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const settings = { model: `lab/${model}`, endpoints: { lab: { api, baseUrl, apiKeyEnv: 'LAB_KEY' } } }
  const places = { server: 's', workspace: '/w', dataDir: '/d', settingsFile: '/c.json', depth: 0, notes: [] }
  const choice = chooseModel(context.parse({ ...places, settings, env: { LAB_KEY: KEY } }), {})
  return { server, seen, shake: () => handshake(choice, new AbortController().signal) }
}

test.for([
  ['openai-chat', 'GET /v1/models', { authorization: `Bearer ${KEY}` }, LIST],
  ['openai-responses', 'GET /v1/models', { authorization: `Bearer ${KEY}` }, LIST],
  ['deepseek', 'GET /models', { authorization: `Bearer ${KEY}` }, LIST],
  ['anthropic', 'GET /v1/models?limit=1000', { 'x-api-key': KEY }, { data: [{ id: 'small-20250929' }] }],
  ['google', 'GET /v1beta/models?pageSize=1000', { 'x-goog-api-key': KEY }, { models: [{ name: 'models/small' }] }],
] as const)('proves a key of the %s API by its list of models alone', async ([api, line, headers, list]) => {
  const { seen, shake } = await lab((hasKey) => (hasKey ? [200, list] : [401, {}]), { api })
  expect(await shake()).toMatch(/took the key, and lists small/)
  expect(seen).toMatchObject([{ line, headers }, { line }])
})

test.for([
  ['a refused key', 401, refusal(`${'x'.repeat(290)}${KEY}`), /refused the key \(HTTP 401: x+\[secret\]\).*LAB_KEY/],
  ["Google's refused key", 400, { error: { message: 'No', reason: 'API_KEY_INVALID' } }, /refused the key.*LAB_KEY/],
  ['a failing server', 503, refusal('overloaded'), /is failing \(HTTP 503: overloaded\)/],
] as const)('fails on %s', async ([, status, body, cause]) => {
  await expect((await lab(() => [status, body])).shake()).rejects.toThrow(cause)
})

test('fails on an address that nobody listens on', async () => {
  const { server, shake } = await lab(() => [200, LIST])
  await once(server.close(), 'close')
  await expect(shake()).rejects.toThrow(/Could not reach.*ECONNREFUSED.*endpoints\.lab\.baseUrl/)
})

test.for([
  ['has no such route', 404, {}, /no list of models \(HTTP 404\)/],
  ['answers with a page', 200, '<html>', /no list of models \(HTTP 200\)/],
  ['redirects', 307, {}, /no list of models \(HTTP 307\)/],
  ['limits requests', 429, {}, /limits requests/],
  ['keeps the list from this key', 403, refusal('Missing scopes: api.model.read'), /may not list models/],
  ['shows its list to anyone', 200, LIST, /key could not be checked/],
  ['does not list the model', 200, { data: [{ id: 'small-x' }] }, /does not list "small".*small-x/],
] as const)('vouches for nothing where the API %s', async ([, status, body, found]) => {
  const { seen, shake } = await lab(() => [status, body])
  expect(await shake()).toEqual({ unverified: expect.stringMatching(found) })
  expect(new Set(seen.map(({ line }) => line))).toEqual(new Set(['GET /v1/models']))
})
