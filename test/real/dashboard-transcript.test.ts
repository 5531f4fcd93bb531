import { expect, test } from 'vitest'
import { createRepository, writing } from '../support/repository.ts'
import { useBrowser } from './browser.ts'

const { open } = useBrowser()

test('shows each run of a check, a landing that failed, and one that was resolved', async () => {
  const { world, runtime, page, start, texts } = await open((request) => {
    const line = /^\[subagent-(check|landing)/.exec(request.input)?.[1]
    return writing(line ? { ...request, input: `write a.txt mended for the ${line}` } : request)
  })
  const git = createRepository(world)
  const id = await start('write a.txt wrong', { worktree: true, check: 'grep mended a.txt' })
  await runtime.wait([id])
  world.write('a.txt', 'ours\n')
  git('commit', '-qam', 'Ours')

  await runtime.land(id)
  const { commit = '' } = await runtime.land(id, { resolve: true })

  await texts('.settlement .state').toEqual(['completed', 'Not landed', `Landed on "main" as ${commit.slice(0, 10)}`])
  await texts('#panel > .check .note').toEqual(['failed', 'passed', 'passed'])
  await texts('.settlement.failed').toEqual([expect.stringMatching(/It conflicts.*Conflictsa\.txt1/)])
  await texts('.card.ended').toEqual([expect.stringMatching(/given back.*Conflictsa\.txt1/)])
  await page.locator('.check summary', { hasText: 'Check of the merge' }).click()
  await texts('.check .result').toEqual([expect.stringContaining('$ grep mended a.txt\nmended for the landing')])
  await page.getByRole('button', { name: 'Diff' }).click()
  await texts('.added').toEqual(['+mended for the landing'])
})
