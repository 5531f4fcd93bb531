import { once } from 'node:events'
import { statSync } from 'node:fs'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { cutAt, EVENT_ENDS, failOver, limited, TooLarge } from '../../src/providers/in-process/limited-body.ts'
import { envFor, startChild } from './child.ts'

const MB = 2 ** 20
const delta = (fields: object) => `data: ${JSON.stringify({ choices: [{ index: 0, delta: fields }] })}\n\n`
const words = 'again and '.repeat(20_000)

/** A model that sends `piece` until it is hung up on. */
async function endless(piece: string, status = 200) {
  const closed: Promise<unknown>[] = []
  const server = createServer((request, response) => {
    if (!request.url.endsWith('/chat/completions')) return response.writeHead(404).end()
    const pour = () => {
      while (!response.destroyed && response.write(piece));
    }
    closed.push(new Promise((resolve) => response.on('close', resolve)))
    response.writeHead(status, { 'content-type': 'text/event-stream' }).on('drain', pour)
    pour()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const child = await startChild(() => 'unused', { env: () => envFor(`http://127.0.0.1:${server.address().port}`) })
  return { child, closed }
}

test.for([
  ['text', delta({ content: words }), /over 4 MB of text/],
  ['signed reasoning', delta({ reasoning_details: [{ type: 'reasoning.encrypted', data: words }] }), /over 4 MB/],
  [
    'a tool call',
    delta({ tool_calls: [{ index: 0, id: 'a', function: { name: 'grep', arguments: words } }] }),
    /over 4 MB/,
  ],
  ['a run of comments', ':\n\n'.repeat(20_000), /over 300000 events/],
  ['a line', words, /one event of over 8 MB/],
])('%s that never ends stops its turn at the stated limit, is not asked for again, and logs little', async (row) => {
  const [, piece, limit] = row
  const { child, closed } = await endless(piece)

  const { stopReason, diagnostic } = await child.run('Go')

  expect(stopReason).toBe('limit')
  expect(diagnostic).toMatch(/^compatible\/m sent /)
  expect(diagnostic).toMatch(limit)
  expect(await Promise.all(closed)).toHaveLength(1)
  expect(statSync(child.world.logOf(child.id)).size).toBeLessThan(100_000)
})

test('an error whose body never ends is judged by its status', async () => {
  const { child, closed } = await endless(words, 401)

  expect(await child.run('Go')).toEqual({ stopReason: 'error', diagnostic: expect.stringMatching(/HTTP 401: again/) })
  await Promise.all(closed)
})

test('whole events count only towards the total, wherever the chunks are cut', () => {
  const limit = failOver(3 * MB, { bytes: MB, end: EVENT_ENDS.sse })
  const send = () => [`:${' '.repeat(0.7 * MB)}\r`, '\n', '\r', '\n'].forEach((text) => limit(Buffer.from(text)))

  for (let count = 0; count < 4; count++) send()

  expect(send).toThrow(new TooLarge('a response of over 3 MB'))
})

test('a body that is cut short closes its source', async () => {
  let isCancelled = false
  const source = new ReadableStream({
    pull: (controller) => controller.enqueue(Buffer.from('abcde')),
    cancel: () => void (isCancelled = true),
  })

  expect(await new Response(limited(source, cutAt(10))).text()).toBe('abcdeabcde')
  expect(isCancelled).toBe(true)
})

test('a flood of tiny events arrives whole, and lets other work run meanwhile', async () => {
  const flood = 'data: {}\n\n'.repeat(1000)
  let received = ''
  let beforeOthers = Infinity
  setImmediate(() => (beforeOthers = received.length))

  for await (const piece of limited(new Response(flood).body, cutAt(MB))) received += Buffer.from(piece).toString()

  expect(received).toBe(flood)
  expect(beforeOthers).toBeLessThan(flood.length / 4)
})
