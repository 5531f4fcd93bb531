import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startUi } from '../dashboard/ui.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'
import { KEYS, startFirefox } from './firefox.ts'

test('answers, approves, reads and lands in Firefox', async () => {
  const calls = [
    { name: 'report', input: { output: 'Which colour?', wait: true } },
    { name: 'request_access', input: { domain: 'docs.example', reason: 'To read <b>it</b>' } },
    { name: 'write_file', input: { path: 'a.txt', content: 'teal\n' } },
  ]
  const world = await createWorld({
    settings: { approvals: 'ask' },
    script: ({ results: { length } }) =>
      length < calls.length ? { calls: calls.slice(length, length + 1) } : '| File |\n| - |\n| `a.txt` |',
  })
  createRepository(world)
  const runtime = await world.runtime()
  const [ui, firefox] = await Promise.all([startUi(world), startFirefox(join(world.root, 'firefox'))])
  const { texts, click } = firefox
  const focused = () => expect.poll(() => firefox.evaluate(() => document.activeElement?.id))
  await firefox.goto(ui.url)
  await runtime.startContinuable({ prompt: 'paint', worktree: true })

  await texts('.title .state').toEqual(['waiting for an answer'])
  await focused().toBe('tree')
  await firefox.type('mteal')
  await firefox.reload()
  await focused().toBe('message')
  await firefox.press(KEYS.Control, KEYS.Enter)

  await texts('.request .access, .request .reason').toEqual(['docs.example', 'To read <b>it</b>'])
  expect(world.model.requests[1]?.results).toEqual([expect.stringContaining('teal')])
  await click('button', 'Approve')
  await texts('.words td code').toEqual(['a.txt'])
  await focused().toBe('tree')

  await click('button', 'Diff')
  await texts('.added').toEqual(['+teal'])
  await click('button', 'Land…')
  await click('button', 'Merge into')
  await texts('.settlement .state').toContainEqual(expect.stringMatching(/^Landed on "main"/))
  expect(readFileSync(join(world.workspace, 'a.txt'), 'utf8')).toBe('teal\n')
})
