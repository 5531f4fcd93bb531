import { expect, onTestFinished, test, vi } from 'vitest'
import { watchUntilSettled } from '../../src/cli/outcome.ts'
import { boot, calling } from '../durability/support.ts'
import { createWorld } from '../support/world.ts'

test('a script whose agent asks a question that nobody answers still gets its outcome', async () => {
  const world = await createWorld({
    script: ({ results }) => results[0] ?? calling('report', { output: 'Which?', wait: true }),
  })
  const root = await (await boot(world)).connect()
  let stderr = ''
  const write = vi.spyOn(process.stderr, 'write').mockImplementation((text) => Boolean((stderr += String(text))))
  onTestFinished(() => write.mockRestore())
  const id = await root.start('paint')
  const watching = watchUntilSettled(root.service, id, { json: true, since: 0 })
  await expect.poll(() => stderr).toContain('waits for an answer')

  const later = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 5 * 60_000)
  onTestFinished(() => later.mockRestore())

  const { result } = await watching
  expect(result).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining('Nobody is here') })
  expect(stderr).toContain('No answer came in 5 minutes')
  expect(world.events(id).filter(({ type }) => type === 'message')).toHaveLength(2)
})
