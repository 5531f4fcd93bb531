import { once } from 'node:events'
import { createServer, type ServerResponse } from 'node:http'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test, vi } from 'vitest'
import { ServerPool } from '../../src/providers/in-process/mcp/pool.ts'
import { ChildServers } from '../../src/providers/in-process/mcp/tools.ts'
import { Mistake } from '../../src/providers/in-process/workspace/mistake.ts'
import { settings } from '../../src/runtime/contract/settings.ts'

vi.mock('../../src/runtime/contract/response-limits.ts', async (original) => ({
  ...(await original()),
  messageLimit: () => 2 ** 20,
}))

const STREAM = { 'content-type': 'text/event-stream' }
const answer = (id, result) => JSON.stringify({ jsonrpc: '2.0', id, result })
const text = (said: string) => ({ content: [{ type: 'text', text: said }] })
const TOOLS = [
  { name: 'write', inputSchema: { type: 'object' } },
  { name: 'read', inputSchema: { type: 'object' }, annotations: { readOnlyHint: true } },
]

/** Returns what gives one more child its tools, all through one pool. */
function childrenOf(entry: object) {
  const pool = new ServerPool()
  onTestFinished(() => pool.close())
  const { signal } = new AbortController()
  const context = {
    env: {},
    workspace: import.meta.dirname,
    dataDir: '/data',
    settingsFile: '/config.json',
    settings: settings.parse({ mcpServers: { theirs: entry } }),
  }
  return async () => {
    const { tools } = await new ChildServers(pool, { context, descriptor: {} }).list({ signal })
    const [write, read] = tools.map(
      (tool) =>
        (how = 'answer') =>
          tool.call({ how }, { signal }).then(
            (result) => result.text,
            (error) => `${error instanceof Mistake ? 'Answered' : 'Failed'}: ${error.message}`,
          ),
    )
    return { write, read }
  }
}

async function remote() {
  const state = { sessions: new Set<string>(), begun: 0, calls: [] as string[], held: [] as (() => void)[] }
  let resumed: string
  const ways: Record<string, (response: ServerResponse, done: string) => unknown> = {
    answer: (response, done) => response.writeHead(200, STREAM).end(`data: ${done}\n\n`),
    hold: (response, done) => state.held.push(() => ways.answer(response, done)),
    refuse: (response) => response.writeHead(400).end('Bad argument'),
    error: (response, done) => {
      const error = { code: -32603, message: 'No such issue' }
      ways.answer(response, JSON.stringify({ jsonrpc: '2.0', id: JSON.parse(done).id, error }))
    },
    break: (response) => response.writeHead(200, STREAM).write(': working\n\n', () => response.destroy()),
    pause: (response, done) => ((resumed = done), response.writeHead(200, STREAM).end('id: good\nretry: 1\ndata:\n\n')),
    vanish: (response) => response.writeHead(200, STREAM).end('id: gone\nretry: 1\ndata:\n\n'),
    stream: (response) => response.writeHead(200, STREAM).write(`data: ${'x'.repeat(2 ** 21)}`),
    json: (response) => response.writeHead(200, { 'content-type': 'application/json' }).write('['.repeat(2 ** 21)),
  }
  const server = createServer(async (request, response) => {
    const { 'mcp-session-id': session, 'last-event-id': event } = request.headers
    if (event) return event === 'good' ? ways.answer(response, resumed) : response.writeHead(404).end()
    if (request.method !== 'POST') return response.writeHead(405).end()
    const { id, method, params } = await json(request)
    if (method === 'tools/call') state.calls.push(params.name)
    if (method === 'initialize') {
      state.sessions.add(String(++state.begun))
      const serverInfo = { name: 'theirs', version: '1' }
      response.setHeader('mcp-session-id', state.begun)
      return ways.answer(response, answer(id, { ...params, capabilities: { tools: {} }, serverInfo }))
    }
    if (!state.sessions.has(session)) return response.writeHead(404).end('No such session')
    if (id === undefined) return response.writeHead(202).end()
    if (method === 'tools/list') return ways.answer(response, answer(id, { tools: TOOLS }))
    ways[params.arguments.how](response, answer(id, text('done')))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const child = childrenOf({ url: `http://127.0.0.1:${server.address().port}/mcp` })
  const [guilty, bystander] = [await child(), await child()]
  const waiting = bystander.write('hold')
  await expect.poll(() => state.held).toHaveLength(1)
  return { state, guilty, finish: () => (state.held[0](), waiting) }
}

// Only what has failed, and was not answered, goes into the parent's notes.
test.for([
  ['refuse', /^Answered: HTTP 400.*Bad argument/],
  ['error', /^Answered: .*No such issue/],
  ['break', /^Failed: .*its response broke off/],
  ['vanish', /its response broke off/],
  ['stream', /^Failed: .*a response of over 1 MB, which is the limit/],
  ['json', /a response of over 1 MB, which is the limit/],
])('a call that fails (%s) fails alone, and the session goes on', async ([how, cause]) => {
  const { state, guilty, finish } = await remote()

  expect(await guilty.write(how)).toMatch(cause)

  expect([await guilty.write(), await finish()]).toEqual(['done', 'done'])
  expect([state.begun, state.calls.length]).toEqual([1, 3])
})

test('an answer that the server sends on a resumed stream arrives', async () => {
  const { state, guilty } = await remote()

  expect(await guilty.write('pause')).toBe('done')
  expect(state.calls).toHaveLength(2)
})

test('a lost session is made anew, a call under way is still answered, and only a read is sent again', async () => {
  const { state, guilty, finish } = await remote()

  state.sessions.clear()
  expect(await guilty.read()).toBe('done')
  state.sessions.clear()
  expect(await guilty.write()).toMatch(/^Failed: it has ended the session \(HTTP 404.*the next one gets a new session/)

  expect([await guilty.write(), await finish()]).toEqual(['done', 'done'])
  expect(state.calls).toEqual(['write', 'read', 'read', 'write', 'write'])
})

test('after a restart that broke a response, the next call goes to a new session at once', async () => {
  const { state, guilty } = await remote()
  await guilty.write('break')

  state.sessions.clear()

  expect(await guilty.write()).toBe('done')
  expect([state.begun, state.calls.length]).toEqual([2, 3])
})

const PROGRAM = `
const send = (message) => console.log(JSON.stringify(message))
const jsonrpc = '2.0'
require('readline').createInterface(process.stdin).on('line', (line) => {
  const { id, method, params } = JSON.parse(line)
  const serverInfo = { name: 'theirs', version: '1' }
  if (method === 'initialize') send({ jsonrpc, id, result: { ...params, capabilities: { tools: {} }, serverInfo } })
  if (method === 'tools/list') send({ jsonrpc, id, result: { tools: ${JSON.stringify(TOOLS)} } })
  if (method !== 'tools/call') return
  const { how } = params.arguments
  const result = { content: [{ type: 'text', text: how === 'answer' ? String(process.pid) : 'x'.repeat(2 ** 21) }] }
  send(how === 'id last' ? { result, jsonrpc, id } : { jsonrpc, id, result })
})`

test("a program's answer that is too long fails its own call, and the program goes on", async () => {
  const { write } = await childrenOf({ command: process.execPath, args: ['-e', PROGRAM] })()

  const [pid, ...others] = await Promise.all(['answer', 'id first', 'id last', 'answer'].map((how) => write(how)))

  const tooLong = expect.stringMatching(/a message of over 1 MB, which is the limit/)
  expect([pid, ...others]).toEqual([expect.stringMatching(/^\d+$/), tooLong, tooLong, pid])
})
