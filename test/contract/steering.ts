import { join } from 'node:path'
import { expect, test } from 'vitest'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { BACKGROUND, type BackEnd, calling, cue, giving, HANG, SCHEMA, stage, timesIn, wordsOf } from './back-end.ts'

/** Steering and questions, on every provider. */
export function steering(backEnd: BackEnd) {
  if (!backEnd.can.continue) {
    test('refuses a steer, since it takes no follow-up, and is offered no way to ask', async () => {
      const { start, send, requestsFor } = await stage(backEnd, { hang: [HANG] })
      const { agent_id } = await start('hang', BACKGROUND)
      await expect.poll(() => requestsFor('hang')).toHaveLength(1)

      expect((await send(agent_id, 'fix', { steer: true })).text).toMatch(/^NOT_RESUMABLE: /)
      expect(JSON.stringify(requestsFor('hang')[0].body)).not.toContain('ask it a question')
    })
    return
  }
  steers(backEnd)
  questions(backEnd)
}

function steers(backEnd: BackEnd) {
  const { can } = backEnd

  test(`${can.steer ? 'reads a steer before its next step' : 'runs a steer next, and says so'}, keeping its schema`, async () => {
    const held = gate()
    const { world, start, send, played, settlementOf } = await stage(backEnd, {
      work: [() => held.pass().then(() => calling(backEnd.writeFile(join(world.workspace, 'a.txt'), 'a'))), 'worked'],
      fix: can.outputSchema ? [giving(backEnd, { count: 2 }), 'handed in'] : ['did fix'],
    })
    const { agent_id } = await start('work', { ...BACKGROUND, ...(can.outputSchema && { output_schema: SCHEMA }) })
    await held.reached

    const queued = await send(agent_id, 'later', {})
    const steered = await send(agent_id, 'fix', { steer: true })
    held.open()
    const { earlier_turns: turns = [], output } = await settlementOf(agent_id)

    expect([queued.structured.delivery, steered.structured.delivery]).toEqual(['turn', can.steer ? 'steer' : 'turn'])
    if (!can.steer) expect(steered.text).toContain('runs next')
    const parts = played.map(({ part }) => part)
    expect(parts.slice(0, parts.indexOf('fix'))).toEqual(can.steer ? ['work'] : ['work', 'work'])
    expect([output, ...turns.map((turn) => turn.stop_reason)]).toEqual(
      can.steer ? ['did later', 'completed'] : ['did later', 'completed', 'completed'],
    )
    if (can.outputSchema) expect(turns.at(-1)?.structured).toEqual({ count: 2 })
    expect(timesIn(played.at(-1)?.request, cue('fix'))).toBe(1)
  })

  test('reads a steer once if an interrupt follows it, and a redirect before the queue', async () => {
    let isRedirected = false
    const { start, send, played, requestsFor } = await stage(backEnd, {
      hang: [HANG],
      fix: [() => (isRedirected ? 'did fix' : HANG)],
    })
    const { agent_id } = await start('hang', BACKGROUND)
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)
    await send(agent_id, 'later', {})

    await send(agent_id, 'fix', { steer: true })
    isRedirected = true
    const { result } = await send(agent_id, 'instead', { steer: true, interrupt: true, wait: true })

    expect(result).toMatchObject({ stop_reason: 'completed', output: 'did later' })
    expect(wordsOf(played.at(-1)!.request).match(/<<\w+>>/g)).toEqual([
      '<<hang>>',
      '<<fix>>',
      '<<instead>>',
      '<<later>>',
    ])
  })

  test('reads a steer once if kill -9 follows it', async () => {
    let isKilled = false
    const answer = (text: string) => () => (isKilled ? text : HANG)
    const { world, start, send, requestsFor, settlementOf } = await stage(backEnd, {
      hang: [answer('resumed')],
      fix: [answer('did fix')],
    })
    const { agent_id } = await start('one')
    await send(agent_id, 'hang', {})
    await expect.poll(() => requestsFor('hang')).toHaveLength(1)

    await send(agent_id, 'fix', { steer: true })
    await killRuntime(world)
    isKilled = true
    await send(agent_id, 'after', { interrupt: true })

    expect(await settlementOf(agent_id)).toMatchObject({ output: 'did after' })
    expect(timesIn(requestsFor('after')[0], cue('fix'))).toBe(1)
  })
}

function questions(backEnd: BackEnd) {
  const ask = backEnd.ourTool?.('report', { output: 'Which colour?', wait: true })
  if (!ask) return
  const QUESTION = { source: 'subagent-report', output: 'Which colour?', question: true }

  test('waits for the answer to its question with no slot, and goes on in the same turn', async () => {
    const settings = { limits: { maxConcurrent: 1, maxExternal: 1 } }
    const { host, start, send } = await stage(backEnd, { ask: [calling(ask), ([result]) => result] }, { settings })

    const { agent_id, notices } = await start('ask')
    const other = await start('other')
    const { agents } = await host.call('list_agents')
    const { result, structured } = await send(agent_id, 'ask', { message: 'Teal.', wait: true })

    expect(notices).toMatchObject([QUESTION])
    expect(other.result).toMatchObject({ output: 'did other' })
    expect(agents[0]).toMatchObject({ status: 'running', waiting_for: 'answer' })
    expect(structured.delivery).toBe('answer')
    expect(result).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining('Teal.') })
    expect(result).not.toHaveProperty('earlier_turns')
  })

  test('still waits for that answer after kill -9, and reads it once', async () => {
    const goOn = (_: string[], request: ModelRequest) => (timesIn(request, 'Teal.') > 0 ? 'painted' : calling(ask))
    const { world, host, start, send, played } = await stage(backEnd, { ask: [goOn] })
    const { agent_id } = await start('ask')

    await killRuntime(world)
    const { agents } = await host.call('list_agents')
    const { result } = await send(agent_id, 'ask', { message: 'Teal.', wait: true })

    expect(agents).toMatchObject([{ status: 'running', waiting_for: 'answer' }])
    expect([result?.stop_reason, result?.output]).toEqual(['completed', 'painted'])
    expect(result).not.toHaveProperty('earlier_turns')
    expect(world.events(agent_id).filter(({ type }) => type === 'reported')).toHaveLength(1)
    expect(timesIn(played.at(-1)?.request, 'Teal.')).toBe(1)
  })
}
