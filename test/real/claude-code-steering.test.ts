import { readFileSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { BACKGROUND, calling, cue, giving, HANG, SCHEMA, stage, wordsOf } from '../contract/back-end.ts'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { claudeCode, oldestClaudeCode } from './claude-code.ts'

const { shell, ourTool } = claudeCode
const STEER = { steer: true }
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='
const PDF = '%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n'

const cuesIn = (request: ModelRequest) => wordsOf(request).match(/(?<=<<)\w+(?=>>)/g)

test.for([
  ['newest', claudeCode],
  ['oldest', oldestClaudeCode],
] as const)('the %s Claude Code reads steers with their files in one turn, counted once', async ([, backEnd]) => {
  const held = gate()
  const { world, start, send, played, settlementOf } = await stage(backEnd, {
    work: [() => held.pass().then(() => calling(shell('echo ran')))],
  })
  world.write('a.png', Buffer.from(PIXEL, 'base64'))
  world.write('b.pdf', PDF)
  const { agent_id } = await start('work', { ...BACKGROUND, model: 'claude-haiku-4-5' })
  await held.reached

  await send(agent_id, 'look', { ...STEER, files: ['a.png', 'b.pdf'] })
  await send(agent_id, 'fix', { ...STEER, message: `/cost @a.png ${cue('fix')}` })
  held.open()
  const settlement = await settlementOf(agent_id)

  expect(settlement).toMatchObject({ output: 'did fix', usage: { input_tokens: 20, output_tokens: 10 } })
  expect(settlement).not.toHaveProperty('earlier_turns')
  expect(played.map(({ request }) => cuesIn(request))).toEqual([['work'], ['work', 'look', 'fix']])
  const { request } = played[1]
  expect(wordsOf(request)).toMatch(/ran.*\/cost @a\.png/s)
  for (const data of [PIXEL, btoa(PDF)]) expect(JSON.stringify(request.body)).toContain(data)
})

test('a steer that comes during the last request is a turn of its own, with the schema', async () => {
  const held = gate()
  const { start, send, played, settlementOf } = await stage(claudeCode, {
    work: [giving(claudeCode, { count: 1 }), () => held.pass().then(() => 'worked')],
    fix: ['{"count": 2}'],
  })
  const { agent_id } = await start('work', { ...BACKGROUND, output_schema: SCHEMA })
  await held.reached

  await send(agent_id, 'fix', STEER)
  held.open()

  expect(await settlementOf(agent_id)).toMatchObject({
    structured: { count: 2 },
    earlier_turns: [{ output: 'worked', structured: { count: 1 } }],
    usage: { input_tokens: 30 },
  })
  expect(played.map(({ part }) => part)).toEqual(['work', 'work', 'fix'])
})

test('a value that was given before a steer gives way to the answer after it', async () => {
  const held = gate()
  const { start, send, settlementOf } = await stage(claudeCode, {
    work: [() => held.pass().then(() => giving(claudeCode, { count: 1 }))],
    fix: ['{"count": 2}'],
  })
  const { agent_id } = await start('work', { ...BACKGROUND, output_schema: SCHEMA })
  await held.reached

  await send(agent_id, 'fix', STEER)
  held.open()

  expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', structured: { count: 2 } })
})

test('a steer is in the next try of a request that failed', async () => {
  const { host, start, send, played, settlementOf } = await stage(claudeCode, {
    work: [{ status: 429, headers: { 'retry-after': '50' } }],
  })
  const { agent_id } = await start('work', BACKGROUND)
  await expect.poll(async () => (await host.call('list_agents')).agents).toMatchObject([{ waiting_for: 'model' }])

  await send(agent_id, 'fix', STEER)
  const settlement = await settlementOf(agent_id)

  expect([settlement.output, settlement.earlier_turns]).toEqual(['did fix', undefined])
  expect(played.map(({ request }) => cuesIn(request))).toEqual([['work'], ['work', 'fix']])
})

test('an answer with an image follows the result of the question, in the same turn', async () => {
  const { world, start, send, requestsFor } = await stage(claudeCode, {
    ask: [calling(ourTool('report', { output: 'Which?', wait: true })), 'unanswered'],
  })
  world.write('a.png', Buffer.from(PIXEL, 'base64'))
  const { agent_id } = await start('ask')

  const { result } = await send(agent_id, 'this', { files: ['a.png'], wait: true })

  expect([result.output, result.earlier_turns]).toEqual(['did this', undefined])
  expect(JSON.stringify(requestsFor('this')[0].body)).toContain(PIXEL)
})

test('a crash after Claude Code took steers, and before our log had that, repeats none of them', async () => {
  const held = gate()
  let isKilled = false
  const { world, host, start, send, played, requestsFor, settlementOf } = await stage(claudeCode, {
    work: [() => held.pass().then(() => calling(shell('true')))],
    two: [() => (isKilled ? 'did two' : HANG)],
  })
  const { agent_id } = await start('work', BACKGROUND)
  await held.reached
  for (const part of ['one', 'two']) await send(agent_id, part, STEER)
  held.open()
  await expect.poll(() => requestsFor('two')).toHaveLength(1)

  await host.close()
  await killRuntime(world)
  isKilled = true
  const receipt = world.events(agent_id).findIndex(({ type }) => type === 'steered')
  const lines = readFileSync(world.logOf(agent_id), 'utf8').split('\n')
  writeFileSync(world.logOf(agent_id), `${lines.slice(0, receipt).join('\n')}\n`)
  Object.assign(host, await world.server())
  await send(agent_id, 'after', {})

  expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'did after' })
  expect(played.slice(2).map(({ request }) => cuesIn(request))).toEqual([
    ['work', 'one', 'two'],
    ['work', 'one', 'two', 'after'],
  ])
})
