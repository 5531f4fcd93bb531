// A child's model, effort, attachments and cost, on each program but Claude Code.

import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { calling, stage, wordsOf } from '../contract/back-end.ts'
import type { World } from '../support/world.ts'
import { CATALOG_MODEL, codex, shell } from './codex.ts'
import { dsh } from './dsh.ts'
import { gemini, writeGeminiSettings } from './gemini.ts'
import { opencode } from './opencode.ts'

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='
const PDF = btoa('%PDF-1.4\n%%EOF\n')
const BOTH = ['a.png', 'b.pdf']

function writeFiles(world: World) {
  world.write('a.png', Buffer.from(PNG, 'base64'))
  world.write('b.pdf', Buffer.from(PDF, 'base64'))
}
const refusalOf = (file: string) => new RegExp(`^UNSUPPORTED_CAPABILITY: "${file}" cannot be attached`)
const CACHED = { usage: { input: 1000, cached: 600, output: 100 } }
const TOKENS = { input_tokens: 1000, cached_input_tokens: 600, output_tokens: 100 }
const PRICES = { input: 10, cachedInput: 1, output: 100 }
const COST_AT_PRICES = 0.0146

describe('Codex', () => {
  test('takes an effort, and another model and effort with its history', async () => {
    const { start, send, requestsFor } = await stage(codex)
    const { agent_id } = await start('one', { effort: 'max' })

    const { result } = await send(agent_id, 'two', { wait: true, model: 'gpt-5.5' })
    await send(agent_id, 'three', { wait: true, effort: 'low' })
    await send(agent_id, 'four', { wait: true, model: 'local-model', effort: 'max' })

    expect(['one', 'two', 'three', 'four'].map((part) => requestsFor(part)[0].body)).toMatchObject([
      { model: CATALOG_MODEL, reasoning: { effort: 'max' } },
      { model: 'gpt-5.5', reasoning: { effort: 'xhigh' } },
      { model: 'gpt-5.5', reasoning: { effort: 'low' } },
      { model: 'local-model', reasoning: { effort: 'high' } },
    ])
    expect(result.model).toBe('gpt-5.5')
    expect(wordsOf(requestsFor('four')[0])).toMatch(/did one.*did two.*did three/s)
  })

  test('is held to maxCostPerDay, and makes no request until its model has a price', async () => {
    const limits = { maxCostPerDay: 0.02 }
    const spin = { ...calling(shell('true')), ...CACHED }
    const parts = { one: [{ text: 'done', ...CACHED }], spin: [spin] }
    const { world, settings, start, played } = await stage(codex, parts, { settings: { limits } })

    expect((await start('any', { model: 'local-model' })).text).toMatch(/^BAD_CONFIG: .*providers\.codex\.prices/)
    expect((await start('any')).result.diagnostic).toMatch(/gpt-6\.3-astra.*providers\.codex\.prices/)
    expect(played).toEqual([])

    world.setSettings({ limits, providers: { codex: { ...settings.providers?.codex, prices: PRICES } } })
    expect((await start('one')).result.usage).toEqual({ ...TOKENS, cost_usd: COST_AT_PRICES })
    expect((await start('spin')).result).toMatchObject({ stop_reason: 'limit', model: CATALOG_MODEL })
    expect((await start('any')).text).toMatch(/^LIMIT_EXCEEDED: .*maxCostPerDay/)
  })

  test('is shown an image, and refused a PDF', async () => {
    const { world, start, requestsFor } = await stage(codex)
    writeFiles(world)

    await start('look', { files: ['a.png'] })

    expect(JSON.stringify(requestsFor('look')[0].body)).toContain(`data:image/png;base64,${PNG}`)
    expect((await start('read', { files: BOTH })).text).toMatch(refusalOf('b.pdf'))
  })
})

describe('Gemini CLI', () => {
  test('takes an image, a PDF and another model with its history, but no effort', async () => {
    const { world, start, send, requestsFor } = await stage(gemini)
    writeFiles(world)
    const { agent_id } = await start('one')

    const { result } = await send(agent_id, 'two', { wait: true, model: 'gemini-2.5-pro', files: BOTH })

    const [request] = requestsFor('two')
    expect([request.model, result.model, result.usage?.input_tokens]).toEqual(['gemini-2.5-pro', 'gemini-2.5-pro', 10])
    expect(wordsOf(request)).toContain('did one')
    for (const data of [PNG, PDF]) expect(JSON.stringify(request.body)).toContain(data)
    for (const { text } of [await start('any', { effort: 'low' }), await send(agent_id, 'any', { effort: 'low' })])
      expect(text).toMatch(/^UNSUPPORTED_CAPABILITY: .*cannot set effort/)
  })

  test('names and prices the model that "auto" chose, and is stopped by maxCostPerDay while it works', async () => {
    const echo = (text: number) => calling({ name: 'run_shell_command', input: { command: `echo ${text}` } })
    const spin = ({ length }: string[]) => ({ ...echo(length), usage: { input: 1e5, cached: 1e4, output: 1e5 } })
    const settings = { limits: { maxCostPerDay: 0.001 } }
    const { world, start, requestsFor } = await stage(gemini, { spin: [spin] }, { settings })
    writeGeminiSettings(world, { model: { name: 'auto' } })

    const { result } = await start('spin')

    expect(result).toMatchObject({ stop_reason: 'limit', model: requestsFor('spin')[0].model })
    expect(result.diagnostic).toMatch(/has spent .*maxCostPerDay/)
    expect(result.usage?.cached_input_tokens).toBe((result.usage?.input_tokens ?? 0) / 10)
    expect(requestsFor('spin').length).toBeLessThan(5)
  })
})

test('opencode takes a model, an effort and files where it would honour them, and gives its cost', async () => {
  const { world, start, send, requestsFor, played } = await stage(opencode, { two: [{ text: 'done', ...CACHED }] })
  writeFiles(world)
  const { agent_id, result: first } = await start('one')

  expect((await start('any', { effort: 'low' })).text).toMatch(/^UNSUPPORTED_CAPABILITY: .*effort for mock\/scripted/)
  expect((await send(agent_id, 'any', { files: BOTH })).text).toMatch(refusalOf('a.png'))
  expect((await send(agent_id, 'any', { model: 'mock/missing' })).text).toMatch(/^INVALID_ARGUMENT: .*mock\/missing/)
  expect(played).toHaveLength(1)
  const { result } = await send(agent_id, 'two', { wait: true, model: 'mock/able', effort: 'max', files: BOTH })

  const [request] = requestsFor('two')
  expect(request.body).toMatchObject({ model: 'able', reasoning_effort: 'high' })
  expect(wordsOf(request)).toContain('did one')
  for (const data of [PNG, PDF]) expect(JSON.stringify(request.body)).toContain(data)
  expect(first.usage).not.toHaveProperty('cost_usd')
  expect(result).toMatchObject({ model: 'mock/able', usage: { ...TOKENS, cost_usd: COST_AT_PRICES } })
})

test('DeepSeek Harness takes the nearest effort, and an image on a model that sees it', async () => {
  const { world, start, requestsFor } = await stage(dsh, { look: [{ text: 'done', ...CACHED }] })
  writeFiles(world)
  const models = [{ id: 'deepseek-v4-flash' }, { id: 'deepseek-v4-pro', inputModalities: ['text', 'image'] }]
  world.write(join(world.home, '.dsh/settings.yaml'), JSON.stringify({ 'llm-deepseek': { models } }))

  const { result, text } = await start('look', { model: 'deepseek-v4-pro', effort: 'medium', files: ['a.png'] })

  expect(result, text).toMatchObject({ output: 'done', usage: { ...TOKENS, cost_usd: expect.any(Number) } })
  expect(result.notes).toContainEqual(expect.stringContaining('no effort "medium", so it ran at "high"'))
  expect(requestsFor('look')[0].body.reasoning_effort).toBe('high')
  expect(JSON.stringify(requestsFor('look')[0].body)).toContain(`data:image/png;base64,${PNG}`)
  expect((await start('any', { files: ['a.png'] })).text).toMatch(refusalOf('a.png'))
  expect((await start('any', { model: 'deepseek-v4-pro', files: BOTH })).text).toMatch(refusalOf('b.pdf'))
})
