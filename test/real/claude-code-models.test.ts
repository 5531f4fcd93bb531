import { describe, expect, test } from 'vitest'
import { calling, stage, wordsOf } from '../contract/back-end.ts'
import type { FullReply, ModelRequest } from '../support/scripted-model.ts'
import { anthropic } from '../support/scripted-model/anthropic.ts'
import { claudeCode, oldestClaudeCode } from './claude-code.ts'

const HAIKU = 'claude-haiku-4-5'
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='
const PDF = '%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n'

const effortOf = ({ body }: ModelRequest) => (body.output_config as { effort?: string } | undefined)?.effort

/** On Haiku: $0.001 of input, $0.002 read from the cache, $0.005 written to it, and $0.0005 of output. */
function withCacheWrites(_: string[], { model }: ModelRequest): FullReply {
  const usage = { input: 21_000, output: 100, cached: 20_000 }
  const { content } = anthropic.write({ id: 'cached', model, text: 'ok', reasoning: '', calls: [], usage })
  const frames = JSON.stringify(content).replace('"input_tokens"', '"cache_creation_input_tokens":4000,$&')
  return { frames: JSON.parse(frames), usage }
}

describe.for([
  ['the newest', claudeCode],
  ['the oldest', oldestClaudeCode],
] as const)('a child on %s Claude Code', ([, backEnd]) => {
  test('is charged once for each request, cache writes included', async () => {
    const { world, start, send } = await stage(backEnd, { work: [withCacheWrites] })

    const first = await start('work', { model: HAIKU })
    const second = await send(first.agent_id, 'work')

    const usage = { input_tokens: 25_000, cached_input_tokens: 20_000, output_tokens: 100, cost_usd: 0.0085 }
    for (const { result } of [first, second]) expect(result).toMatchObject({ model: HAIKU, usage })
    expect((await world.cli(['cost', '--json'])).stdout).toMatch(/claude-haiku-4-5.*0\.017\b/s)
  })

  test('takes an effort, an image and a PDF, and another model and effort with a follow-up', async () => {
    const env = { CLAUDE_CODE_EFFORT_LEVEL: 'medium' }
    const { world, start, send, requestsFor } = await stage(backEnd, {}, { env })
    world.write('a.png', Buffer.from(PIXEL, 'base64'))
    world.write('b.pdf', PDF)

    const first = await start('one', { model: 'opus', effort: 'low', files: ['a.png'] })
    const second = await send(first.agent_id, 'two', { wait: true, model: 'sonnet', effort: 'max', files: ['b.pdf'] })

    const [one, two] = ['one', 'two'].map((part) => requestsFor(part)[0])
    expect([one.model, effortOf(one), two.model, effortOf(two)]).toEqual([
      expect.stringContaining('opus'),
      'low',
      expect.stringContaining('sonnet'),
      'max',
    ])
    expect([first.result.model, second.result.model]).toEqual([one.model, two.model])
    expect(JSON.stringify(one.body)).toContain(PIXEL)
    expect(JSON.stringify(two.body)).toContain(btoa(PDF))
    expect(wordsOf(two)).toContain('did one')
  })
})

describe('a Claude Code child', () => {
  test('says when its model takes no effort', async () => {
    const { start } = await stage(claudeCode)
    expect((await start('one', { model: HAIKU, effort: 'high' })).text).toContain('takes no effort')
  })

  test('has no cost on a model of unknown price, which a cap on cost stops', async () => {
    const { world, start, settings } = await stage(claudeCode, { loop: [calling(claudeCode.shell('true'))] })

    const { result } = await start('one', { model: 'lab-model' })
    world.setSettings({ ...settings, limits: { maxCostPerDay: 100 } })
    const capped = await start('loop', { model: 'lab-model' })

    expect(result.model).toBe('lab-model')
    expect(result.usage).toMatchObject({ input_tokens: 10, output_tokens: 5 })
    expect(result.usage).not.toHaveProperty('cost_usd')
    expect(capped.result).toMatchObject({ stop_reason: 'limit', diagnostic: expect.stringContaining('.prices') })
  })

  test('is stopped in mid-turn by maxCostPerDay, and the next is refused', async () => {
    const dear = { ...calling(claudeCode.shell('sleep 1')), usage: { input: 10, output: 20_000 } }
    const settings = { limits: { maxCostPerDay: 0.15 } }
    const { start, played } = await stage(claudeCode, { loop: [dear] }, { settings })

    const { result } = await start('loop', { model: HAIKU })

    expect(result).toMatchObject({ stop_reason: 'limit', diagnostic: expect.stringContaining('maxCostPerDay') })
    expect([2, 3]).toContain(played.length)
    expect((await start('next')).text).toMatch(/^LIMIT_EXCEEDED/)
  })

  test('sits out more overloads than Claude Code would, and they count as no steps', async () => {
    let left = 3
    const overloaded = { status: 529, error: 'Overloaded' }
    const { start } = await stage(
      claudeCode,
      { work: [() => (left-- > 0 ? overloaded : 'through')] },
      { settings: { limits: { maxStepsPerTurn: 2 } } },
    )
    expect((await start('work', { model: 'opus' })).result).toMatchObject({ output: 'through' })
  })

  test('is listed as waiting for its model, and can be interrupted there', async () => {
    const limited = { status: 429, headers: { 'retry-after': '600' } }
    const { host, start, settlementOf } = await stage(claudeCode, { work: [limited] })
    const { agent_id } = await start('work', { run_in_background: true })

    await expect.poll(async () => (await host.call('list_agents', {})).agents).toMatchObject([{ waiting_for: 'model' }])
    await host.call('interrupt_agent', { agent_id })

    expect(await settlementOf(agent_id)).toMatchObject({
      stop_reason: 'aborted',
      model: expect.stringMatching(/^claude/),
    })
  })

  test.for([
    ['a wait beyond maxOutageSeconds', { status: 429, headers: { 'retry-after': '3600' } }, /429.*maxOutageSeconds/],
    ['a wrong key', { status: 401 }, /claude auth login.*401/],
  ] as const)('gives up on %s, and can go on', async ([, reply, diagnostic]) => {
    const { start, send, played } = await stage(claudeCode, { work: [reply] })

    const { result, agent_id } = await start('work')

    expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringMatching(diagnostic) })
    expect(played.length).toBeLessThan(6)
    expect((await send(agent_id, 'after')).result).toMatchObject({ output: 'did after' })
  })

  test("takes the user's fallback model in an overload, and names it", async () => {
    const { world, start } = await stage(claudeCode, {
      work: [(_, { model }) => (model === HAIKU ? 'through' : { status: 529, error: 'Overloaded' })],
    })
    world.write(`${world.home}/.claude/settings.json`, JSON.stringify({ model: 'opus', fallbackModel: [HAIKU] }))
    expect((await start('work')).result).toMatchObject({ output: 'through', model: HAIKU })
  })
})
