import { expect, onTestFinished, test, vi } from 'vitest'
import { intercept, systemError } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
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

test('a question that its parent leaves unanswered goes up to the root, and again only after a message', async () => {
  const s = await stage()
  const top = await s.hold('top')
  const middle = await s.hold('middle', { parent: top.id })
  const child = await s.hold('child', { parent: middle.id })
  const sibling = await s.hold('sibling', { parent: top.id })
  top.finish()
  middle.finish()
  await ask(s, child)
  const passedOn = [{ agent_id: top.id, question: true, output: expect.stringContaining('Which colour?') }]
  expect(await s.runtime.wait([top.id])).toMatchObject(passedOn)

  sibling.finish()
  await s.settled(sibling.id)
  await expect.poll(() => s.logged(top.id, 'turn-ended'), { interval: 2 }).toHaveLength(3)
  expect([s.logged(top.id, 'reported').length, await waitingFor(s, top.id)]).toEqual([1, 'answer'])

  await s.runtime.followup(top.id, 'hello')
  expect(await s.runtime.wait([top.id])).toMatchObject(passedOn)
})

test('the answer to a question that was passed on says whom it is for, and keeps the schema', async () => {
  const s = await stage()
  const top = await s.hold('top')
  const middle = await s.hold('middle', { parent: top.id, outputSchema: SCHEMA })
  const child = await s.hold('child', { parent: middle.id })
  middle.finish()
  await ask(s, child)
  await top.call('wait_agent')

  expect((await top.call('wait_agent')).text).toContain(`Waiting for your answer, by send_message: ${middle.id}`)
  expect((await top.call('wait_agent', { agent_ids: [child.id], timeout_seconds: 0 })).text).not.toContain('answer')
  await top.call('send_message', { agent_id: middle.id, message: 'hold Teal.' })

  const { turn } = await s.puppet.held('hold Teal.')
  expect([turn.input, turn.output?.schema]).toEqual([expect.stringContaining(`send_message: ${child.id}`), SCHEMA])
})

test('a question reaches a parent whose log refused it at first', async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const child = await s.hold('child', { parent: parent.id })
  let refusals = 0
  const mend = intercept('writeFileSync', (real, file, data: Buffer, ...rest) => {
    if (!String(data).includes('"type":"received"')) return real(file, data, ...rest)
    mend()
    refusals++
    throw systemError('ENOSPC')
  })

  await ask(s, child)

  await expect.poll(() => s.logged(parent.id, 'received')).toMatchObject([{ notice: { question: true } }])
  expect(refusals).toBe(1)
})

test('an answer does not overtake a steer that was sent before it', async () => {
  const held = gate()
  const s = await stage({
    script: ({ input }) =>
      input === 'paint'
        ? held.pass().then(() => calling('report', { output: 'Which colour?', wait: true }))
        : 'painted',
  })
  const id = await s.begin('paint')
  await held.reached
  await s.runtime.followup(id, 'Use red.', { steer: true })
  held.open()
  await s.runtime.wait([id])

  await s.runtime.followup(id, 'No, teal.')
  await s.settled(id)

  const sent = JSON.stringify(s.world.model.requests.at(-1)?.messages)
  expect(sent.match(/Use red|No, teal/g)).toEqual(['Use red', 'No, teal'])
})

test('a turn that a steer begins does not wait for the question of a turn that failed', async () => {
  const s = await stage()
  s.puppet.provider.driver.confirmsInput = true
  const child = await s.hold('work')
  await s.runtime.followup(child.id, 'hold correction', { steer: true })
  await ask(s, child)

  child.finish({ stopReason: 'error' })
  await s.puppet.held('hold correction')

  expect(await waitingFor(s, child.id)).toBeUndefined()
})

test('a parent that answers a question before it has read it is not asked for another answer', async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const child = await s.hold('child', { parent: parent.id })
  await ask(s, child)
  await expect.poll(() => s.logged(parent.id, 'received'), { interval: 2 }).toHaveLength(1)

  const sent = await parent.call('send_message', { agent_id: child.id, message: 'Also the door.' })

  expect(sent).toMatchObject({ delivery: 'answer', notices: [{ answered: true }] })
})

test('a receipt does not call a second question answered', async () => {
  const s = await stage()
  const parent = await s.hold('parent')
  const child = await s.hold('child', { parent: parent.id })
  const { result } = await ask(s, child)
  await parent.call('wait_agent')
  void result.then(() => child.call('report', { output: 'And the size?', wait: true }))

  const { text } = await parent.call('send_message', { agent_id: child.id, message: 'Teal.', wait: true })

  expect(text).toContain('waits for your answer')
  expect(text).not.toContain('goes on')
})

test.for(['is one-shot', 'was interrupted', 'cannot send'])(
  'a child whose parent %s goes on without an answer',
  async (kind) => {
    const s = await stage()
    const start = { prompt: 'hold parent', denyTools: kind === 'cannot send' ? ['send_message'] : undefined }
    const { id } = await s.runtime[kind === 'is one-shot' ? 'start' : 'startContinuable'](start)
    const parent = await s.puppet.held('hold parent')
    const child = await s.hold('child', { parent: id })
    const { result } = await ask(s, child)

    if (kind === 'was interrupted') await s.runtime.interrupt(id)
    else parent.finish()

    expect((await result).text).toContain('Your parent cannot answer')
    child.finish()
    expect((await s.settled(child.id)).notes).toEqual([expect.stringContaining('could not answer')])
  },
)
