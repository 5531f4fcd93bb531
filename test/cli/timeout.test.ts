import { expect, onTestFinished, test, vi } from 'vitest'
import { withTimeout } from '../../src/cli/timeout.ts'

test('--timeout ends a command whose runtime never answers, and none that has finished', async () => {
  vi.useFakeTimers()
  const exit = vi.spyOn(process, 'exit').mockReturnValue(undefined as never)
  const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  onTestFinished(() => {
    vi.useRealTimers()
    vi.restoreAllMocks()
    process.exitCode = undefined
  })

  await withTimeout({ seconds: 1 }, async () => {})
  void withTimeout({ seconds: 5 }, () => new Promise(() => {}))
  await vi.advanceTimersByTimeAsync(34_000)
  expect(exit).not.toHaveBeenCalled()
  await vi.advanceTimersByTimeAsync(1000)

  expect([exit.mock.calls.length, process.exitCode]).toEqual([1, 124])
  expect(stderr).toHaveBeenCalledWith(expect.stringContaining('has still given no outcome'))
})
