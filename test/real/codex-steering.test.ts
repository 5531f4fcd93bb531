// Steers and questions, where Codex differs from the other back ends.

import { readFileSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { BACKGROUND, type Call, calling, cue, giving, SCHEMA, stage, wordsOf } from '../contract/back-end.ts'
import { runtimePid } from '../contract/suite.ts'
import { gate } from '../support/gate.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { codex, halfAMessage } from './codex.ts'

const STEER = { steer: true }
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='

const HALF_A_MESSAGE = halfAMessage('The old plan')

const cuesIn = (request: ModelRequest) => [...wordsOf(request).matchAll(/<<(\w+)>>/g)].map(([, part]) => part)

describe('a steer of a Codex child', () => {
  test('cuts its stream, brings its image, and keeps the cut text from being the answer', async () => {
    const { world, host, start, send, requestsFor, settlementOf } = await stage(codex, {
      write: [HALF_A_MESSAGE],
      look: [{ text: '' }],
    })
    const { agent_id } = await start('write', BACKGROUND)
    const status = async () => (await host.call('read_agent', { agent_id, view: 'status' })).text
    await expect.poll(status).toContain('The old plan')

    await send(agent_id, 'look', { ...STEER, files: [world.write('a.png', Buffer.from(PIXEL, 'base64'))] })

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: '' })
    expect(JSON.stringify(requestsFor('look')[0].body)).toContain('data:image/png;base64,')
    expect(world.events(agent_id).filter(({ type }) => type === 'turn-ended')).toHaveLength(1)
  })

  test('makes a value that was given before it give way to the answer after it', async () => {
    const { start, send, requestsFor, settlementOf } = await stage(codex, {
      work: [giving(codex, { count: 1 }), HALF_A_MESSAGE],
      fix: ['{"count": 2}'],
    })
    const { agent_id } = await start('work', { ...BACKGROUND, output_schema: SCHEMA })
    await expect.poll(() => requestsFor('work')).toHaveLength(2)

    await send(agent_id, 'fix', STEER)

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', structured: { count: 2 } })
  })

  test('that Codex accepted and then dropped for an interrupt is read once, in its order', async () => {
    const held = gate()
    const { world, host, start, send, played, settlementOf } = await stage(codex, {
      work: [() => held.pass().then(() => 'too late')],
    })
    const { agent_id } = await start('work', BACKGROUND)
    await held.reached
    await send(agent_id, 'one', STEER)
    await send(agent_id, 'two', STEER)
    const lastState = () => world.events(agent_id).findLast((event) => event.type === 'state')?.state
    await expect.poll(lastState).toMatchObject({ offered: [expect.any(String), expect.any(String)] })

    await host.call('interrupt_agent', { agent_id })
    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'aborted', parked: 2 })
    await send(agent_id, 'next')

    expect(played.map(({ request }) => cuesIn(request))).toEqual([
      ['work'],
      ['work', 'one', 'two'],
      ['work', 'one', 'two', 'next'],
    ])
    expect(lastState()).not.toHaveProperty('offered')
  })

  test('that Codex took just before kill -9 of the runtime is not read twice', async () => {
    const held = gate()
    let hasCrashed = false
    const { world, start, send, requestsFor, settlementOf } = await stage(codex, {
      work: [() => held.pass().then(() => 'so far')],
      one: [{ after: 'hang' }],
      two: [() => (hasCrashed ? 'did two' : { after: 'hang' })],
    })
    const { agent_id } = await start('work', BACKGROUND)
    await held.reached
    await send(agent_id, 'one', STEER)
    await send(agent_id, 'two', STEER)
    held.open()
    await expect.poll(() => requestsFor('two')).toHaveLength(1)

    // The log as it would be had the runtime died before the first receipt reached it.
    const pid = await runtimePid(world.dataDir)
    await expect.poll(() => world.events(agent_id).filter(({ type }) => type === 'steered')).toHaveLength(2)
    process.kill(pid, 'SIGSTOP')
    const lines = readFileSync(world.logOf(agent_id), 'utf8').split(/(?<=\n)/)
    const receipt = world.events(agent_id).findIndex(({ type }) => type === 'steered')
    writeFileSync(world.logOf(agent_id), lines.slice(0, receipt).join(''))
    hasCrashed = true
    process.kill(pid, 'SIGKILL')

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'did two' })
    expect(requestsFor('two').map(cuesIn)).toEqual([
      ['work', 'one', 'two'],
      ['work', 'one', 'two'],
    ])
  })
})

describe("Codex's own question tool", () => {
  const options = ['Postgres', 'SQLite']
  const ASYNC: Call = {
    name: 'request_user_input_async',
    input: { questions: [{ title: 'Which database?', options }, { title: 'Which port?' }] },
  }
  const described = options.map((label) => ({ label, description: 'it works' }))
  const WAITING: Call = {
    namespace: 'message_user',
    name: 'request_user_input',
    input: { questions: [{ id: 'db', header: 'Database', question: 'Which database?', options: described }] },
  }
  /** Says nothing until it has read `words`. */
  const until = (words: RegExp) => (_: string[], request: ModelRequest) =>
    words.exec(wordsOf(request))?.[0] ?? ({ after: 'hang' } as const)

  test.for([
    { call: ASYNC, model: undefined, shown: '1. Which database?\n   - Postgres\n   - SQLite\n\n2. Which port?' },
    { call: WAITING, model: 'unlisted', shown: 'Which database?\n- Postgres: it works\n- SQLite: it works' },
  ])('$call.name holds the child without a slot, and gets the answer', async ({ call, model, shown }) => {
    const { world, host, start, settlementOf } = await stage(
      codex,
      { ask: [calling(call), until(/SQLite, on 81/)] },
      { settings: { limits: { maxExternal: 1 } } },
    )

    const { agent_id, notices } = await start('ask', { model })

    expect(notices).toMatchObject([{ question: true, output: shown }])
    expect((await host.call('list_agents')).agents).toMatchObject([{ waiting_for: 'answer' }])
    expect((await start('other')).result).toMatchObject({ output: 'did other' })
    await host.call('send_message', { agent_id, message: 'SQLite, on 81' })
    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', output: 'SQLite, on 81' })
    expect(world.events(agent_id).filter(({ type }) => type === 'turn-ended')).toHaveLength(1)
  })

  test('gets an answer that has an image, and then its output schema still binds', async () => {
    const value = calling(codex.ourTool('structured_output', { db: 'SQLite' }))
    const { world, start, send, requestsFor, settlementOf } = await stage(codex, {
      ask: [calling(ASYNC), { after: 'hang' }],
      answer: [value, 'done'],
    })
    const { agent_id } = await start('ask', { output_schema: { required: ['db'] } })

    await send(agent_id, 'answer', { files: [world.write('a.png', Buffer.from(PIXEL, 'base64'))] })

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', structured: { db: 'SQLite' } })
    expect(JSON.stringify(requestsFor('answer')[0].body)).toContain('data:image/png;base64,')
  })

  test('is answered at once for a one-shot child', async () => {
    const { start } = await stage(codex, { ask: [calling(ASYNC), until(/Nobody can answer/)] })
    const { result, notices } = await start('ask', { mode: 'one-shot' })
    expect([result.output, notices]).toEqual(['Nobody can answer', []])
  })

  test('reports a message that asks for no answer, and goes on', async () => {
    const tell = { name: 'send_message_to_user_async', input: { message: 'The disk is full.' } }
    const { host } = await stage(codex, { tell: [calling(tell), { after: 'hang' }] })

    const { notices } = await host.call('subagent', { provider: 'codex', prompt: cue('tell') })

    expect(notices).toMatchObject([{ source: 'subagent-report', output: 'The disk is full.' }])
    expect(notices[0]).not.toHaveProperty('question')
  })
})
