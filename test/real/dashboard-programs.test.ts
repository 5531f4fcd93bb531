import { expect, test } from 'vitest'
import { cue, stage } from '../contract/back-end.ts'
import { useBrowser } from './browser.ts'
import { claudeCode } from './claude-code.ts'
import { codex } from './codex.ts'
import { opencode } from './opencode.ts'

const { visit } = useBrowser()

test.for([codex, claudeCode, opencode])('shows, stops and continues a child on $provider', async (backEnd) => {
  const { world, start, requestsFor } = await stage(backEnd, {
    work: [
      { text: 'I will **look**.', calls: [backEnd.shell!('echo $((6 * 7))')] },
      { text: 'Still thinking', after: 'hang' },
    ],
    more: ['| a | b |\n|---|---|\n| 1 | 2 |'],
  })
  const { page, texts, send } = await visit(world)
  await start('work', { run_in_background: true })

  await texts('.words').toEqual(['I will look.', 'Still thinking'])
  await page.locator('.call summary').click()
  await texts('.call .inside').toEqual([expect.stringMatching(/6 \* 7.*42/s)])

  await page.getByRole('button', { name: 'Stop', exact: true }).click()
  await texts('.settlement .state').toEqual(['aborted'])
  await requestsFor('work').at(-1)?.closed

  await send(cue('more'))
  await texts('.settlement .state').toEqual(['aborted', 'completed'])
  await texts('.words td').toEqual(['1', '2'])
  await texts('.message .text').toEqual([cue('work'), cue('more')])
  expect(JSON.stringify(requestsFor('more')[0].messages)).toContain(cue('work'))
})
