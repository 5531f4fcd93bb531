import { expect, test } from 'vitest'
import { describeDollars } from '../../src/cli/dashboard/page/format.ts'
import type { Event, Logged } from '../../src/runtime/contract/events.ts'
import { emptyActivityFold, foldActivity } from '../../src/runtime/session/activity.ts'
import { stage } from '../rules/stage.ts'

function activityOf(events: Event[] | Logged[]) {
  const fold = emptyActivityFold()
  for (const [seq, event] of events.entries()) foldActivity(fold, { seq, at: seq, ...event })
  return fold.activity
}

test('counts the turns and the time that it no longer lists', () => {
  const turn: Event[] = [{ type: 'turn-started' }, { type: 'turn-ended', stopReason: 'error' }]

  const { turns, earlier, failures } = activityOf(Array.from({ length: 130 }, () => turn).flat())

  expect([turns.length, turns[0]?.started_at, failures]).toEqual([100, 60, 130])
  expect(earlier).toEqual({ turns: 30, worked_ms: 30, started_at: 0, ended_at: 59 })
})

test('a turn without a value for its schema has failed, though a good one follows', async () => {
  const s = await stage()
  const child = await s.hold('a', { outputSchema: { type: 'object' } })
  await s.runtime.followup(child.id, 'queued')
  child.finish()
  await s.settled(child.id)
  await s.ask(child.id, 'later')

  const { turns, failures } = activityOf(s.world.events(child.id))

  expect([turns.map((turn) => turn.stop_reason), failures]).toEqual([['error', 'completed', 'completed'], 1])
})

test('so has a turn that began with a steer, which its program had to confirm', async () => {
  const s = await stage()
  s.puppet.provider.driver.confirmsInput = true
  const child = await s.hold('a', { outputSchema: { type: 'object' } })
  await s.runtime.followup(child.id, 'steer', { steer: true, interrupt: true })
  await s.runtime.followup(child.id, 'queued')
  child.finish({ stopReason: 'aborted' })
  await s.settled(child.id)

  const { turns, failures } = activityOf(s.world.events(child.id))

  expect([turns.map((turn) => turn.stop_reason), failures]).toEqual([['aborted', 'error', 'completed'], 1])
})

test('an agent counts as stopped until it settles, and a stop is no failure', async () => {
  const s = await stage()
  const child = await s.hold('stubborn')
  await s.runtime.interrupt(child.id)
  expect(activityOf(s.world.events(child.id)).stopped).toBe(true)

  child.finish({ stopReason: 'aborted' })
  await s.settled(child.id)

  expect(activityOf(s.world.events(child.id))).toMatchObject({ stopped: undefined, failures: 0 })
})

test('a cost without a price is unknown, never 0', () => {
  const costing = (...costs: (number | undefined)[]) =>
    activityOf(costs.map((cost_usd) => ({ type: 'usage', usage: { input_tokens: 1, output_tokens: 1, cost_usd } })))
      .usage
  const trees = [[costing()], [costing(0)], [costing(undefined)], [costing(1, undefined)], [costing(1, 2), costing(4)]]

  expect(trees.map(describeDollars)).toEqual([undefined, '$0.00', 'unknown', '$1.00 + unknown', '$7.00'])
  // As a runtime of release 0.1.0 gives it.
  expect(describeDollars([{ input_tokens: 1, output_tokens: 1 }])).toBe('unknown')
})
