import { statSync } from 'node:fs'
import { expect, test, vi } from 'vitest'
import type { Turn } from '../../src/index.ts'
import { TurnOutput } from '../../src/runtime/engine/turn-output.ts'
import { stage } from './stage.ts'

const MB = 2 ** 20
const text = 'x'.repeat(MB)
const result = { type: 'tool-result', id: 'a', name: 'look', text } as const

test.for([
  ['streams', (turn: Turn) => turn.progress(text)],
  ['records', (turn: Turn) => turn.record({ type: 'assistant', parts: [{ type: 'text', text: text.repeat(9) }] })],
] as const)('a driver that %s a response without end is stopped alone, and little of it is kept', async ([, send]) => {
  const s = await stage()
  const [guilty, bystander] = [await s.hold('guilty'), await s.hold('bystander')]

  while (!guilty.turn.signal.aborted) send(guilty.turn)
  bystander.finish()

  expect(await s.settled(guilty.id)).toMatchObject({
    stop_reason: 'limit',
    diagnostic: expect.stringContaining('a response of over 4 MB, which is the limit'),
  })
  expect(statSync(s.world.logOf(guilty.id)).size).toBeLessThan(100_000)
  expect(await s.settled(bystander.id)).toMatchObject({ stop_reason: 'completed' })
})

test("an external turn's records are limited in all, also those that come after it was stopped", () => {
  const stop = vi.fn()
  const output = new TurnOutput(stop)

  const kept = Array.from({ length: 500 }, () => (output.stepped(true), output.admit(result)?.text.length ?? 0))

  expect(stop.mock.calls).toEqual([[expect.stringContaining('over 32 MB to log')]])
  expect(kept.reduce((sum, each) => sum + each)).toBeLessThan(33 * MB)
})

test('many steps of our own loop, large files and one long result stop nothing', () => {
  const stop = vi.fn()
  const output = new TurnOutput(stop)
  const files = [{ path: 'a.pdf', mediaType: 'application/pdf', data: text.repeat(20) }]

  for (let step = 0; step < 50; step++) {
    output.stepped(false)
    output.admit({ ...result, files })
    output.admit({ type: 'compacted', summary: '', files })
  }

  expect(output.admit({ ...result, text: text.repeat(9) }).text.slice(4 * MB)).toMatch(/more characters were not kept/)
  expect(stop).not.toHaveBeenCalled()
})
