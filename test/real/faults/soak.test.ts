import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { KINDS } from '../../durability/crash/plan.ts'

test('every task finishes, and nothing is lost, doubled or left running, through one fault of each kind', () => {
  const args = ['--import', 'tsx', 'scripts/soak.ts', 'crash', String(KINDS.length), 'short', 'messaging']
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' })

  expect(status, stderr).toBe(0)
  const { faults, settlements } = JSON.parse(stdout)
  expect(faults).toEqual(Object.fromEntries(KINDS.map((kind) => [kind, 1])))
  expect(Math.min(settlements.completed, settlements.guilty)).toBeGreaterThan(0)
})
