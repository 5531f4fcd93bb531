import { expect, test } from 'vitest'
import { createWorld } from '../support/world.ts'

test('a child answers on Windows Node', async () => {
  expect(process.platform).toBe('win32')
  const world = await createWorld({ script: ({ input }) => `Heard ${input}` })
  const host = await world.server()
  const { result } = await host.call('subagent', { prompt: 'one' })
  expect(result).toMatchObject({ output: 'Heard one' })
})
