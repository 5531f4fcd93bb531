import { rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { refusal } from '../rules/stage.ts'
import { repository } from './repository.ts'

const HUGE = 'line\n'.repeat(60_000)

function dropUnreachable(s: Awaited<ReturnType<typeof repository>>) {
  s.git('reflog', 'expire', '--expire=now', '--all')
  s.git('gc', '--quiet', '--prune=now')
}

test('a diff outlives a branch that was squashed, deleted and collected by hand, while the clone is there', async () => {
  const s = await repository({ 'a.txt': '' })
  const { agent_id: id, branch = '' } = await s.apart({ 'b.txt': 'x\n' })
  const before = await s.diff(id)
  s.git('merge', '--squash', branch)
  s.commit({}, s.world.workspace, 'Squashed')
  s.git('branch', '-D', branch)

  dropUnreachable(s)
  expect([before, await s.diff(id)]).toEqual([expect.stringContaining('added b.txt'), before])

  rmSync(`${s.world.dataDir}/clones`, { recursive: true })
  dropUnreachable(s)
  await expect(s.diff(id)).rejects.toMatchObject(refusal('UNAVAILABLE', branch, 'was deleted'))
})

test('a child that undid its work has an empty diff, not its earlier one', async () => {
  const s = await repository({ 'a.txt': '' })
  const { agent_id: id } = await s.apart({ 'b.txt': 'x\n' })
  await s.runtime.followup(id, 'hold undo')
  const { launch, finish } = await s.puppet.held('hold undo')

  s.gitAt(launch.descriptor.cwd, 'reset', '--hard', 'HEAD~')
  finish()
  await s.settled(id)

  expect(await s.diff(id)).toBe('')
})

test('any one file of a diff can be read, however large, before and after a landing', async () => {
  const s = await repository({ 'a.txt': '' })
  const { agent_id: id } = await s.apart({ '*.txt': HUGE, 'small.txt': 'x\n' })
  const read = () => Promise.all(['*.txt', 'small.txt'].map(async (path) => (await s.readDiff(id, path)).text))

  const before = await read()
  await s.runtime.land(id)

  expect(before.map((patch) => patch.match(/^\+\w/gm)?.length)).toEqual([60_000, 1])
  expect(await read()).toEqual(before)
  await expect(s.readDiff(id, 'a.txt')).rejects.toMatchObject(refusal('INVALID_ARGUMENT', 'no file "a.txt"'))
})
