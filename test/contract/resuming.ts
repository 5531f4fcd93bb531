import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { killRuntime } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { BACKGROUND, type BackEnd, calling, cue, giving, SCHEMA, stage, timesIn, wordsOf } from './back-end.ts'

/** A turn that is cut off in its tool calls, on every provider that resumes one. */
export function resuming(backEnd: BackEnd) {
  // What a model is told of an open call quotes its start, which must not be taken for a cue.
  const delegate = backEnd.ourTool?.('subagent', { provider: 'spawn', prompt: `${'Well. '.repeat(60)}${cue('leaf')}` })
  if (!delegate || backEnd.can.resume === false) return
  const command = backEnd.shell?.('echo ran >> runs; sleep 100')
  const cutCalls = command ? [command, delegate] : [delegate]
  const { finishCalls } = backEnd.can

  test('finishes a one-shot turn that kill -9 cuts off in each of its calls, and repeats none', async () => {
    const leaf = gate()
    // By the count of requests, since a program may drop a call that has no result.
    const replies = [...cutCalls.map((call) => calling(call)), giving(backEnd, { count: 3 })]
    const { world, start, requestsFor, settlementOf } = await stage(
      backEnd,
      { work: [() => replies.shift() ?? 'handed in'], leaf: [() => leaf.pass().then(() => 'did leaf')] },
      { settings: { sandbox: 'full-access' } },
    )
    const runs = join(world.workspace, 'runs')
    const { agent_id } = await start('work', { ...BACKGROUND, mode: 'one-shot', output_schema: SCHEMA })
    const logged = () => world.events(agent_id)
    const calls = () => logged().flatMap((event) => (event.type === 'assistant' ? event.parts : []))
    const cutAfter = async (count: number) => {
      await expect.poll(() => calls().filter(({ type }) => type === 'tool-call')).toHaveLength(count)
      await killRuntime(world)
    }

    if (command) {
      await expect.poll(() => existsSync(runs) && readFileSync(runs, 'utf8')).toBe('ran\n')
      await cutAfter(1)
    }
    await leaf.reached
    await cutAfter(cutCalls.length)
    if (!finishCalls) await expect.poll(() => replies).toEqual([])
    leaf.open()

    expect(await settlementOf(agent_id)).toMatchObject({ stop_reason: 'completed', structured: { count: 3 } })
    if (command) expect(readFileSync(runs, 'utf8')).toBe('ran\n')
    const results = logged().filter((event) => event.type === 'tool-result')
    expect(results.filter(({ text }) => text.startsWith('Outcome unknown'))).toHaveLength(
      cutCalls.length - (finishCalls ? 1 : 0),
    )
    const children = logged().flatMap((event) => (event.type === 'received' ? event.notice.agent_id : []))
    expect(children).toHaveLength(1)
    const resumed = requestsFor('work')[cutCalls.length]
    expect(timesIn(resumed, cue('work'))).toBe(1)
    expect(wordsOf(resumed)).toContain(finishCalls ? 'did leaf' : 'Outcome unknown')
    expect(wordsOf(resumed)).toContain(children[0])
    // Each response states 10 tokens. A program may not have reported the one whose call was cut off.
    const used = logged().reduce((sum, event) => sum + (event.type === 'usage' ? event.usage.input_tokens : 0), 0)
    expect(used).toBeLessThanOrEqual(requestsFor('work').length * 10)
  })
}
