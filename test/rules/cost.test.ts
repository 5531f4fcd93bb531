import { appendFileSync, readdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { gate } from '../support/gate.ts'
import { calling, refusal, stage } from './stage.ts'

/** A dollar for each 1,000 tokens in, and two for each 1,000 out. */
const prices = { input: 1000, output: 2000, cachedInput: 100 }
const priced = (maxCostPerDay: number | null = null) => ({
  endpoints: { compatible: { prices } },
  limits: { maxCostPerDay },
})
const dollar = { input: 1000, output: 0 }
const used = (input_tokens: number, more = {}) =>
  ({ type: 'usage', usage: { input_tokens, output_tokens: 0, ...more } }) as const
const toolResult = { type: 'tool-result', id: 'a', name: 'shell', text: '' } as const

describe('a settlement', () => {
  test("costs what the endpoint's prices say, with its descendants", async () => {
    const usage = { input: 1000, output: 500, cached: 400 }
    const s = await stage({
      settings: priced(),
      script: ({ task, results }) => ({
        usage,
        ...(task === 'top' && results.length === 0 ? calling('subagent', { prompt: 'leaf' }) : { text: 'done' }),
      }),
    })

    expect((await s.run('top')).usage?.cost_usd).toBeCloseTo(3 * (0.6 + 0.04 + 1))
  })

  test("takes a vendor's price from the list, and gives none to the same id on an unknown server", async () => {
    const s = await stage({ script: () => ({ text: 'ok', usage: { input: 100_000, output: 10_000 } }) })
    s.setSettings({ endpoints: { anthropic: { baseUrl: s.world.model.url, apiKeyEnv: 'SUBAGENT_API_KEY' } } })

    const [listed, unknownServer, unknownModel] = await Promise.all(
      ['anthropic/claude-haiku-4-5', 'compatible/claude-haiku-4-5', 'anthropic/claude-next'].map((model) =>
        s.run('task', { model }),
      ),
    )

    expect(listed?.usage?.cost_usd).toBe(0.15)
    for (const each of [unknownServer, unknownModel])
      expect(each?.usage).toEqual({ input_tokens: 100_000, output_tokens: 10_000 })
  })

  test('has no cost if the price of any part is unknown', async () => {
    const s = await stage()
    const { id, turn, finish } = await s.hold('a')
    turn.record(used(10, { cost_usd: 1 }))
    turn.record(used(10))
    turn.record(used(10, { cost_usd: 1 }))
    finish()

    expect((await s.settled(id)).usage).toEqual({ input_tokens: 30, output_tokens: 0 })
  })

  test('prices each request by the model that made it, and its cache writes at their own rate', async () => {
    const s = await stage()
    const { id, turn, finish } = await s.hold('a')
    turn.runsOn('claude-haiku-4-5')
    turn.record({ ...used(100_000), cacheWriteTokens: 100_000 })
    turn.record({ ...used(100_000), model: 'openai/gpt-5' })
    finish()

    expect(await s.settled(id)).toMatchObject({ model: 'claude-haiku-4-5', usage: { cost_usd: 0.125 + 0.125 } })
  })

  test("takes the user's price for a model that it names, and the list's for the others", async () => {
    const models = { newest: { ...prices, cacheWrite: 4000 }, 'openai/newer': prices }
    const s = await stage({ settings: { providers: { puppet: { prices: { models } } } } })
    const { id, turn, finish } = await s.hold('a')
    turn.record({ ...used(2000), cacheWriteTokens: 1000, model: 'anthropic/newest' })
    turn.record({ ...used(10_000), model: 'openai/newer' })
    turn.record({ ...used(100_000), model: 'openai/gpt-5' })
    finish()

    expect(await s.settled(id)).toMatchObject({ usage: { cost_usd: 1 + 4 + 10 + 0.125 } })
  })

  test("takes the price for a model's full name before that for its id", async () => {
    const models = { newer: { input: 0, output: 0 }, 'openai/newer': prices }
    const s = await stage({ settings: { providers: { puppet: { prices: { models } } } } })
    const { id, turn, finish } = await s.hold('a')
    turn.record({ ...used(10_000), model: 'openai/newer' })
    finish()

    expect(await s.settled(id)).toMatchObject({ usage: { cost_usd: 10 } })
  })

  test.for([{}, { input: 3 }, { cachedInput: 1, models: {} }])('has no price by %j, which is refused', async (half) => {
    const s = await stage()
    s.setSettings({ endpoints: { compatible: { prices: half } } })
    await expect(s.begin('task')).rejects.toMatchObject(refusal('BAD_CONFIG', 'needs both "input" and "output"'))
  })
})

describe('maxCostPerDay', () => {
  test('stops ten children at once within one request of the cap', async () => {
    const allStarted = gate()
    const s = await stage({
      settings: priced(4.5),
      async script({ results }) {
        await allStarted.pass()
        return { usage: dollar, ...calling('glob', { pattern: `${results.length}` }) }
      },
    })
    const ids = await Promise.all(Array.from({ length: 10 }, () => s.begin('work')))
    allStarted.open()

    for (const id of ids)
      expect(await s.settled(id)).toMatchObject({
        stop_reason: 'limit',
        diagnostic: expect.stringContaining('limits.maxCostPerDay (4.5)'),
      })
    expect(s.world.model.requests).toHaveLength(5)
  })

  test.for([
    ['break off before their usage', { after: 'break' }, undefined],
    ['report no usage', { usage: { input: 0, output: 0 } }, [expect.stringContaining('estimated')]],
  ] as const)('counts responses that %s', async ([, reply, notes]) => {
    const s = await stage({
      settings: { endpoints: { compatible: { prices: { input: 0, output: 1000 } } }, limits: { maxCostPerDay: 1.5 } },
      script: () => ({ ...reply, text: 'word'.repeat(1000), ...calling('glob', { pattern: '*' }) }),
    })

    const settled = await s.run('work')

    expect([settled.stop_reason, settled.notes, s.world.model.requests.length]).toEqual(['limit', notes, 2])
    expect(settled.usage?.cost_usd).toBeCloseTo(2, 1)
    expect(settled.usage?.input_tokens).toBeGreaterThan(1000)
  })

  test('does not count a request that was refused', async () => {
    const s = await stage({ settings: priced(5), script: () => ({ status: 401 }) })

    expect(await s.run('work')).not.toHaveProperty('usage')
  })

  test('lets requests overlap while the cap is far', async () => {
    const together = gate()
    const s = await stage({ settings: priced(1000), script: () => together.pass().then(() => 'ok') })
    const ids = await Promise.all([1, 2, 3].map(() => s.begin('work')))

    await expect.poll(() => s.world.model.requests.length).toBe(3)
    together.open()
    for (const id of ids) expect((await s.settled(id)).stop_reason).toBe('completed')
  })

  test('holds across a restart, a torn line and a removal, and ends with the day', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: new Date(2027, 0, 5, 23, 50) })
    onTestFinished(() => void vi.useRealTimers())
    const s = await stage({ settings: priced(2), script: () => ({ text: 'ok', usage: dollar }) })
    const first = await s.run('one')
    const ledger = join(dirname(dirname(s.world.logOf(first.agent_id))), 'ledger')
    appendFileSync(join(ledger, '2027-01-05'), '\n{"tree":"sa_')
    const second = await s.run('two')
    expect((await s.world.cli(['rm', first.agent_id])).code).toBe(0)
    await s.restart()

    const spent = refusal('LIMIT_EXCEEDED', '$2.00', 'limits.maxCostPerDay')
    await expect(s.begin('three')).rejects.toMatchObject(spent)
    await expect(s.runtime.followup(second.agent_id, 'more')).rejects.toMatchObject(spent)

    vi.setSystemTime(new Date(2027, 0, 6, 0, 10))
    expect((await s.ask(second.agent_id, 'more')).stop_reason).toBe('completed')
    expect(readdirSync(ledger)).toEqual(['2027-01-05', '2027-01-06'])
  })

  test('refuses a model with no known price, naming prices, and takes a free one', async () => {
    const s = await stage({ settings: { limits: { maxCostPerDay: 5 } }, script: () => 'ok' })

    await expect(s.begin('task')).rejects.toMatchObject(refusal('BAD_CONFIG', 'endpoints.compatible.prices'))
    s.expectNothingCreated()

    s.setSettings({ limits: { maxCostPerDay: 5 }, endpoints: { compatible: { prices: { input: 0, output: 0 } } } })
    expect(await s.run('task')).toMatchObject({ stop_reason: 'completed', usage: { cost_usd: 0 } })
  })

  test('refuses a fallback with no known price before it is needed', async () => {
    const s = await stage({ script: () => 'ok' })
    const endpoints = { compatible: { prices }, spare: { api: 'openai-chat', baseUrl: s.world.model.url } }
    s.setSettings({ ...priced(5), endpoints, fallbackModels: ['spare/other'] })

    await expect(s.begin('task')).rejects.toMatchObject(refusal('BAD_CONFIG', 'endpoints.spare.prices'))
  })

  test("stops another program's turn before its next request, but not a finished answer", async () => {
    const s = await stage({ settings: { limits: { maxCostPerDay: 1 }, providers: { puppet: { prices } } } })
    const [working, finishing] = [await s.hold('a'), await s.hold('b')]

    finishing.turn.record(used(1000))
    finishing.finish()
    working.turn.record(toolResult)

    expect(await s.settled(finishing.id)).toMatchObject({ stop_reason: 'completed', usage: { cost_usd: 1 } })
    expect((await s.settled(working.id)).stop_reason).toBe('limit')
  })

  test('stops another program once it names a model with no price, and says if it reported no usage', async () => {
    const s = await stage({ settings: { limits: { maxCostPerDay: 1 } } })
    const { id, turn } = await s.hold('a')

    turn.runsOn('unheard-of')

    expect((await s.settled(id)).diagnostic).toMatch(/"unheard-of" is not known.*providers\.puppet\.prices/)
    expect((await s.run('quiet')).notes).toEqual([expect.stringContaining('reported no usage')])
  })
})

test('the cost command sums by day, model and tree, and shows what is unknown as unknown', async () => {
  const s = await stage({ settings: priced(), script: () => ({ text: 'ok', usage: dollar }) })
  const paid = await s.run('paid work')
  await s.ask(paid.agent_id, 'more')
  const other = await s.hold('unpriced')
  other.turn.record(used(7))

  const [json, text] = await Promise.all([s.world.cli(['cost', '--json']), s.world.cli(['cost'])])

  const two = { requests: 2, unpriced_requests: 0, input_tokens: 2000, output_tokens: 0, cost_usd: 2 }
  const unknown = { requests: 1, unpriced_requests: 1, input_tokens: 7, output_tokens: 0 }
  const total = { requests: 3, unpriced_requests: 1, input_tokens: 2007, output_tokens: 0, cost_usd: 2 }
  expect(JSON.parse(json.stdout)).toEqual({
    workspace: s.world.workspace,
    total,
    days: [{ day: expect.stringMatching(/^\d{4}-\d\d-\d\d$/), ...total }],
    models: [
      { model: 'compatible/scripted', ...two },
      { model: 'puppet', ...unknown },
    ],
    trees: [
      { agent_id: paid.agent_id, label: 'paid work', ...two },
      { agent_id: other.id, label: 'hold unpriced', ...unknown },
    ],
  })
  expect(text.stdout).toMatch(/total +\$2\.00 \+ unknown +3 .*\npuppet +unknown +1 .*Set "prices"/s)
})
