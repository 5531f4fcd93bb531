import { expect, vi } from 'vitest'
import { Topics } from '../../src/runtime/engine/topics.ts'

/** Checks that `work` waits, and that each of its waits may last `seconds`. The runtime must be in this process. */
export async function expectWaitLimit(seconds: number, work: () => Promise<unknown>) {
  const until = vi.spyOn(Topics.prototype, 'until')
  try {
    const before = Date.now()
    await work()
    const deadlines = until.mock.calls.flatMap(([, , { deadline }]) => deadline ?? [])
    expect(deadlines).not.toEqual([])
    for (const began of deadlines.map((deadline) => deadline - seconds * 1000)) {
      expect(began).toBeGreaterThanOrEqual(before)
      expect(began).toBeLessThanOrEqual(Date.now())
    }
  } finally {
    until.mockRestore()
  }
}
