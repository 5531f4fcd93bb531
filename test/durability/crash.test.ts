import { expect, test, vi } from 'vitest'
import { sandboxTest } from '../shell/child.ts'
import { crashRun } from './crash/harness.ts'
import { landing } from './crash/landing.ts'
import { messaging } from './crash/messaging.ts'
import { steering } from './crash/steering.ts'
import { workflows } from './crash/workflows.ts'

vi.setConfig({ testTimeout: 300_000 })

const kills = (count: number) => Array<'kill'>(count).fill('kill')

test('nothing acknowledged is lost, doubled or reordered when the runtime is killed again and again', async () => {
  const { problems, counts } = await crashRun(messaging, { plan: kills(8), seed: 'short' })

  expect(problems).toEqual([])
  // A run that met no work in flight would prove nothing.
  expect(Math.min(counts.nested, counts.reports, counts.edits, counts.cutOffTurns)).toBeGreaterThan(0)
})

test('each steer and answer is read once, and each grant holds, when the runtime is killed again and again', async () => {
  const { problems, counts } = await crashRun(steering, { plan: kills(5), seed: 'short' })

  expect(problems).toEqual([])
  expect(Math.min(counts.steers, counts.questions, counts.grants)).toBeGreaterThan(0)
})

test('a workflow makes each call once and in the same order when the runtime is killed again and again', async () => {
  const { problems, counts } = await crashRun(workflows, { plan: kills(6), seed: 'short' })

  expect(problems).toEqual([])
  expect(Math.min(counts.killsInRun, counts.runs)).toBeGreaterThan(0)
})

sandboxTest(
  'a landing happens wholly or not at all, and a check that passed has run, wherever the runtime is killed',
  async () => {
    const { problems, counts } = await crashRun(landing, { plan: kills(3), seed: 'short' })

    expect(problems).toEqual([])
    expect(Math.min(counts.checks, counts.landed)).toBeGreaterThan(0)
  },
)
