import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Channel } from '../../src/daemon/runner/channel.ts'
import { Refusal } from '../../src/runtime/contract/errors.ts'

/** A runtime's end and a runner's. The runtime answers at once, so the runner's blocking calls need no thread. */
function pair(serve, maxChars?: number) {
  const toRunner: string[] = []
  const pump = () => toRunner.length > 0 && runner.receive(toRunner.shift())
  const runtime = new Channel({ send: (line) => (toRunner.push(line), void setImmediate(pump)) })
  const runner = new Channel({ serve, maxChars, send: (line) => runtime.receive(line), next: () => toRunner.shift() })
  return runtime
}

test('any data crosses unchanged, also where it looks like a tag', async () => {
  const runtime = pair((value) => value)
  const tagLike = fc.jsonValue().map((value) => ({ '\0': ['function', 1], value }))
  const data = fc.oneof(fc.jsonValue(), tagLike).map((value) => JSON.parse(JSON.stringify(value)))
  const property = fc.asyncProperty(data, async (value) => {
    const sent = [value, new Set([value]), new Map([['key', value]]), undefined, Infinity]
    expect(await runtime.call(sent)).toEqual(sent)
  })
  await fc.assert(property, { seed: 1, numRuns: 100 })
})

test("a runner gets a function's result, its error and its abort at once", async () => {
  const controller = new AbortController()
  const runtime = pair(({ add, refuse, stop, signal }) => {
    const sum = add(1, 2)
    stop()
    try {
      refuse()
    } catch (error) {
      return [sum, signal.reason.message, error instanceof Refusal && error.code]
    }
  })

  const seen = await runtime.call({
    add: (a, b) => a + b,
    refuse() {
      throw new Refusal('BAD_CONFIG', 'no')
    },
    stop: () => controller.abort(new Error('enough')),
    signal: controller.signal,
  })

  expect(seen).toEqual([3, 'enough', 'BAD_CONFIG'])
})

test('an error that comes back is the original', async () => {
  const own = new (class Own extends Error {})()
  await expect(pair((fail) => fail()).call(() => Promise.reject(own))).rejects.toBe(own)
})

test('an error keeps its name and the errno of its cause, and a plain refusal stays one', async () => {
  const thrown = (error) => pair(() => Promise.reject(error)).call()
  const full = new TypeError('failed', { cause: Object.assign(new Error('full'), { code: 'ENOSPC' }) })
  const plain = { code: 'BAD_CONFIG', detail: 'no' }

  await expect(thrown(full)).rejects.toMatchObject({ name: 'TypeError', code: 'ENOSPC' })
  await expect(thrown(plain)).rejects.toMatchObject({ name: 'Refusal', ...plain })
})

test('an answer that is too large fails its own call and no other', async () => {
  const runtime = pair(async (chars) => 'x'.repeat(chars), 10_000)

  await expect(runtime.call(20_000)).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' })
  expect(await runtime.call(1)).toBe('x')
})

test("a lost runner's jobs reject, and its calls are aborted", async () => {
  let waiting: AbortSignal
  const runtime = pair((wait) => wait(new AbortController().signal))
  const job = runtime.call((signal) => new Promise(() => (waiting = signal)))
  await expect.poll(() => waiting).toBeDefined()
  const lost = new Error('lost')

  runtime.close(lost)

  await expect(job).rejects.toBe(lost)
  await expect(runtime.call()).rejects.toBe(lost)
  expect(waiting.reason).toBe(lost)
})
