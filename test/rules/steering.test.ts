import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import type { ModelRequest, Reply } from '../support/scripted-model.ts'
import { calling, refusal, stage } from './stage.ts'

const SCHEMA = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] }
const usersOf = ({ messages }: ModelRequest) => messages.flatMap(({ role, text }) => (role === 'user' ? [text] : []))

describe('the order of messages', () => {
  test('a steer with interrupt runs ahead of the queue, and an interrupt alone says how many run first', async () => {
    const s = await stage()
    const { id } = await s.hold('work')
    await s.runtime.followup(id, 'hold delete the old API')

    const plain = await s.runtime.followup(id, 'afterwards', { interrupt: true })
    await s.puppet.held('hold delete the old API')
    const redirect = await s.runtime.followup(id, 'do NOT delete', { interrupt: true, steer: true })
    await s.settled(id)

    expect([plain.delivery?.ahead, redirect.delivery?.ahead]).toEqual([1, 0])
    expect(s.puppet.inputs).toEqual(['hold work', 'hold delete the old API', 'do NOT delete', 'afterwards'])
  })

  test('steers keep their own order, ahead of parked messages too', async () => {
    const s = await stage()
    const { id } = await s.hold('work')
    await s.runtime.followup(id, 'queued')
    await s.runtime.followup(id, 'first', { steer: true })
    await s.runtime.interrupt(id)
    expect(await s.settled(id)).toMatchObject({ parked: 2 })
    await s.restart()

    await s.runtime.followup(id, 'second', { steer: true })
    await s.settled(id)

    expect(s.puppet.inputs).toEqual(['hold work', 'first', 'second', 'queued'])
  })

  test('a steer that had to wait for its own turn is not said to be still waiting', async () => {
    const s = await stage()
    const parent = await s.hold('parent')
    const child = await s.hold('child', { parent: parent.id })

    const sent = parent.call('send_message', { agent_id: child.id, message: 'correction', steer: true, wait: true })
    await expect.poll(() => s.logged(child.id, 'message'), { interval: 2 }).toHaveLength(2)
    child.finish()

    expect((await sent).notes).toEqual([expect.stringMatching(/cannot take .* waited for that turn to end\.$/)])
  })

  test('a steer never overtakes the message that it corrects', async () => {
    const s = await stage()
    const id = (await s.run('start')).agent_id

    await Promise.all([s.runtime.followup(id, 'task'), s.runtime.followup(id, 'correction', { steer: true })])
    await s.settled(id)

    expect(s.puppet.inputs).toEqual(['start', 'task', 'correction'])
  })

  test('a steer that begins a turn stays queued until its program has read it, unless that turn fails', async () => {
    const s = await stage()
    s.puppet.provider.driver.confirmsInput = true
    const id = (await s.run('start')).agent_id
    const begin = async (message: string) => {
      await s.runtime.followup(id, message, { steer: true })
      return s.puppet.held(message)
    }

    const { turn } = await begin('hold read')
    turn.steers.delivered(turn.messageId!)
    await s.runtime.interrupt(id)
    expect(await s.settled(id)).not.toHaveProperty('parked')

    ;(await begin('hold failing')).finish({ stopReason: 'error' })
    expect(await s.settled(id)).not.toHaveProperty('parked')

    expect((await begin('hold unread')).turn.steers.waiting()).toEqual([])
    await s.runtime.interrupt(id)
    expect(await s.settled(id)).toMatchObject({ parked: 1 })
    await s.runtime.followup(id, 'go on')
    await expect.poll(() => s.puppet.inputs.slice(3), { interval: 2 }).toEqual(['hold unread', 'hold unread'])
  })

  test.for([
    [{ steer: true, interrupt: true }, SCHEMA],
    [{ steer: true }, SCHEMA],
    [{ interrupt: true }, undefined],
  ] as const)('after %o the turn has the schema %o', async ([options, schema]) => {
    const s = await stage()
    const work = await s.hold('work', { outputSchema: SCHEMA })

    await s.runtime.followup(work.id, 'hold again', options)
    work.finish()
    const again = await s.puppet.held('hold again')
    again.turn.output?.submit({ count: 2 })
    again.finish()

    expect(again.turn.output?.schema).toEqual(schema)
    const { stop_reason, earlier_turns } = await s.settled(work.id)
    expect(stop_reason).toBe('completed')
    expect(earlier_turns?.[0].stop_reason).not.toBe('error')
  })
})

describe('on our own loop', () => {
  test('a steer during the last response, or a value, keeps the turn going', async () => {
    const held = gate()
    const s = await stage({
      script: ({ input }) =>
        input === 'count'
          ? held.pass().then(() => calling('structured_output', { count: 1 }))
          : calling('structured_output', { count: 2 }),
    })
    const id = await s.begin('count', { outputSchema: SCHEMA })
    await held.reached

    await s.runtime.followup(id, 'count the tests too', { steer: true })
    held.open()

    const settlement = await s.settled(id)
    expect([settlement.structured, settlement.earlier_turns]).toEqual([{ count: 2 }, undefined])
  })

  test('a request that is waiting for a slot goes out with the steer', async () => {
    const held = gate()
    const s = await stage({
      script: ({ input }) => (input === 'block' ? held.pass().then(() => 'ok') : 'ok'),
      settings: { limits: { maxConcurrent: 1 } },
    })
    await s.begin('block')
    await held.reached
    const id = await s.begin('task')
    await expect.poll(() => s.logged(id, 'state'), { interval: 2 }).toHaveLength(1)

    await s.runtime.followup(id, 'correction', { steer: true })
    held.open()
    await s.settled(id)

    expect(s.world.model.requests.map(usersOf)).toEqual([['block'], ['task', 'correction']])
  })

  test('a parent that waits for its child reads a steer at once', async () => {
    const held = gate()
    const s = await stage({
      script: ({ input }) =>
        input === 'lead'
          ? calling('subagent', { prompt: 'slow' })
          : input === 'slow'
            ? held.pass().then(() => 'ok')
            : 'ok',
    })
    const id = await s.begin('lead')
    await held.reached

    await s.runtime.followup(id, 'correction', { steer: true })

    await expect.poll(() => s.world.model.requests.at(-1)?.input, { interval: 2 }).toBe('correction')
    held.open()
  })

  test('a resumed child sends a steered conversation byte for byte as it was', async () => {
    const held = gate()
    const s = await stage({
      script: ({ input }) => (input === 'task' ? held.pass().then(() => calling('glob', { pattern: '*' })) : 'ok'),
    })
    const id = await s.begin('task')
    await held.reached
    await s.runtime.followup(id, 'correction', { steer: true })
    held.open()
    await s.settled(id)
    await s.restart()

    await s.ask(id, 'next')

    const [, warm, cold] = s.world.model.requests.map(({ body }) => body.messages as object[])
    expect(cold.slice(0, warm.length)).toEqual(warm)
  })

  test('a steer that changes the model runs next, and says why', async () => {
    const held = gate()
    const s = await stage({ script: () => held.pass().then(() => 'ok') })
    const id = await s.begin('task')
    await held.reached

    const { delivery } = await s.runtime.followup(id, 'harder', { steer: true, model: 'compatible/other' })
    held.open()
    await s.settled(id)

    expect(delivery).toMatchObject({ as: 'turn', whyNotSteered: expect.stringContaining('model') })
    expect(s.world.model.requests.map(({ model, input }) => `${model} ${input}`)).toEqual([
      'scripted task',
      'other harder',
    ])
  })
})

describe('compaction', () => {
  const TOO_LONG = { status: 400, error: "This model's maximum context length is exceeded." }
  const BULK = 'Thinking aloud. '.repeat(5000)
  const isSummary = ({ system }: ModelRequest) => system.startsWith('You summarise')

  /** The model gives these replies in order. Its summaries say nothing. */
  function replying(...replies: (() => Reply | Promise<Reply>)[]) {
    return stage({ script: (request) => (isSummary(request) ? 'Nothing.' : (replies.shift()?.() ?? 'done')) })
  }

  test('keeps steers and answers word for word and in order, also when it reads them from the log', async () => {
    const held = gate()
    const s = await replying(
      () => held.pass().then(() => calling('glob', { pattern: '*' })),
      () => calling('report', { output: 'Which colour?', wait: true }),
      () => ({ ...calling('glob', { pattern: '*.a' }), text: BULK }),
      () => TOO_LONG,
      () => BULK,
      () => TOO_LONG,
    )
    const id = await s.begin('Paint it.')
    await held.reached
    await s.runtime.followup(id, 'Not the door.', { steer: true })
    held.open()
    await s.runtime.wait([id])
    await s.runtime.followup(id, 'Teal.')
    await s.settled(id)
    await s.restart()
    await s.runtime.followup(id, 'Two coats.', { steer: true })
    await s.settled(id)

    const said = ['Paint it', 'Not the door', 'Which colour', 'Teal', 'Two coats']
    const kept = s.logged(id, 'compacted').map(({ summary }) => summary.match(new RegExp(said.join('|'), 'g')))
    expect(kept).toEqual([said.slice(0, -1), said])
  })

  test('keeps the results that came just before a steer, which the model has not read', async () => {
    const held = gate()
    const s = await replying(
      () => held.pass().then(() => ({ ...calling('read_file', { path: 'colour.txt' }), text: BULK })),
      () => TOO_LONG,
    )
    writeFileSync(join(s.world.workspace, 'colour.txt'), 'vermilion')
    const id = await s.begin('Paint it.')
    await held.reached

    await s.runtime.followup(id, 'Not the door.', { steer: true })
    held.open()
    await s.settled(id)

    expect(s.logged(id, 'compacted')).toMatchObject([{ summary: expect.stringContaining('vermilion') }])
  })
})

describe('withdrawing', () => {
  test('a queued or parked message never runs, and doing it again is harmless', async () => {
    const s = await stage()
    const { id } = await s.hold('work')
    const queued = await s.runtime.followup(id, 'queued')
    const parked = await s.runtime.followup(id, 'parked')

    await s.runtime.withdraw(id, queued.messageId)
    await s.runtime.interrupt(id)
    expect(await s.settled(id)).toMatchObject({ parked: 1 })
    await s.runtime.withdraw(id, parked.messageId)
    await s.restart()
    await s.runtime.withdraw(id, parked.messageId)
    await s.ask(id, 'next')

    expect(s.puppet.inputs).toEqual(['hold work', 'next'])
  })

  test('is refused for a message that has begun, a steer that a program holds, and an unknown one', async () => {
    const s = await stage()
    const { id, turn } = await s.hold('work')
    const steer = await s.runtime.followup(id, 'correction', { steer: true })
    turn.steers.waiting()

    for (const messageId of [turn.messageId!, steer.messageId])
      await expect(s.runtime.withdraw(id, messageId)).rejects.toMatchObject(
        refusal('INVALID_ARGUMENT', 'already taken'),
      )
    await expect(s.runtime.withdraw(id, 'msg_none')).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'no message'))
  })
})
