import { expect, test } from 'vitest'
import { calling } from '../rules/stage.ts'
import { gate } from '../support/gate.ts'
import { createRepository, writing } from '../support/repository.ts'
import { rootOf } from '../support/root.ts'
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

test('shows a steer and an answer where they were read, and a message that waits until it is withdrawn', async () => {
  const first = gate()
  const { runtime, page, start, texts } = await open(async ({ input, results }) => {
    if (input === 'task') return first.pass().then(() => ({ text: 'Looking.', ...calling('glob', { pattern: '*' }) }))
    return results.length > 0
      ? { text: 'Blue it is.', after: 'hang' }
      : calling('report', { output: '**Which?**', wait: true })
  })
  const id = await start('task')
  await first.reached
  await runtime.followup(id, 'queued')
  await runtime.followup(id, 'go left', { steer: true })
  const story = () => texts('.card > header > span, .card > .text, .words, .call b')
  await story().toEqual(['Message', 'task', 'Steer, not read yet', 'go left', 'Message, not read yet', 'queued'])

  first.open()
  await texts('.question strong').toEqual(['Which?'])
  await runtime.followup(id, 'blue')
  await texts('.words').toEqual(['Looking.', 'Blue it is.'])
  await runtime.interrupt(id)
  await texts('.waiting > header > span').toEqual(['Message, parked until the next message'])
  await page.getByRole('button', { name: 'Withdraw' }).click()

  await texts('.withdrawn > :not(header)').toEqual(['queued'])
  expect((await page.locator('.card > header > span, .words, .call b').allTextContents()).slice(0, 7)).toEqual([
    'Message',
    'Looking.',
    'glob',
    'Steer, read during the turn',
    'report',
    'Question to its parent',
    'Answer, read during the turn',
  ])
})

test('shows each request for access with its outcome, and its reason as text', async () => {
  const reason = '**Safe** [really](https://example.org) <b>x</b>'
  const domains = ['one.example', 'two.example', 'three.example']
  const { world, runtime, start, texts } = await open(
    ({ results }) => calling('request_access', { domain: domains[results.length], reason }),
    { approvals: 'ask' },
  )
  const service = rootOf(world)
  const id = await start('ask')
  for (const [index, granted] of [true, false, undefined].entries()) {
    await texts('.access.running bdi').toEqual([domains[index]])
    const [{ request_id: requestId }] = (await service.approvals({})).requests
    if (granted === undefined) await runtime.interrupt(id)
    else await service.decide({ callId: requestId, requestId, granted, by: 'command' })
  }

  await texts('.access .state').toEqual([
    'approved by command',
    'denied by command',
    'not answered before its turn ended',
  ])
  await texts('.access .quoted').toEqual([reason, reason, reason])
})

test('counts all 80 turns of an agent, and their cost', async () => {
  const { runtime, page, start, texts } = await open(undefined, {
    endpoints: { compatible: { prices: { input: 10_000, output: 30_000 } } },
  })
  const id = await start('busy')
  for (let turn = 1; turn < 80; turn += 1) await runtime.followup(id, `turn ${turn}`)

  await texts('.facts').toEqual([expect.stringMatching(/ 80 turns .*\$20\.00/)])
  await expect.poll(() => page.locator('.turn.completed').count()).toBe(80)
})
