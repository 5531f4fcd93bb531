import { beforeEach, expect, test } from 'vitest'
import { needs } from '../support/needs.ts'
import { outageRun } from './outage/harness.ts'

beforeEach(() => needs('a POSIX shell'))

test('every child completes and runs each call once, through broken responses and an outage', {
  timeout: 300_000,
}, async () => {
  // This seed draws eleven kinds of fault, and no dead connection, which takes long.
  const { problems, counts } = await outageRun({ children: 10, seed: '31', outageSeconds: 1 })

  expect(problems).toEqual([])
  expect(counts).toMatchObject({ completed: 10, toolCalls: 30 })
  expect(Object.keys(counts.faults).length).toBeGreaterThan(8)
})
