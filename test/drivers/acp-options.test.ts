// Model, effort, attachments and cost on an ACP agent that we know only by what it advertises.

import { expect, test } from 'vitest'
import { withFake } from './with-fake.ts'

const DONE = [{ say: 'done' }]
const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='

test('gets the nearest effort and an image, and another model and effort in a follow-up', async () => {
  const levels = [{ group: 'all', options: [{ value: 'low' }, { value: 'high' }] }]
  const configOptions = [
    { id: 'llm', category: 'model', currentValue: 'usual' },
    { id: 'think', category: 'thought_level', options: levels },
  ]
  const offer = { agentCapabilities: { loadSession: true, promptCapabilities: { image: true } } }
  const { world, runtime, begin, settled, received } = await withFake('acp', { offer, session: { configOptions } })
  world.write('a.png', Buffer.from(PNG, 'base64'))
  world.write('b.pdf', '%PDF-1.4\n%%EOF\n')
  const setForChild = () =>
    received('session/set_config_option').flatMap(({ cwd, params }) => (cwd === world.workspace ? params.value : []))

  const id = await begin(DONE, { effort: 'medium' })
  const first = await settled(id)
  await runtime.followup(id, JSON.stringify(DONE), { model: 'other', effort: 'low' })

  expect(first).toMatchObject({ model: 'usual', notes: expect.arrayContaining([expect.stringMatching(/at "high"/)]) })
  expect(await settled(id)).toMatchObject({ stop_reason: 'completed', model: 'other' })
  expect(setForChild()).toEqual(['high', 'other', 'low'])

  await settled(await begin(DONE, { files: ['a.png'] }))
  expect(received('session/prompt').at(-1).params.prompt).toContainEqual({
    type: 'image',
    mimeType: 'image/png',
    data: PNG,
  })
  await expect(begin(DONE, { files: ['b.pdf'] })).rejects.toThrow(/"b\.pdf" cannot be attached.*no PDF/)
})

test('is refused an effort and an image that it does not advertise', async () => {
  const { world, begin } = await withFake('acp')
  world.write('a.png', Buffer.from(PNG, 'base64'))

  await expect(begin(DONE, { effort: 'low' })).rejects.toThrow(/UNSUPPORTED_CAPABILITY.*cannot set effort/)
  await expect(begin(DONE, { files: ['a.png'] })).rejects.toThrow(/"a\.png" cannot be attached.*no images/)
  expect(world.logs()).toEqual([])
})

test("is charged each turn's part of the total that it states, and nothing for a total of 0", async () => {
  const { begin, send, settled } = await withFake('acp')
  const totalling = (amount: number) => [
    ...DONE,
    { update: { sessionUpdate: 'usage_update', used: 15, size: 1000, cost: { amount, currency: 'USD' } } },
    { reply: { stopReason: 'end_turn', usage: { inputTokens: 10, outputTokens: 5 } } },
  ]
  const id = await begin(totalling(0))

  const settlements = [await settled(id), await send(id, totalling(0.5)), await send(id, totalling(0.75))]

  expect(settlements.map(({ usage }) => usage?.cost_usd)).toEqual([undefined, 0.5, 0.25])
})
