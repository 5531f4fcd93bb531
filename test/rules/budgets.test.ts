import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type { Notice, Settlement } from '../../src/index.ts'
import { gate } from '../support/gate.ts'
import { calling, plays, refusal, type Stage, settlements, stage } from './stage.ts'

/** From here on time passes only when the test says so. */
function stopTime() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] })
  onTestFinished(() => void vi.useRealTimers())
  return (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000)
}

/** An external turn joins the queue once its start is on disk, and a report waits for that too. */
async function untilQueued(s: Stage, id: string) {
  while (s.logged(id, 'turn-started').length === 0) await new Promise(setImmediate)
  await s.runtime.reportFrom(id, 'queued')
}

const limited = (setting: string) => ({
  stop_reason: 'limit',
  diagnostic: expect.stringContaining(`limits.${setting}`),
})

describe('slots', () => {
  test('let 200 tasks finish with never more than maxConcurrent requests at once', async () => {
    const allStarted = gate()
    let [inFlight, most] = [0, 0]
    const s = await stage({
      settings: { limits: { maxConcurrent: 4 } },
      async script({ task }) {
        most = Math.max(most, ++inFlight)
        await allStarted.pass()
        inFlight -= 1
        return task
      },
    })
    const tasks = Array.from({ length: 200 }, (_, index) => `task ${index}`)
    const ids = await Promise.all(tasks.map((task) => s.begin(task)))
    await expect.poll(() => inFlight).toBe(4)
    await s.runtime.reportFrom(ids[0]!, 'one notice more than a result carries')
    const ended = Promise.all(
      ids.map((id) => new Promise((resolve) => s.runtime.on('subagent/end', (end) => end.id === id && resolve(id)))),
    )

    allStarted.open()
    await ended

    expect(
      settlements(await s.runtime.wait())
        .map(({ output }) => output)
        .sort(),
    ).toEqual(tasks.sort())
    expect(most).toBe(4)
  })

  test('let a nested external tree finish under maxExternal 1, and are taken again after a wait', async () => {
    const s = await stage({ settings: { limits: { maxExternal: 1 } } })
    const order: string[] = []
    const a = await s.hold('a')
    const ofA = a.call('subagent', { prompt: 'hold b' }).finally(() => order.push('a goes on'))
    const b = await s.puppet.held('hold b')
    const ofB = await b.call('subagent', { prompt: 'leaf' })
    const other = await s.begin('hold other')
    await untilQueued(s, other)

    b.finish((ofB.result as Settlement).output)
    const { finish } = await s.puppet.held('hold other')
    await expect.poll(() => s.events).toContain(`end ${b.launch.id}`)
    order.push('other ends')
    finish()

    expect(await ofA).toMatchObject({ result: { output: 'leaf' } })
    expect(order).toEqual(['other ends', 'a goes on'])
  })

  test('are neither needed nor leaked by a turn that is interrupted while it queues', async () => {
    const s = await stage({ settings: { limits: { maxExternal: 1 } } })
    const first = await s.hold('first')
    const queued = await s.begin('queued')
    await expect.poll(() => s.logged(queued, 'turn-started')).toHaveLength(1)

    await s.runtime.interrupt(queued)

    expect((await s.settled(queued)).stop_reason).toBe('aborted')
    first.finish()
    await s.run('last')
    expect(s.puppet.inputs).toEqual(['hold first', 'last'])
  })
})

describe('a child stops at the named limit, and can be continued,', () => {
  test('when it always delegates', async () => {
    const s = await stage({
      settings: { limits: { maxAgentsPerTree: 4, maxStepsPerTurn: 3 } },
      script: () => calling('subagent', { prompt: 'again' }),
    })

    const result = await s.run('go')

    expect(result).toMatchObject(limited('maxStepsPerTurn (3)'))
    expect(await s.runtime.listDescendants()).toHaveLength(4)
    expect(s.logged(result.agent_id, 'tool-result').at(-1)?.text).toMatch(
      /^LIMIT_EXCEEDED: .*limits\.maxAgentsPerTree \(4\)/,
    )
    s.world.model.script = plays({ more: [calling('subagent', { prompt: 'leaf' })] })
    expect((await s.ask(result.agent_id, 'more')).output).toContain('re: leaf')
  })

  test('when it loops', async () => {
    const s = await stage({
      settings: { limits: { maxStepsPerTurn: 3 } },
      script: ({ input, results }) =>
        input === 'stop' ? 'stopped' : { text: `round ${results.length}`, ...calling('list_agents') },
    })

    const result = await s.run('go')

    expect(result).toMatchObject({ ...limited('maxStepsPerTurn (3)'), output: 'round 2' })
    expect(s.world.model.requests).toHaveLength(3)
    expect(await s.ask(result.agent_id, 'stop')).toMatchObject({ stop_reason: 'completed', output: 'stopped' })
  })

  test('when its model goes silent', async () => {
    const s = await stage({
      settings: { limits: { maxSilentSeconds: 0.2 } },
      script: ({ input }) => (input === 'go' ? { after: 'hang' } : 'back'),
    })

    const result = await s.run('go')

    expect(result).toMatchObject(limited('maxSilentSeconds (0.2)'))
    s.setSettings({})
    expect((await s.ask(result.agent_id, 'again')).output).toBe('back')
  })

  test('when it shows life but takes too long', async () => {
    const s = await stage({ settings: { limits: { maxTurnSeconds: 100, maxSilentSeconds: 40 } } })
    const pass = stopTime()
    const { id, turn } = await s.hold('x')

    for (const word of ['a', 'b', 'c']) {
      await pass(30)
      turn.progress(word)
    }
    expect(turn.signal.aborted).toBe(false)
    await pass(11)

    expect(await s.settled(id)).toMatchObject({ ...limited('maxTurnSeconds (100)'), output: 'abc' })
    expect((await s.ask(id, 'again')).stop_reason).toBe('completed')
  })

  test("when its tree has spent its tokens, which count anew from the root's next message", async () => {
    const s = await stage({
      settings: { limits: { maxTokensPerTree: 100 } },
      script: plays({
        go: [calling('subagent', { prompt: 'spend' })],
        spend: [{ text: 'spent', usage: { input: 80, output: 5 } }],
      }),
    })

    const result = await s.run('go')

    expect(result).toMatchObject({
      ...limited('maxTokensPerTree (100)'),
      usage: { input_tokens: 90, output_tokens: 10 },
    })
    expect((await s.run('another tree')).stop_reason).toBe('completed')
    expect(await s.ask(result.agent_id, 'again')).toMatchObject({
      stop_reason: 'completed',
      usage: { input_tokens: 10 },
    })
  })

  test('when its tree spent its tokens while it queued for a slot, and makes no request', async () => {
    const s = await stage({ settings: { limits: { maxTokensPerTree: 100, maxConcurrent: 1 } } })
    const parent = await s.hold('parent')
    const slot = gate()
    void parent.turn.queued(() => slot.pass())
    const { agent_id: id } = await parent.call('subagent', { prompt: 'hold child', run_in_background: true })
    const { turn } = await s.puppet.held('hold child')
    const request = vi.fn(async () => {})
    turn.step()
    const queued = turn.queued(request)

    parent.turn.record({ type: 'usage', usage: { input_tokens: 100, output_tokens: 0 } })
    slot.open()

    await expect(queued).rejects.toThrow(/maxTokensPerTree/)
    expect(request).not.toHaveBeenCalled()
    await expect.poll(() => s.logged(id, 'settled')).toMatchObject([{ notice: limited('maxTokensPerTree') }])
  })
})

test('the clocks stand still while a turn is queued or waits on its children', async () => {
  const limits = { maxExternal: 1, maxTurnSeconds: 100, maxSilentSeconds: 100 }
  const s = await stage({ settings: { limits, reportDelivery: 'quiet' } })
  const pass = stopTime()
  const parent = await s.hold('parent')
  for (const name of ['hold a', 'hold b']) {
    await untilQueued(s, await s.begin(name, { parent: parent.id }))
  }
  await pass(60)

  const waiting = parent.call('wait_agent')
  for (const name of ['hold a', 'hold b']) {
    const child = await s.puppet.held(name)
    await pass(90)
    child.finish()
  }

  expect(settlements((await waiting).notices as Notice[])).toMatchObject([
    { stop_reason: 'completed' },
    { stop_reason: 'completed' },
  ])
  await pass(39)
  expect(parent.turn.signal.aborted).toBe(false)
  await pass(2)
  expect(await s.settled(parent.id)).toMatchObject(limited('maxTurnSeconds'))
})

test('usage adds up descendants, cached tokens and interrupted turns', async () => {
  const s = await stage({ script: () => ({ text: 'ok', usage: { input: 100, output: 10, cached: 60 } }) })
  const top = await s.hold('top')
  const middle = await s.hold('middle', { parent: top.id })
  await middle.call('subagent', { prompt: 'leaf', provider: 'spawn' })
  middle.turn.record({ type: 'usage', usage: { input_tokens: 20, output_tokens: 2, cached_input_tokens: 5 } })
  top.turn.record({ type: 'usage', usage: { input_tokens: 3, output_tokens: 1 } })

  await s.runtime.interrupt(top.id, { tree: true })

  expect((await s.settled(top.id)).usage).toEqual({ input_tokens: 123, output_tokens: 13, cached_input_tokens: 65 })
})

describe('input past a limit is refused:', () => {
  test('a prompt, message or report over 4 MB', async () => {
    const s = await stage()
    const huge = 'é'.repeat(2 * 1024 * 1024 + 1)
    await expect(s.begin(huge)).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', 'prompt', '4 MB'))
    s.expectNothingCreated()
    const { id } = await s.hold('x')

    await expect(s.runtime.followup(id, huge)).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', 'message'))
    await expect(s.runtime.reportFrom(id, huge)).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', 'output'))
  })

  test('the message after 1,000 waiting ones, unless it is the one that sets a parked inbox going', async () => {
    const s = await stage()
    const { id } = await s.hold('x')
    await Promise.all(Array.from({ length: 1000 }, (_, index) => s.runtime.followup(id, `hold ${index}`)))

    await expect(s.runtime.followup(id, 'more')).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', '1000'))
    await s.runtime.interrupt(id)
    expect((await s.settled(id)).parked).toBe(1000)
    await s.runtime.followup(id, 'go on')
    await s.puppet.held('hold 0')
  })

  test('the report after 100 in one turn, and not in the next turn', async () => {
    const s = await stage()
    const { id, finish } = await s.hold('x')
    await Promise.all(Array.from({ length: 100 }, () => s.runtime.reportFrom(id, 'news')))

    await expect(s.runtime.reportFrom(id, 'more')).rejects.toMatchObject(refusal('LIMIT_EXCEEDED', '100 reports'))
    await s.runtime.followup(id, 'hold next')
    finish()
    expect((await (await s.puppet.held('hold next')).call('report', { output: 'more' })).isError).toBeFalsy()
  })
})
