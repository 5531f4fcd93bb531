import { expect, onTestFinished, test, vi } from 'vitest'
import { type HeldTurn, calling, type Stage, stage } from './stage.ts'

const SCHEMA = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] }

async function waitingFor(s: Stage, id: string) {
  const row = (await s.runtime.listDescendants()).find(({ agent_id }) => agent_id === id)
  return row && 'status' in row ? row.waiting_for : undefined
}

/** Resolves once the question is out. `result` is what the child's call gives. */
async function ask(s: Stage, child: HeldTurn, output = 'Which colour?') {
  const result = child.call('report', { output, wait: true })
  await expect.poll(() => waitingFor(s, child.launch.id), { interval: 2 }).toBe('answer')
  return { result }
}

test('the answer is the next message, not one that was queued before, and it runs no turn of its own', async () => {
  const s = await stage({ settings: { reportDelivery: 'quiet' } })
  const child = await s.hold('work')
  await s.runtime.followup(child.id, 'queued before')
  const { result } = await ask(s, child)
  expect(await s.runtime.wait([child.id])).toMatchObject([{ output: 'Which colour?', question: true }])

  await s.runtime.followup(child.id, 'Teal.')
  await s.runtime.followup(child.id, 'queued after')
  expect(await result).toMatchObject({ answer: 'Teal.' })
  await expect.poll(() => s.logged(child.id, 'read'), { interval: 2 }).toHaveLength(1)
  child.finish()
  await s.settled(child.id)

  expect(s.puppet.inputs).toEqual(['hold work', 'queued before', 'queued after'])
})

test("a turn's clocks stand still while it waits for an answer", async () => {
  const s = await stage({ settings: { limits: { maxTurnSeconds: 60, maxSilentSeconds: 30 } } })
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'], shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
  const child = await s.hold('work')
  const { result } = await ask(s, child)

  await vi.advanceTimersByTimeAsync(86_400_000)
  await s.runtime.followup(child.id, 'Teal.')

  expect(await result).toMatchObject({ answer: 'Teal.' })
  expect(child.turn.signal.aborted).toBe(false)
})

test('an answer that never reached the child runs as its next turn, under its question', async () => {
  const s = await stage()
  const child = await s.hold('work')
  const report = child.launch.tools().find(({ name }) => name === 'report')!
  const result = report.call({ output: 'Which colour?', wait: true }, { signal: child.turn.signal })
  await s.runtime.wait([child.id])

  await s.runtime.followup(child.id, 'Teal.')
  ;(await result).sent?.(false)
  child.finish({ stopReason: 'error' })
  await s.settled(child.id)

  expect(s.puppet.inputs[1]).toMatch(/> Which colour\?\n\nTeal\.$/)
})

test('after the runtime was stopped, the next message is still the answer, and the schema still binds', async () => {
  const s = await stage()
  const child = await s.hold('work', { outputSchema: SCHEMA })
  await s.runtime.followup(child.id, 'queued')
  await ask(s, child)

  await s.restart()
  expect((await s.settled(child.id)).notes).toEqual([expect.stringContaining('waited for an answer')])
  await s.runtime.followup(child.id, 'hold Teal.')

  const { turn } = await s.puppet.held('hold Teal.')
  expect([turn.output?.schema, s.puppet.inputs.length]).toEqual([SCHEMA, 2])
})

test('an answer too long for a result reaches the model whole', async () => {
  const answer = `Teal. ${'Really. '.repeat(400)}`
  const s = await stage({
    script: ({ input }) => (input === 'paint' ? calling('report', { output: 'Which colour?', wait: true }) : 'painted'),
    settings: { limits: { resultChars: 1000 } },
  })
  const id = await s.begin('paint')
  await s.runtime.wait([id])

  await s.runtime.followup(id, answer)

  expect(await s.settled(id)).not.toHaveProperty('earlier_turns')
  expect(s.world.model.requests.map(({ input }) => input)).toEqual(['paint', answer])
})

test('a second question is refused while one is open, and the same one joins it', async () => {
  const s = await stage()
  const child = await s.hold('work')
  await ask(s, child)

  const second = await child.call('report', { output: 'And the size?', wait: true })
  const again = child.call('report', { output: 'Which colour?', wait: true })
  await s.runtime.wait([child.id])
  await s.runtime.followup(child.id, 'Teal.')

  expect(second).toMatchObject({ isError: true, text: expect.stringContaining('another question') })
  expect(await again).toMatchObject({ answer: 'Teal.' })
  expect(s.logged(child.id, 'reported')).toHaveLength(1)
})

test('a parent does not wait for a child that waits for its answer, and is told so each time', async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const child = await s.hold('child', { parent: parent.id })
  await ask(s, child)

  const first = await parent.call('wait_agent')
  const second = await parent.call('wait_agent')

  expect(first.notices).toMatchObject([{ question: true }])
  expect(second).toMatchObject({ running: [child.id], timed_out: false, notices: [] })
  expect(second.text).toContain(`Waiting for your answer, by send_message: ${child.id}`)
})

test('a question that its parent leaves unanswered goes up to the root, once', async () => {
  const s = await stage()
  const top = await s.hold('top')
  const middle = await s.hold('middle', { parent: top.id })
  const child = await s.hold('child', { parent: middle.id })
  top.finish()
  middle.finish()
  await ask(s, child)

  const heard = await s.runtime.wait([top.id])

  expect(heard).toMatchObject([{ agent_id: top.id, output: expect.stringContaining('Which colour?') }])
  await s.runtime.followup(top.id, 'hello')
  await s.until(top.id, 'idle')
  expect([s.logged(top.id, 'reported').length, await waitingFor(s, child.id)]).toEqual([1, 'answer'])
})

test.for(['is one-shot', 'was interrupted'])('a child whose parent %s goes on without an answer', async (kind) => {
  const s = await stage()
  const isOneShot = kind === 'is one-shot'
  const { id } = await s.runtime[isOneShot ? 'start' : 'startContinuable']({ prompt: 'hold parent' })
  const parent = await s.puppet.held('hold parent')
  const child = await s.hold('child', { parent: id })
  const { result } = await ask(s, child)

  if (isOneShot) parent.finish()
  else await s.runtime.interrupt(id)

  expect((await result).text).toContain('Your parent cannot answer')
  child.finish()
  expect((await s.settled(child.id)).notes).toEqual([expect.stringContaining('could not answer')])
})
