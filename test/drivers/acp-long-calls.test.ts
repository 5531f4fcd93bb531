import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { LongCalls } from '../../src/providers/acp/long-calls.ts'
import type { Tool, ToolResult } from '../../src/runtime/contract/provider.ts'
import { deferred } from '../../src/runtime/util/deferred.ts'
import { untilAborted } from '../../src/runtime/util/in-time.ts'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const { signal } = new AbortController()

function question() {
  const answer = deferred<ToolResult>()
  const tool: Tool = {
    name: 'report',
    description: '',
    inputSchema: {},
    readOnly: false,
    repeats: ({ wait }) => wait === true,
    call: (_, call) => untilAborted(answer.promise, call.signal).catch(() => ({ text: 'interrupted', isError: true })),
  }
  return { answer, tool }
}

test('a question outlasts a fixed timeout by any time, for one repeated call', async () => {
  const { answer, tool } = question()
  const calls = new LongCalls(570)
  const sent = vi.fn<(reached: boolean) => void>()
  const permitted = vi.fn<() => void>()

  const first = calls.wrap(tool).call({ wait: true }, { signal })
  await vi.advanceTimersByTimeAsync(570_000)
  const permitting = calls.beforePermitting('report', signal).then(permitted)
  await vi.advanceTimersByTimeAsync(86_400_000)
  expect(permitted).not.toHaveBeenCalled()
  answer.resolve({ text: 'Teal.', sent })
  await permitting

  expect(await first).toEqual({ text: expect.stringContaining('call report again') })
  expect(sent.mock.calls).toEqual([[false]])
  expect(await calls.wrap(tool).call({ wait: true }, { signal })).toMatchObject({ text: 'Teal.' })
})

test('a call that cannot be repeated is told the limit, and is not cut off', async () => {
  const call = vi.fn<Tool['call']>(async () => ({ text: 'running' }))

  await new LongCalls(570).wrap({ ...question().tool, call }).call({}, { signal })

  expect(call).toHaveBeenCalledWith({}, { signal, maxSeconds: 570 })
})

test('without a fixed timeout, a call goes on and sends progress until it ends', async () => {
  const { answer, tool } = question()
  const progress = vi.fn<(message: string) => void>()

  const result = new LongCalls(undefined).wrap(tool).call({ wait: true }, { signal, progress })
  await vi.advanceTimersByTimeAsync(3_600_000)
  answer.resolve({ text: 'Teal.' })

  expect([await result, progress.mock.calls.length, vi.getTimerCount()]).toEqual([{ text: 'Teal.' }, 360, 0])
})
