import { expect, test } from 'vitest'
import type { Logged } from '../../src/runtime/contract/events.ts'
import { judge } from './crash/outcomes.ts'

const [alone, shared] = [{ type: 'cut-off' }, { type: 'cut-off', blame: 'shared' }]
const [response, result] = [{ type: 'assistant' }, { type: 'tool-result', text: '' }]
const redirect = (text: string) => [{ type: 'interrupted' }, { type: 'message', text }]

test.each([
  ['stopped', 'an interrupt by the workload', redirect('ours')],
  ['unfinished', 'an interrupt by anyone else', redirect('theirs')],
  ['cutOffLimit', 'three cut-offs alone', [alone, response, alone, result, shared, alone]],
  ['unfinished', 'cut-offs among other turns', [alone, shared, alone]],
  ['unfinished', 'cut-offs with a step between them', [alone, response, result, response, alone, alone]],
])('the soak counts a turn as %s if it is aborted after %s', (verdict, _, events) => {
  const log = [
    { type: 'turn-started' },
    ...events,
    { type: 'turn-ended', stopReason: 'aborted' },
    { type: 'settled', notice: { stop_reason: 'aborted' } },
  ]

  const { counts, problems } = judge(new Map([['sa_1', log as Logged[]]]), { interrupts: new Set(['ours']) })

  expect(counts).toEqual({ [`turns.${verdict}`]: 1, [`settlements.${verdict}`]: 1 })
  expect(problems).toHaveLength(verdict === 'unfinished' ? 2 : 0)
})
