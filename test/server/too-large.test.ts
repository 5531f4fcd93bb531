import { once } from 'node:events'
import { request } from 'node:http'
import { PassThrough } from 'node:stream'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { encodeCall } from '../../src/daemon/encode-call.ts'
import { listenHttp } from '../../src/tools/mcp/http.ts'
import { stdioTransport } from '../../src/tools/mcp/stdio.ts'

const MB = 1024 * 1024
const BULK = Buffer.alloc(17 * MB, 'x')
const PING = '{"jsonrpc":"2.0","id":"next","method":"ping"}\n'

async function stdio() {
  const [input, output] = [new PassThrough(), new PassThrough()]
  const [received, answers]: [unknown[], { id?: unknown; error }[]] = [[], []]
  output.on('data', (line) => answers.push(JSON.parse(line)))
  await Object.assign(stdioTransport(input, output), { onmessage: (message) => received.push(message) }).start()
  async function write(...pieces: (string | Buffer)[]) {
    for (const piece of pieces) input.write(piece)
    await new Promise(setImmediate)
  }
  return { write, received, answers }
}

test.for([
  ['with its id first', '{"id":7,"method":"m","params":{"a":"', 7],
  ['that is not JSON', '', undefined],
] as const)('a line %s is refused before its end, once, and the next is served', async ([, start, id]) => {
  const { write, received, answers } = await stdio()

  await write(start, BULK)
  expect(answers).toEqual([{ jsonrpc: '2.0', id, error: { code: -32600, message: expect.stringContaining('16 MB') } }])

  await write('"}}\n', PING)
  expect([answers.length, received]).toEqual([1, [JSON.parse(PING)]])
})

test.for([
  ['a request', '{"method":"m","params":{"id":1,"a":"\\"},\\"id\\":2,\\\\', '"} , "id" : "a,\\"}"}', 'a,"}'],
  ['a response', '{"result":{"a":"', '"},"id":3}', undefined],
  ['a torn request', '{"method":"m","params":{"a":"', '', undefined],
] as const)('the refusal of %s has only the id of a request, wherever that comes', async ([, start, end, id]) => {
  const { write, answers } = await stdio()
  await write(...start.split(''), BULK, ...end.split(''), '\n')
  expect(answers.map((answer) => answer.id)).toEqual([id])
})

test('a short line of very many values is refused too', async () => {
  const { write, answers } = await stdio()
  await write(`{"id":1,"method":"m","params":[${'{},'.repeat(200_000)}1]}\n`)
  expect(answers).toMatchObject([{ id: 1, error: { message: expect.stringContaining('250,000 values') } }])
})

test('escapes do not count against a message, and a character may be cut between chunks', async () => {
  const { write, received } = await stdio()
  const wide = Buffer.from('字')
  const start = '{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":"'
  await write(start, wide.subarray(0, 1), wide.subarray(1), Buffer.alloc(18 * MB, '\\u0001'), '"}}\n')
  expect(received.map(({ params }: never) => params['a'] === `字${'\u0001'.repeat(3 * MB)}`)).toEqual([true])
})

test('a long text reaches the runtime whole, wherever its slices are cut', () => {
  for (const given of [{ prompt: `a${'😀'.repeat(140_000)}"` }, { left: undefined, a: '\n'.repeat(300_000), b: 1 }, {}])
    expect(JSON.parse(encodeCall(1, 'start', given).toString()).request).toEqual(given)
})

test('an HTTP body of no stated length is refused while it is still being sent', async () => {
  const listener = await listenHttp()
  onTestFinished(() => listener.close())
  listener.admit('token', () => ({ tools: () => [] }))
  const upload = request(listener.url, { method: 'POST', headers: { authorization: 'Bearer token' } })
  upload.on('error', () => {}).write('{"id":7,"method":"m","params":{"a":"')
  upload.write(BULK)

  const [response] = await once(upload, 'response')

  expect([response.statusCode, await json(response)]).toMatchObject([413, { id: 7 }])
  upload.destroy()
})
