import { expect, test } from 'vitest'
import { calling, stage } from '../rules/stage.ts'
import { needs } from '../support/needs.ts'
import { rootOf } from '../support/root.ts'

async function watched(options: Parameters<typeof stage>[0] = {}) {
  const s = await stage(options)
  const service = rootOf(s.world)
  const now = async (agentId: string) => (await service.events({ agentId, offset: 0 })).now
  return { ...s, now, soon: (id: string) => expect.poll(() => now(id), { interval: 5 }) }
}

test('shows streamed text until it is logged, and a call with its output until it has a result', async () => {
  const s = await watched()
  const { id, turn, finish } = await s.hold('work')
  turn.progress('Let me ')
  turn.progress('look.')
  expect(await s.now(id)).toEqual({ text: 'Let me look.', calls: [] })
  turn.record({ type: 'assistant', parts: [{ type: 'tool-call', id: 'c', name: 'shell', input: '{"a": 1}' }] })
  turn.live.output(turn.live.callWith({ a: 1 }) ?? '', '\x1b[31mone\x1b[0m\r\n10%\r90%')
  expect(await s.now(id)).toEqual({
    calls: [{ id: 'c', name: 'shell', input: '{"a": 1}', started_at: expect.any(Number), output: 'one\n90%' }],
  })
  turn.record({ type: 'tool-result', id: 'c', name: 'shell', text: 'one' })
  expect(await s.now(id)).toEqual({ calls: [], last_call: { name: 'shell', input: '{"a": 1}' } })
  finish()
  await s.settled(id)
  expect(await s.now(id)).toBeUndefined()
})

test('shows a bounded end, with no part of a secret wherever the cut falls', async () => {
  const s = await watched()
  const { id, turn } = await s.hold('work')
  const key = s.world.env.SUBAGENT_API_KEY ?? ''
  turn.record({ type: 'assistant', parts: [{ type: 'tool-call', id: 'c', name: 'shell', input: key.repeat(999) }] })
  for (const piece of `${key} `.repeat(5000).match(/.{1,7}/g) ?? []) {
    turn.progress(piece)
    turn.live.output('c', piece)
  }
  const { text = '', text_skipped, calls } = (await s.now(id)) ?? { calls: [] }
  expect(text_skipped).toBe(5000 * (key.length + 1) - 32_000)
  for (const [shown = '', most] of [
    [text, 32_000],
    [calls[0]?.output, 4000],
    [calls[0]?.input, 500],
  ] as const) {
    expect(shown).toMatch(/^[[\]secret …]{400,}$/)
    expect(shown.length).toBeLessThanOrEqual(most)
  }
})

test("shows our loop's text while it streams, and a rate limit with its next try", async () => {
  const limited = { status: 429, error: 'Slow down', headers: { 'retry-after': '60' } }
  const s = await watched({ script: ({ task }) => (task === 'stream' ? { text: 'So far', after: 'hang' } : limited) })
  await s.soon(await s.begin('stream')).toEqual({ text: 'So far', calls: [] })
  const id = await s.begin('wait')
  await s.soon(id).toMatchObject({ wait: { for: 'model', cause: expect.stringContaining('Slow down') } })
  const { since = 0, retry_at = 0 } = (await s.now(id))?.wait ?? {}
  expect(Math.round((retry_at - since) / 20_000)).toBe(3)
})

test("shows the output of our loop's command, and of a check, while they run", async () => {
  needs('a POSIX shell')
  const command = 'echo begun; sleep 60'
  const s = await watched({
    settings: { sandbox: 'full-access' },
    script: ({ task }) => (task === 'run' ? calling('shell', { command }) : 'done'),
  })
  await s.soon(await s.begin('run')).toMatchObject({ calls: [{ name: 'shell', output: 'begun\n' }] })
  await s
    .soon(await s.begin('answer', { check: command }))
    .toMatchObject({ wait: { for: 'check', command, output: 'begun\n' } })
})

test('shows a wait for a slot, and one for children', async () => {
  const s = await watched({ settings: { limits: { maxExternal: 1 } } })
  const parent = await s.hold('parent')
  const { agent_id } = await parent.call('subagent', {
    prompt: 'hold child',
    description: 'child',
    run_in_background: true,
  })
  await s.soon(agent_id).toMatchObject({ wait: { for: 'slot', cause: 'limits.maxExternal is 1' } })
  void parent.call('wait_agent')
  await s.soon(parent.id).toMatchObject({ wait: { for: 'children' } })
})
