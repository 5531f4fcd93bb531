import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { once } from 'node:events'
import { request, type ServerResponse } from 'node:http'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/runtime/util/deferred.ts'
import type { Tool } from '../../src/runtime/contract/provider.ts'
import { createChildToolServer } from '../../src/tools/mcp/child-tool-server.ts'
import { gate } from '../support/gate.ts'
import { callerOf } from '../support/mcp-host.ts'

const toolOf = (call: Tool['call']) => () => [{ name: 'tool', description: '', inputSchema: {}, readOnly: true, call }]

async function open(call: Tool['call'], toolServer = createChildToolServer()) {
  const way = await toolServer(toolOf(call))
  const client = new Client({ name: 'child', version: '1' })
  const requestInit = { headers: { authorization: `Bearer ${way.token}` } }
  const transport = new StreamableHTTPClientTransport(new URL(way.url), { requestInit })
  await client.connect(transport)
  onTestFinished(() => client.close().then(() => way.close()))
  return { ...way, session: transport.sessionId as string, call: callerOf(client) }
}

const JSON_HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' }

function statusOf(url: string, headers: Record<string, string>, message: object = { method: 'ping' }, method = 'POST') {
  return new Promise((resolve) => {
    request(url, { method, agent: false, headers: { ...JSON_HEADERS, ...headers } }, (response) =>
      resolve(response.resume().statusCode),
    )
      .on('error', (error: NodeJS.ErrnoException) => resolve(error.code))
      .end(JSON.stringify({ jsonrpc: '2.0', id: 1, ...message }))
  })
}

const as = ({ token, session }: { token: string; session: string }) => ({
  authorization: `Bearer ${token}`,
  'mcp-session-id': session,
})

test('a token reaches the tools of its own child alone, and dies with it', async () => {
  const toolServer = createChildToolServer()
  const one = await open(async () => ({ text: 'one' }), toolServer)
  const two = await open(async () => ({ text: 'two' }), toolServer)

  expect(one.url).toBe(two.url)
  expect([(await one.call('tool')).text, (await two.call('tool')).text]).toEqual(['one', 'two'])
  expect(await statusOf(one.url, as({ ...one, session: two.session }))).toBe(404)

  await one.close()
  await one.close()
  expect(await statusOf(one.url, as(one))).toBe(401)
  expect(await statusOf(two.url, as(two))).toBe(200)
  await two.close()
  expect(await statusOf(two.url, as(two))).toBe('ECONNREFUSED')
  expect((await (await open(async () => ({ text: 'three' }), toolServer)).call('tool')).text).toBe('three')
})

test('a request without the token, or with a foreign Host or Origin, is refused', async () => {
  const way = await open(async () => ({ text: '' }))

  expect(way.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/mcp$/)
  expect(await statusOf(way.url, { 'mcp-session-id': way.session })).toBe(401)
  expect(await statusOf(way.url, { ...as(way), host: 'rebound.test' })).toBe(403)
  expect(await statusOf(way.url, { ...as(way), origin: 'http://localhost:3000' })).toBe(403)
})

test('a long call sends progress, and its cancellation reaches the tool', async () => {
  const sent = deferred<boolean>()
  const way = await open((_, { signal, progress }) => {
    progress?.('working')
    return new Promise((resolve) => signal.addEventListener('abort', () => resolve({ text: '', sent: sent.resolve })))
  })
  const controller = new AbortController()

  const call = way.call(
    'tool',
    {},
    { signal: controller.signal, onprogress: ({ message }) => controller.abort(message) },
  )

  await expect(call).rejects.toThrow('working')
  expect(await sent.promise).toBe(false)
})

test('an argument past the input limits still reaches the tool, which can refuse it by name', async () => {
  const way = await open(async (input) => ({ text: String(JSON.stringify(input).length) }))
  expect((await way.call('tool', { a: 'x'.repeat(5_000_000) })).text).toBe('5000008')
})

test('a result for a connection that has closed counts as unsent', async () => {
  const [held, sent] = [gate(), deferred<boolean>()]
  const child = await open(() => held.pass().then(() => ({ text: '', sent: sent.resolve })))
  const closed = deferred<unknown>()
  const watch = (started: unknown) => {
    const { response } = started as { response: ServerResponse }
    if (response.req.method === 'POST') closed.resolve(once(response, 'close'))
  }
  subscribe('http.server.request.start', watch)
  onTestFinished(() => void unsubscribe('http.server.request.start', watch))
  const call = request(child.url, { method: 'POST', headers: { ...JSON_HEADERS, ...as(child) } })
  call
    .on('error', () => {})
    .end(JSON.stringify({ jsonrpc: '2.0', id: 9, method: 'tools/call', params: { name: 'tool' } }))
  await held.reached

  call.destroy()
  await closed.promise
  held.open()

  expect(await sent.promise).toBe(false)
})

test('a client that falls back to the handshake connects, though its header names the new revision', async () => {
  const { url, token } = await open(async () => ({ text: '' }))
  const headers = { authorization: `Bearer ${token}`, 'mcp-protocol-version': '2026-07-28' }
  const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'child', version: '1' } }

  expect(await statusOf(url, headers, { method: 'initialize', params })).toBe(200)
})

test("a method that MCP does not use is refused as the client's fault", async () => {
  const { url, token } = await open(async () => ({ text: '' }))

  expect(await statusOf(url, { authorization: `Bearer ${token}`, 'transfer-encoding': 'chunked' }, {}, 'TRACE')).toBe(
    405,
  )
})
