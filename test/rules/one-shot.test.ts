import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type { Driver, Worker } from '../../src/index.ts'
import { gate } from '../support/gate.ts'
import { calling, plays, puppet, refusal, type Stage, stage } from './stage.ts'

function runOn(s: Stage, open: Driver['open']) {
  const name = `custom${s.runtime.list().length}`
  s.runtime.registerProvider({ ...puppet(name).provider, driver: { name, open } })
  return s.runtime.start({ prompt: 'x', provider: name })
}

describe('a one-shot run', () => {
  test('exists when start resolves, and takes no follow-up', async () => {
    const s = await stage()

    const run = await s.runtime.start({ prompt: 'hold' })

    expect(s.logged(run.id, 'message')).toMatchObject([{ text: 'hold' }])
    await expect(s.runtime.followup(run.id, 'more')).rejects.toMatchObject(refusal('NOT_RESUMABLE', 'fork_from'))
    ;(await s.puppet.held('hold')).finish('answer')
    expect(await run.result).toMatchObject({ agent_id: run.id, stop_reason: 'completed', output: 'answer' })
    expect(await s.runtime.wait()).toEqual([])
  })

  test('that is cancelled before publication leaves nothing, whether or not its provider notices', async () => {
    const s = await stage()
    for (const notices of [true, false]) {
      const [preparing, cancel, name] = [gate(), new AbortController(), `slow-${notices}`]
      s.runtime.registerProvider({
        ...puppet(name).provider,
        prepare: ({ signal }) => preparing.pass().then(() => (notices && signal.throwIfAborted(), {})),
      })
      const starting = s.runtime.start({ prompt: 'x', provider: name, signal: cancel.signal })
      await preparing.reached

      cancel.abort(new Error('changed my mind'))
      preparing.open()

      await expect(starting).rejects.toThrow('changed my mind')
    }
    await expect(s.runtime.start({ prompt: 'x', signal: AbortSignal.abort() })).rejects.toThrow('aborted')
    s.expectNothingCreated()
  })

  test('is refused, and its provider told to stop, when the runtime closes during its start', async () => {
    const s = await stage()
    const preparing = gate()
    s.runtime.registerProvider({
      ...puppet('slow').provider,
      async prepare({ signal }) {
        void preparing.pass()
        await once(signal, 'abort')
        throw new Error('probe killed')
      },
    })
    const starting = s.runtime.start({ prompt: 'x', provider: 'slow', signal: new AbortController().signal })
    await preparing.reached

    await Promise.all([s.runtime.close(), expect(starting).rejects.toMatchObject(refusal('UNAVAILABLE', 'closing'))])

    s.expectNothingCreated()
  })

  test('resolves with a stop reason and a diagnostic however its driver fails', async () => {
    const s = await stage()
    const failures: [Driver['open'], object][] = [
      [() => Promise.reject(new Error('no program')), { diagnostic: 'no program' }],
      [() => ({ run: () => Promise.reject(new Error('crashed')) }), { diagnostic: 'crashed' }],
      [() => ({ run: async () => undefined as never }), { diagnostic: expect.stringContaining('unknown') }],
      [
        () => ({ run: async () => ({ stopReason: 'paused' as never, output: 'half' }) }),
        { diagnostic: expect.stringContaining('paused'), output: 'half' },
      ],
    ]

    for (const [open, expected] of failures) {
      expect(await (await runOn(s, open)).result).toMatchObject({ stop_reason: 'error', ...expected })
    }
    for (const stopReason of ['aborted', 'error', 'max-tokens', 'refusal', 'limit'] as const) {
      const run = await runOn(s, () => ({ run: async () => ({ stopReason }) }))
      expect(await run.result).toMatchObject({ stop_reason: stopReason, diagnostic: expect.any(String) })
    }
  })

  test('is cancelled by its signal after publication, with its tree, and keeps its partial output', async () => {
    const s = await stage()
    const cancel = new AbortController()
    const run = await s.runtime.start({ prompt: 'hold', signal: cancel.signal })
    ;(await s.puppet.held('hold')).turn.progress('so far')
    const child = await s.hold('child', { parent: run.id })

    cancel.abort()

    expect(await run.result).toMatchObject({ stop_reason: 'aborted', output: 'so far' })
    expect(s.events.slice(2)).toEqual([`end ${child.id}`, `end ${run.id}`])
  })

  test('can be disposed of repeatedly, and that waits until its worker has closed', async () => {
    const s = await stage()
    const closing = gate()
    s.puppet.onClose = () => closing.pass()
    const run = await s.runtime.start({ prompt: 'hold' })
    await s.puppet.held('hold')

    const disposed = Promise.all([run.dispose(), run.dispose()]).then(() => [...s.puppet.closed])
    await closing.reached
    expect(await s.status(run.id)).toBe('running')
    closing.open()

    expect(await disposed).toEqual([run.id])
    await run.dispose()
    expect(s.logged(run.id, 'settled')).toMatchObject([{ notice: { stop_reason: 'aborted' } }])
  })

  test('that is stopped before its turn does not promise to run it later', async () => {
    const s = await stage()
    const run = await s.runtime.start({ prompt: 'never' })
    await run.dispose()

    expect(await run.result).not.toHaveProperty('parked')
    expect(s.puppet.inputs).toEqual([])
  })

  test('settles although its driver ignores the stop and never closes, and is closed if it opens late', async () => {
    const s = await stage()
    const [opening, close] = [gate(), vi.fn()]
    const never = new Promise<never>(() => {})
    const running = gate()
    const deaf = await runOn(s, () => ({ run: () => running.pass().then(() => never), close: () => never }))
    const late = await runOn(s, () => opening.pass().then((): Worker => ({ run: () => never, close })))
    await Promise.all([running.reached, opening.reached])
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
    onTestFinished(() => void vi.useRealTimers())

    await Promise.all([s.runtime.interrupt(deaf.id), s.runtime.interrupt(late.id)])
    await vi.advanceTimersByTimeAsync(60_000)
    vi.useRealTimers()

    expect([(await deaf.result).stop_reason, (await late.result).stop_reason]).toEqual(['aborted', 'aborted'])
    opening.open()
    await expect.poll(() => close).toHaveBeenCalledOnce()
  })
})

describe('output', () => {
  test("is the child's last non-empty message, also when it then fails", async () => {
    const steps = [
      { text: 'first', ...calling('glob', { pattern: '*' }) },
      { text: 'found it', ...calling('glob', { pattern: '*' }) },
    ]
    const s = await stage({ script: plays({ quiet: [...steps, ' '], fails: [...steps, { status: 401 }] }) })

    expect(await s.run('quiet')).toMatchObject({ stop_reason: 'completed', output: 'found it' })
    expect(await s.run('fails')).toMatchObject({ stop_reason: 'error', output: 'found it' })
  })

  test('falls back on the streamed text when a driver gives none', async () => {
    const s = await stage()
    const child = await s.hold('x')
    child.turn.progress('streamed')
    child.finish('')

    expect((await s.settled(child.id)).output).toBe('streamed')
  })

  test("is never an earlier turn's, nor seeded history", async () => {
    const s = await stage({ script: plays({ mute: [''] }) })
    const { agent_id: id } = await s.run('speak')

    expect((await s.run('mute', { forkFrom: id })).output).toBe('')
    expect((await s.ask(id, 'mute')).output).toBe('')
  })
})

test('a diagnostic stands apart from the output, within 4,096 bytes and without secrets', async () => {
  const mcpServers = {
    docs: { url: 'http://127.0.0.1:1/', headers: { Authorization: 'Bearer dummy-header' } },
  }
  const s = await stage({ settings: { mcpServers } })
  const child = await s.hold('x')
  const secrets = [s.world.env.SUBAGENT_API_KEY, 'dummy-header', 'dummy-password']

  const leak = `${secrets[0]} ${secrets[1]} http://me:${secrets[2]}@localhost ${'é'.repeat(5000)}`
  child.finish({ stopReason: 'error', output: 'partial', diagnostic: leak })

  const { output, diagnostic = '' } = await s.settled(child.id)
  expect(output).toBe('partial')
  expect(diagnostic).toMatch(/^\[secret] \[secret] http:\/\/\[secret]@localhost é+$/)
  expect(Buffer.byteLength(diagnostic)).toBeLessThanOrEqual(4096)
  for (const secret of secrets) expect(readFileSync(s.world.logOf(child.id), 'utf8')).not.toContain(secret)
})

describe('an output schema', () => {
  const count = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }
  const give = (value: object) => calling('structured_output', value)

  test('lets the model retry a bad value, and makes finishing without one an error', async () => {
    const s = await stage({
      script: plays({ retry: [give({ n: 'two' }), give({ n: 2 })], bad: [give({}), 'I give up'] }),
    })

    expect(await s.run('retry', { outputSchema: count })).toMatchObject({
      stop_reason: 'completed',
      structured: { n: 2 },
    })
    expect(s.world.model.requests[1]?.results[0]).toContain('value/n must be integer')
    const failed = await s.run('bad', { outputSchema: count })
    expect(failed).toMatchObject({
      stop_reason: 'error',
      output: 'I give up',
      diagnostic: expect.stringContaining('output_schema'),
    })
    expect(failed).not.toHaveProperty('structured')
    expect(await s.run('retry')).not.toHaveProperty('structured')
  })

  test('that is empty allows a value and asks for none, of any provider', async () => {
    const s = await stage({ script: plays({ value: [give({ n: 2 })], text: ['two'] }) })
    s.puppet.provider.capabilities.outputSchema = false
    const empty = { outputSchema: {} }

    expect(await s.run('value', empty)).toMatchObject({ stop_reason: 'completed', structured: { n: 2 } })
    expect(await s.run('text', empty)).toMatchObject({ stop_reason: 'completed', output: 'two' })
    expect((await s.run('echo', { ...empty, provider: 'puppet' })).stop_reason).toBe('completed')
    expect(JSON.stringify(s.world.model.requests[0]?.body)).not.toMatch(/counts as a failure|must call it/)
  })

  const pair = (list: object) => ({ properties: { v: { type: 'array', ...list } } })
  const tuple = [{ type: 'string' }, { type: 'number' }]
  test('of any common draft is enforced, on an external driver too', async () => {
    const s = await stage()
    const cases: [Record<string, unknown>, unknown, unknown][] = [
      [{ $schema: 'http://json-schema.org/draft-04/schema#', ...pair({ items: tuple }) }, ['a', 1], [1, 'a']],
      [{ $schema: 'http://json-schema.org/draft-06/schema#', properties: { v: { const: 1 } } }, 1, 2],
      [{ $schema: 'http://json-schema.org/draft-07/schema#', ...pair({ items: tuple }) }, ['a', 1], [1, 'a']],
      [
        { $schema: 'https://json-schema.org/draft/2019-09/schema', ...pair({ items: tuple, unevaluatedItems: false }) },
        ['a', 1],
        ['a', 1, 2],
      ],
      [
        { $schema: 'https://json-schema.org/draft/2020-12/schema', ...pair({ prefixItems: tuple }) },
        ['a', 1],
        [1, 'a'],
      ],
      [pair({ items: tuple }), ['a', 1], [1, 'a']],
      [pair({ prefixItems: tuple }), ['a', 1], [1, 'a']],
      [
        { $id: 'urn:test:same', $defs: { day: { format: 'date' } }, properties: { v: { $ref: '#/$defs/day' } } },
        '2024-02-29',
        'soon',
      ],
      [
        { $id: 'urn:test:same', $async: true, properties: { v: { anyOf: [{ type: 'null' }, { $ref: '#' }] } } },
        { v: null },
        { v: 1 },
      ],
    ]

    for (const [index, [outputSchema, good, bad]] of cases.entries()) {
      const { id, turn, finish } = await s.hold(String(index), { outputSchema })
      expect(turn.output?.submit({ v: good }), `case ${index}`).toBeUndefined()
      expect(turn.output?.submit({ v: bad }), `case ${index}`).toEqual(expect.any(String))
      finish()
      expect((await s.settled(id)).structured).toEqual({ v: good })
    }
  })

  test('that is invalid, oversized or not for an object is refused before anything exists', async () => {
    const s = await stage()
    const deep = Array.from({ length: 33 }).reduce<Record<string, unknown>>((inner) => ({ not: inner }), {})
    const cases: [Record<string, unknown>, string, string][] = [
      [{ type: 'array' }, 'INVALID_ARGUMENT', 'root'],
      [{ properties: { a: { type: 'text' } } }, 'INVALID_ARGUMENT', 'not a valid'],
      [{ properties: { a: { $ref: 'other.json' } } }, 'INVALID_ARGUMENT', 'other.json'],
      [{ properties: { a: { pattern: '(' } } }, 'INVALID_ARGUMENT', 'not a valid'],
      [{ id: 'draft-4' }, 'INVALID_ARGUMENT', '$id'],
      [{ properties: { a: { minimum: 0, exclusiveMinimum: true } } }, 'INVALID_ARGUMENT', 'exclusiveMinimum'],
      [{ description: 'x'.repeat(70_000) }, 'LIMIT_EXCEEDED', '64 KB'],
      [deep, 'LIMIT_EXCEEDED', '32 levels'],
    ]

    for (const [outputSchema, code, words] of cases) {
      await expect(s.begin('x', { outputSchema })).rejects.toMatchObject(refusal(code, 'output_schema', words))
    }
    s.expectNothingCreated()
  })

  test('binds the first message with the turns that notices add to it, and no follow-up', async () => {
    const leaf = gate()
    const steps = plays({ ask: [calling('subagent', { prompt: 'leaf', run_in_background: true }), 'waiting'] })
    const s = await stage({
      script: (request) => {
        if (request.task === 'leaf') return leaf.pass().then(() => 'seven')
        return request.input.includes('> seven') ? give({ n: 7 }) : steps(request)
      },
    })
    const id = await s.begin('ask', { outputSchema: count })
    await s.until(id, 'idle')
    leaf.open()

    expect(await s.settled(id)).toMatchObject({
      stop_reason: 'completed',
      structured: { n: 7 },
      earlier_turns: [{ stop_reason: 'completed', output: 'waiting' }],
    })
    const next = await s.ask(id, 'in words')
    expect([next.stop_reason, next.structured]).toEqual(['completed', undefined])
    expect(s.world.model.requests.at(-1)?.tools).not.toContain('structured_output')
  })
})

test('a pattern that backtracks for ever fails its value, and stalls nobody', async () => {
  const outputSchema = { properties: { v: { pattern: '^(a+)+$' } } }
  const values = [`${'a'.repeat(100)}!`, 'a']
  const s = await stage({
    script: ({ results }) => ({ calls: [{ name: 'structured_output', input: { v: values[results.length] } }] }),
  })

  const { result } = await s.runtime.start({ prompt: 'x', outputSchema })

  expect(await result).toMatchObject({ stop_reason: 'completed', structured: { v: 'a' } })
  expect(s.world.model.requests[1].results[0]).toContain('could not be checked')
})

test('a one-shot whose diagnostic advises a follow-up says that it takes none', async () => {
  const s = await stage({ script: () => ({ text: 'cut', finish: 'length' }) })

  const { result } = await s.runtime.start({ prompt: 'x' })

  expect((await result).notes).toContainEqual(expect.stringContaining('one-shot'))
})
