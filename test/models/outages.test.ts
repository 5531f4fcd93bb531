import { once } from 'node:events'
import { readdirSync, utimesSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { APICallError } from '@ai-sdk/provider'
import { describe, expect, test, vi } from 'vitest'
import { resetMs } from '../../src/providers/in-process/models/retry/asked-wait.ts'
import { chooseModel } from '../../src/providers/in-process/models/endpoint/choice.ts'
import { clock } from '../../src/providers/in-process/models/retry/clock.ts'
import { EndpointMemory, memoryOf } from '../../src/providers/in-process/models/retry/endpoint-memory.ts'
import { describeFailure } from '../../src/providers/in-process/models/retry/failure.ts'
import { Pace } from '../../src/providers/in-process/models/retry/pace.ts'
import { silenceLimits } from '../../src/providers/in-process/models/retry/silence.ts'
import { Trouble } from '../../src/providers/in-process/models/retry/trouble.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { gate } from '../support/gate.ts'
import { startScriptedModel } from '../support/scripted-model.ts'
import { createWorld } from '../support/world.ts'
import { contextOf, envFor, MODELS, startChild, useRealClock, waits } from './child.ts'

const [ANTHROPIC] = MODELS
const COMPLETED = { stopReason: 'completed' }
const error = (diagnostic) => ({ stopReason: 'error', diagnostic: expect.stringMatching(diagnostic) })
const inTurn =
  (...replies) =>
  () =>
    replies.shift() ?? 'ok'
const limits = (given) => ({ settings: { limits: given } })
const waitOf = (seconds) => ({ status: 429, headers: { 'retry-after': String(seconds) } })
const READ = { calls: [{ name: 'read_file', input: { path: 'a' } }] }

describe('an outage', () => {
  test('is sat out, and its tries are not steps', async () => {
    const script = () => (clock.now() < 120_000 ? { status: 529 } : 'ok')
    const child = await startChild(script, limits({ maxStepsPerTurn: 1 }))
    expect(await child.run('go')).toEqual(COMPLETED)
    expect(Math.max(...waits)).toBeLessThanOrEqual(20_000)
  })

  test('ends the turn at maxOutageSeconds, with its cause', async () => {
    const child = await startChild(() => ({ status: 503, error: 'down' }), limits({ maxOutageSeconds: 10 }))
    expect(await child.run('go')).toEqual(error(/HTTP 503: down\. Gave up at limits\.maxOutageSeconds \(10\)/))
    expect(clock.now()).toBeCloseTo(10_000)
  })

  test.for([{ status: 503, headers: { 'retry-after': '600' } }, waitOf(600)])(
    'is listed, holds no slot, and ends on an interrupt: %j',
    async (reply) => {
      useRealClock()
      const child = await startChild(() => reply)
      const running = child.run('go')
      await expect.poll(async () => (await child.runtime.listChildren())[0]?.waiting_for).toBe('model')
      expect(child.slots).toBe(0)
      await child.interrupt()
      expect((await running).stopReason).toBe('aborted')
      expect(child.requests).toHaveLength(1)
    },
  )

  test.for([
    [waitOf(3600), /wait of 3600 s.*maxOutageSeconds \(900\)/],
    [{ status: 529, headers: { 'x-should-retry': 'false' } }, /HTTP 529.*x-should-retry/],
  ])('is not waited for after %j, and a later turn still asks', async ([reply, diagnostic]) => {
    const child = await startChild(inTurn(reply))
    expect(await child.run('go')).toEqual(error(diagnostic))
    expect(await child.run('again')).toEqual(COMPLETED)
    expect(waits).toEqual([])
  })

  test.for([529, 429])('that begins in mid-answer (%i) is tried ten times, and the text is kept once', async (code) => {
    const frames = [{ choices: [{ delta: { content: 'half' } }] }, { error: { message: 'Overloaded', code } }]
    const child = await startChild(() => ({ frames }))
    await child.send('go')
    expect(await child.settled()).toMatchObject({
      output: 'half',
      diagnostic: expect.stringMatching(/Overloaded.*10 att/),
    })
    expect(child.requests).toHaveLength(10)
  })

  test("leaves no broken try's text in the output of a turn that has none", async () => {
    const value = { calls: [{ name: 'structured_output' }] }
    const start = { outputSchema: { type: 'object' } }
    const child = await startChild(inTurn({ text: 'half', after: 'break' }, value), { start })
    await child.send('go')
    expect(await child.settled()).toMatchObject({ stop_reason: 'completed', output: '' })
  })

  test('is not what a 500 is that only one request gets', () => {
    const triesWhile = (othersAreServed) => {
      const trouble = new Trouble(contextOf({}))
      const failure = { kind: 'server-error', cause: '', fix: '' }
      let tries = 1
      for (; !trouble.add(failure, othersAreServed ? clock.now() : -Infinity); tries++) waits.push(10_000)
      return tries
    }
    expect([triesWhile(true), triesWhile(false)]).toEqual([11, 91])
  })
})

describe('a server that cannot be reached', () => {
  test('is a wrong URL if it has never answered', async () => {
    const child = await startChild(() => 'ok')
    await child.world.model.close()
    expect(await child.run('go')).toEqual(error(/Could not reach http:\/\/127.*ECONNREFUSED.*SUBAGENT_BASE_URL/))
    expect(waits).toEqual([])
  })

  test('is a wrong URL if it only ever hangs up, and no fallback hides that', async ({ onTestFinished }) => {
    const server = createServer((socket) => socket.once('data', () => socket.end()))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void server.close())
    const env = (url) => ({ ...envFor(url), SUBAGENT_BASE_URL: `http://127.0.0.1:${server.address().port}` })
    const child = await startChild(() => 'ok', { env, settings: { fallbackModels: [ANTHROPIC] } })
    expect(await child.run('go')).toEqual(error(/hang up.*4 attempts.*http or https/))
    expect(clock.now()).toBeLessThan(2000)
  })

  test('is waited for if it answered lately, which a new runtime knows too', async () => {
    const child = await startChild(() => 'ok', limits({ maxOutageSeconds: 2 }))
    const { dataDir, model } = child.world
    await child.run('one')
    await model.close()
    expect(await child.run('two')).toEqual(error(/ECONNREFUSED.*maxOutageSeconds/))
    expect(new EndpointMemory(dataDir, `${model.url}/v1`).answeredAgoMs).toBeLessThan(Infinity)

    const folder = join(dataDir, 'answered')
    for (const name of readdirSync(folder)) utimesSync(join(folder, name), 1000, 1000)
    expect((await child.run('a long time later')).diagnostic).not.toContain('maxOutageSeconds')
  })

  test('is waited for to the end if it goes away during an outage', async () => {
    const child = await startChild(() => ({ status: 503, error: 'Loading model' }), limits({ maxOutageSeconds: 2 }))
    vi.mocked(clock.sleep).mockImplementation((ms) => child.world.model.close().then(() => void waits.push(ms)))
    expect(await child.run('go')).toEqual(error(/ECONNREFUSED.*maxOutageSeconds/))
  })

  test('gives way to a fallback at once if it worked long ago', async () => {
    const env = (url) => ({ ...envFor(url), SUBAGENT_BASE_URL: gone.url })
    const gone = await startScriptedModel()
    const child = await startChild(() => 'spare', { env, settings: { fallbackModels: [ANTHROPIC] } })
    await child.run('one')
    await gone.close()
    const folder = join(child.world.dataDir, 'answered')
    for (const name of readdirSync(folder)) utimesSync(join(folder, name), 1000, 1000)
    waits.length = 0

    await child.send('two')
    expect(await child.settled()).toMatchObject({ output: 'spare', model: ANTHROPIC })
    expect(waits).toEqual([])
  })

  test('is not known through a proxy that has never worked', async () => {
    const { home: dataDir } = await createWorld()
    const through = (env) =>
      memoryOf(
        dataDir,
        chooseModel(contextOf({ model: 'compatible/m' }, { ...envFor('https://model.test'), ...env }), {}),
      )
    through({}).answered()
    expect(through({ NO_PROXY: 'other' }).answeredAgoMs).toBeLessThan(Infinity)
    expect(through({ HTTPS_PROXY: 'http://typo.test' }).answeredAgoMs).toBe(Infinity)
  })

  const DAY = 86_400_000
  test.for([
    ['ENOTFOUND', Infinity, 'lasting'],
    ['EAI_AGAIN', Infinity, 'lasting'],
    ['ENOTFOUND', DAY, 'outage'],
    ['ENETUNREACH', DAY, 'outage'],
    ['ECONNRESET', Infinity, 'hung-up'],
    ['ECONNRESET', DAY, 'outage'],
    ['CERT_HAS_EXPIRED', 0, 'lasting'],
    ['UNABLE_TO_VERIFY_LEAF_SIGNATURE', 0, 'lasting'],
    ['EPROTO', 0, 'lasting'],
  ])('with %s, %s ms after its last answer, is %s', ([code, answeredAgoMs, kind]) => {
    const choice = chooseModel(contextOf({ model: 'compatible/m' }, envFor('http://127.0.0.1')), {})
    const cause = new AggregateError([Object.assign(new Error(code), { code })])
    expect(describeFailure(new APICallError({ url: '', message: '', cause }), choice, { answeredAgoMs }).kind).toBe(
      kind,
    )
  })
})

describe('a silent request', () => {
  test('is hung up on and sent again, and maxSilentSeconds ends only the fourth', async () => {
    const child = await startChild(() => ({ text: 'so', after: 'hang' }), limits({ maxSilentSeconds: 0.15 }))
    await child.send('go')
    expect(await child.settled()).toMatchObject({
      stop_reason: 'limit',
      diagnostic: expect.stringMatching(/maxSilent/),
    })
    await Promise.all(child.requests.map(({ closed }) => closed))
    expect(child.requests.length).toBeGreaterThan(1)
    expect(child.requests.length).toBeLessThanOrEqual(4)
  })

  test.for([
    ['https://api.example.com', {}, [300, 120]],
    ['https://api.example.com', { stalls: 1 }, [570, 240]],
    ['https://api.example.com', { longestSilenceMs: 100 }, [300, 200]],
    ['http://127.0.0.1:11434', {}, [570, 300]],
    ['http://gpu-box:8080', {}, [570, 300]],
  ])('to %s, with %j, may last %j', ([baseUrl, known, expected]) => {
    const { before, within } = silenceLimits(
      { baseUrl },
      { maxSilentMs: 600, stalls: 0, longestSilenceMs: 0, ...(known as object) },
    )
    expect([before, within]).toEqual(expected)
  })
})

describe('children on one endpoint', () => {
  /** Sends `count` requests through one pace, on timers that take no real time. */
  async function simulate(pace, count, takes) {
    let refused = 0
    const child = async () => {
      for (;;) {
        const ticket = await pace.enter(() => Date.now() + 900_000, new AbortController().signal)
        const isSent = pace.begin(ticket)
        const isServed = isSent && takes()
        if (isSent && !isServed) refused++
        if (isServed) pace.served(ticket)
        else pace.limited(ticket)
        pace.leave(ticket)
        if (isServed) return
      }
    }
    const began = Date.now()
    const all = Promise.all(Array.from({ length: count }, child))
    await vi.runAllTimersAsync()
    await all
    return { refused, seconds: (Date.now() - began) / 1000 }
  }

  test('get through a limit that names no wait at nearly its rate, and speed up once it is gone', async ({
    onTestFinished,
  }) => {
    vi.useFakeTimers()
    onTestFinished(() => void vi.useRealTimers())
    vi.mocked(clock.now).mockImplementation(() => Date.now())
    vi.mocked(clock.sleep).mockImplementation((ms, signal) => {
      const { promise, resolve } = deferred()
      const timer = setTimeout(resolve, Math.ceil(ms))
      signal.addEventListener('abort', () => resolve(clearTimeout(timer)))
      return promise
    })
    const used = new Map()
    const fiftyAMinute = () => {
      const minute = Math.floor(Date.now() / 60_000)
      return used.set(minute, (used.get(minute) ?? 0) + 1).get(minute) <= 50
    }
    const pace = new Pace()

    const limited = await simulate(pace, 300, fiftyAMinute)
    expect(limited.seconds).toBeLessThan(330)
    expect(limited.refused).toBeLessThan(80)
    await simulate(pace, 100, () => true)
    expect((await simulate(pace, 100, () => true)).seconds).toBeLessThan(1)
  })

  test('do not ask while one of them has been told to wait', async () => {
    useRealClock()
    const child = await startChild(inTurn(waitOf(600)))
    const waiting = async () => (await child.runtime.listChildren()).filter((row) => row.waiting_for === 'model').length
    await child.send('go')
    await expect.poll(waiting).toBe(1)
    child.id = (await child.runtime.startContinuable({ prompt: 'me too' })).id
    await expect.poll(waiting).toBe(2)
    await child.interrupt()
    expect((await child.run()).stopReason).toBe('aborted')
    expect(child.requests).toHaveLength(1)
  })

  test('wait when an answer says that the limit is used up', async () => {
    const headers = { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '12s' }
    const child = await startChild(inTurn({ ...READ, headers }))
    expect(await child.run('go')).toEqual(COMPLETED)
    expect(waits).toEqual([12_000])
  })

  test.for([
    ['anthropic-ratelimit-input-tokens-', '2030-01-01T00:00:09Z', 9000],
    ['x-ratelimit-', String(Date.parse('2030-01-01T00:00:09Z')), 9000],
    ['x-ratelimit-', String(Date.parse('2030-01-01T00:00:09Z') / 1000), 9000],
    ['ratelimit-', '9', 9000],
    ['x-ratelimit-', '6m0s', undefined],
  ])('read %sreset: %s', ([prefix, reset, wait]) => {
    vi.spyOn(Date, 'now').mockReturnValue(Date.parse('2030-01-01T00:00:00Z'))
    expect(resetMs({ [`${prefix}remaining`]: '0', [`${prefix}reset`]: reset })).toBe(wait)
    expect(resetMs({ [`${prefix}remaining`]: '3', [`${prefix}reset`]: reset })).toBeUndefined()
  })

  test("take turns, and keep their history, when they do not fit together in a server's one context", async () => {
    useRealClock()
    const both = gate()
    let [open, most] = [0, 0]
    const child = await startChild(async () => {
      const count = child.requests.length
      if (count === 2) both.open()
      if (count <= 2) return both.pass().then(() => ({ status: 500, error: 'Context size has been exceeded.' }))
      most = Math.max(most, ++open)
      await child.runtime.listChildren()
      open--
      return 'ok'
    })
    const runs = await Promise.all(['a', 'b'].map((prompt) => child.runtime.start({ prompt })))
    for (const { result } of runs) expect((await result).output).toBe('ok')
    expect([most, child.requests.length]).toEqual([1, 4])
  })
})

describe('fallbackModels', () => {
  const SPENT = { status: 429, error: 'insufficient_quota' }
  const withFallbacks = (fallbackModels, script, options = {}) =>
    startChild(script, { ...options, settings: { fallbackModels, ...options.settings } })
  const failing = (replies) => (request) => replies[request.model] ?? `from ${request.model}`
  const asked = (child) => child.requests.map(({ model }) => model)
  const settled = (child, prompt = 'go') => child.send(prompt).then(() => child.settled())
  const noting = (...patterns) => expect.arrayContaining(patterns.map((pattern) => expect.stringMatching(pattern)))

  test.for([
    ['a spent quota', SPENT, 0],
    ['a long wait', waitOf(120), 0],
    ['an outage that outlasts half a minute', { status: 529 }, 10_000],
    ['a rate limit that does', { status: 429 }, 10_000],
  ])('take over after %s, and the settlement says so', async ([, reply, least]) => {
    const child = await withFallbacks(['compatible/spare'], failing({ m: reply }))
    expect(await settled(child)).toMatchObject({
      stop_reason: 'completed',
      output: 'from spare',
      model: 'compatible/spare',
      notes: noting(/compatible\/spare took over from compatible\/m.*HTTP \d+/),
    })
    expect(clock.now()).toBeGreaterThanOrEqual(least)
    expect(clock.now()).toBeLessThan(least === 0 ? 1 : 46_000)
  })

  test.for([
    [waitOf(5), 'completed'],
    [{ status: 401 }, 'error'],
    [{ status: 404 }, 'error'],
  ])('do not take over after %j', async ([reply, stop_reason]) => {
    const child = await withFallbacks(['compatible/spare'], inTurn(reply))
    expect(await settled(child)).toMatchObject({ stop_reason, model: 'compatible/m' })
    expect(asked(child)).not.toContain('spare')
  })

  test("get the history in their own form and the child's effort, and hand back on the next turn", async () => {
    const queued = gate()
    const replies = [{ reasoning: 'hm', ...READ }, SPENT, 'first', 'second']
    const options = { model: ANTHROPIC, start: { effort: 'low' }, endpoints: () => ({ openai: {} }) }
    const child = await withFallbacks(['openai/gpt-5'], () => queued.pass().then(() => replies.shift()), options)
    await child.send('one')
    await child.send('two')
    queued.open()
    expect(await child.settled()).toMatchObject({ output: 'second', model: ANTHROPIC })
    const [, , spare, back] = child.requests
    expect(spare).toMatchObject({
      model: 'gpt-5',
      results: [expect.any(String)],
      body: { reasoning: { effort: 'low' } },
    })
    expect(JSON.stringify(spare.body)).not.toContain('"hm"')
    expect(back.api).toBe('anthropic')
    expect(back.messages.map(({ role }) => role[0]).join('')).toBe('uatau')
    expect(child.facts('tool-result')).toHaveLength(1)
  })

  test('that cannot be used are each named, and the first model is waited for after all', async () => {
    const replies = { m: waitOf(120), gone: { status: 404 }, locked: { status: 401 } }
    const script = (request) => (clock.now() < 120_000 ? replies[request.model] : 'ok')
    const child = await withFallbacks(['compatible/gone', 'compatible/locked'], script)
    expect(await settled(child)).toMatchObject({
      stop_reason: 'completed',
      model: 'compatible/m',
      notes: noting(/^compatible\/gone.*could not be used.*404/, /^compatible\/locked.*could not be used.*401/),
    })
    expect(asked(child)).toEqual(['m', 'gone', 'locked', 'm'])
  })

  test('leave no key in the notes, although an API echoes it, nor half of one where its words are cut', async () => {
    const echo = { status: 402, error: `No credit for dummy-key or other-secret. ${'.'.repeat(950)} dummy-key, sorry` }
    const env = (url) => ({ ...envFor(url), OTHER_TOKEN: 'other-secret' })
    const child = await withFallbacks(['compatible/spare'], failing({ m: echo }), { env })
    expect((await settled(child)).notes).toEqual(noting(/No credit for \[secret] or \[secret]/))
    expect(JSON.stringify(child.log())).not.toContain('dumm')
  })

  test('may be aliases, and the settlement has the full name', async () => {
    const child = await withFallbacks(['haiku'], failing({ m: SPENT }), { endpoints: () => ({ anthropic: {} }) })
    expect(await settled(child)).toMatchObject({
      stop_reason: 'completed',
      model: expect.stringMatching(/^anthropic\/claude-haiku/),
    })
  })

  test('that are down too are tried by turns, until one is back or the time is up', async () => {
    const script = ({ model }) =>
      model === 'm' && clock.now() > 100_000 && clock.now() < 130_000 ? 'ok' : { status: 503 }
    const child = await withFallbacks(['compatible/spare'], script, limits({ maxOutageSeconds: 140 }))
    expect(await settled(child)).toMatchObject({ stop_reason: 'completed', model: 'compatible/m' })
    waits.push(30_000)
    expect(await settled(child)).toMatchObject({
      model: 'compatible/m',
      diagnostic: expect.stringMatching(/^compatible\/m answered HTTP 503.*fallback failed too\. compatible\/spare/),
    })
  })

  test('write the summary if the first model fails there', async () => {
    const replies = [
      { calls: [{ name: 'read_file', input: { path: 'big' } }] },
      { status: 413 },
      { status: 503 },
      SPENT,
    ]
    const child = await withFallbacks(['compatible/spare'], inTurn(...replies, { status: 413 }, 'Summary.'))
    child.world.write('big', 'some words here and there\n'.repeat(1500))
    expect(await child.run('go')).toEqual(COMPLETED)
    expect(asked(child).join(' ')).toBe('m m m m spare spare spare')
    expect(child.facts('compacted')).toMatchObject([{ summary: expect.stringContaining('Summary.') }])
  })
})
