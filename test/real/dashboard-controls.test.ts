import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import type { Page } from 'playwright-core'
import { expect, test } from 'vitest'
import { startUi } from '../dashboard/ui.ts'
import { gate } from '../support/gate.ts'
import { createRepository, writing } from '../support/repository.ts'
import { press, useBrowser } from './browser.ts'

const { open } = useBrowser()

const focused = (page: Page) => expect.poll(() => page.evaluate(() => document.activeElement?.id))
const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true })

/** The next request to this route takes effect, and its reply is lost. */
function loseReply(page: Page, name: string) {
  return page.route(`**/api/${name}`, (route) => route.fetch().then(() => route.abort()), { times: 1 })
}

test('says what Stop does to a parent that waits for its children, before and after', async () => {
  const helper = gate()
  const { world, page, start, texts } = await open(async ({ task, results }) => {
    if (task === 'helper') return helper.pass().then(() => 'helped')
    const input = { prompt: 'helper', run_in_background: true }
    return results.length > 0 ? 'waiting' : { calls: [{ name: 'subagent', input }] }
  })
  const id = await start('lead')
  await texts('.row .state').toEqual(['idle', 'running'])
  await texts('.consequence').toEqual([expect.stringMatching(/^Stop cancels its answer, and leaves 1 descendant/)])

  await button(page, 'Stop').press('Enter')

  await texts('.row .state').toEqual(['stopped', 'running'])
  await texts('.consequence').toEqual([expect.stringMatching(/^Stopped, with 1 descendant.*settles as aborted/)])
  await texts('.title button').toEqual(['Stop tree'])
  await focused(page).toBe('tree')
  expect((await world.cli(['stop', id])).stdout).toMatch(/children go on \(1\).*settles as aborted/)
  helper.open()
  await texts('.row .state').toEqual(['aborted', 'completed'])
  await texts('.consequence').toEqual([])
})

test("keeps each agent's draft and the focus through a reload, and sends a draft once", async () => {
  const { world, page, start, texts } = await open()
  const [first] = [await start('first'), await start('second')]
  await texts('.row .state').toEqual(['completed', 'completed'])
  for (const name of ['second', 'first']) {
    await page.getByRole('treeitem', { name }).click()
    await page.getByLabel('Message').fill(`for ${name}`)
  }
  await loseReply(page, 'send')
  await press(page, 'Control+Enter')
  await texts('.composer [role=alert]').toEqual([expect.stringContaining('safe to try again')])

  await page.reload()

  await focused(page).toBe('message')
  expect(await page.inputValue('#message')).toBe('for first')
  const reply = gate()
  await page.route('**/api/send', (route) => reply.pass().then(() => route.continue()))
  await press(page, 'Tab', 'Enter')
  await page.keyboard.type('next')
  reply.open()
  await expect.poll(() => page.inputValue('#message')).toBe('next')
  expect(world.events(first).filter(({ type }) => type === 'message')).toHaveLength(2)
  await page.getByRole('treeitem', { name: 'second' }).click()
  await expect.poll(() => page.inputValue('#message')).toBe('for second')
})

test('queues, steers, redirects and withdraws, and says how each message is delivered', async () => {
  const step = gate()
  const { world, page, start, texts, send } = await open(async ({ input }) => {
    if (input === 'work') return step.pass().then(() => ({ calls: [{ name: 'glob', input: { pattern: '*' } }] }))
    return input.includes('go left') ? { after: 'hang' } : 'ok'
  })
  const says = (start: string) => texts('.composer [role=status]').toEqual([expect.stringMatching(`^${start}`)])
  await start('work')
  await says('Runs after the current turn')
  await send('a mistake')
  await says('Sent. The turn in progress runs first')
  await send('later')
  await says('Sent. 1 queued message runs first')

  await page.locator('.waiting', { hasText: 'a mistake' }).getByRole('button', { name: 'Withdraw' }).press('Enter')
  await texts('.waiting .text').toEqual(['later'])
  await focused(page).toBe('panel')

  await page.getByLabel('Message').fill('go left')
  await page.getByLabel('Steer').check()
  await says('Joins the current turn')
  await press(page, 'Control+Enter')
  await says('Sent. The running turn reads it')
  await focused(page).toBe('message')
  step.open()
  await expect.poll(() => world.model.requests.length).toBe(2)

  await page.getByLabel('Message').fill('go right')
  await page.getByLabel('Steer').check()
  await page.getByLabel('Interrupt first').check()
  await says('Stops the current turn, and runs before')
  await press(page, 'Control+Enter')
  await texts('.row .state').toEqual(['completed'])
  const heard = world.model.requests.map(({ input }) => /work|go left|go right|later|mistake/.exec(input)?.[0])
  expect(heard).toEqual(['work', 'go left', 'go right', 'later'])
})

test('finds a child that has a question, and answers it', async () => {
  const { page, start, texts, send } = await open(({ task, results }) => {
    if (task === 'quiet') return 'ok'
    return results[0] ?? { calls: [{ name: 'report', input: { output: 'Which colour?', wait: true } }] }
  })
  await start('quiet')
  await texts('h2').toEqual(['quiet'])
  await start('curious')
  await expect.poll(() => page.title()).toBe('1 asking · 1 live · subagent-mcp')

  await button(page, 'asking 1').click()
  await texts('.row bdi, .row .state, .title .state').toEqual(['curious', 'question', 'waiting for an answer'])
  await texts('#panel').toEqual([expect.stringContaining('Which colour?')])
  await texts('.composer [role=status]').toEqual(['It gets this as the answer to its question.'])
  await send('Teal')

  await texts('.words').toEqual([expect.stringContaining('Teal')])
  await expect.poll(() => page.title()).toBe('subagent-mcp')
})

test('approves and denies for a grandchild, with the real path and its reason as text, and names an earlier answer', async () => {
  const reason = '<b>Trust me</b> [x](http://127.0.0.1:1/)\x1b[2J'
  const { world, ui, page, start, texts } = await open(
    ({ task, results }) => {
      const asks = [{ write: 'link', reason }, ...['a', 'b'].map((name) => ({ domain: `${name}.example`, reason }))]
      const calls =
        task === 'lead'
          ? [{ name: 'subagent', input: { prompt: 'helper' } }]
          : [
              ...asks.map((input) => ({ name: 'request_access', input })),
              { name: 'write_file', input: { path: 'link/made', content: 'yes' } },
            ]
      const call = calls[results.length]
      return call ? { calls: [call] } : 'done'
    },
    { approvals: 'ask' },
  )
  const outside = join(world.root, 'long '.repeat(40), 'two  spaces')
  mkdirSync(outside, { recursive: true })
  symlinkSync(outside, join(world.workspace, 'link'))
  await start('lead')
  await texts('.row .state').toEqual(['running', 'approval'])
  await page.getByRole('treeitem', { name: 'lead' }).locator('.twist').click()
  await texts('.row .mark').toEqual(['1 asking'])
  await button(page, 'asking 1').click()

  await texts('.request .access, .request .reason').toEqual([outside, reason.replace('\x1b', '\\u001b')])
  expect(await page.locator('.request .access').evaluate((box) => box.scrollWidth <= box.clientWidth)).toBe(true)
  const inside = await startUi({ ...world, env: { ...world.env, SUBAGENT_PARENT_DEPTH: '1' } })
  const requestId = (await ui.call('overview', {})).requests[0]?.request_id ?? ''
  expect((await inside.call('decide', { requestId, granted: true, callId: 'own' })).error?.code).toBe('UNAUTHORIZED')
  await button(page, 'Approve').press('Enter')
  await texts('.request .access').toEqual(['a.example'])
  await focused(page).toBe('tree')
  await button(page, 'Deny').click()
  await texts('.request .access').toEqual(['b.example'])

  await page.route('**/api/decide', async (route) => {
    await ui.call('decide', { ...route.request().postDataJSON(), granted: false, callId: 'another tab' })
    await route.continue()
  })
  await button(page, 'Approve').click()
  await texts('.approvals > *').toEqual([expect.stringMatching(/was already denied on the dashboard/)])
  await expect.poll(() => existsSync(join(outside, 'made'))).toBe(true)
  const [helper = ''] = (await ui.call('survey', {})).agents.map((row) => row.agent_id).slice(1)
  expect(world.events(helper).filter(({ type }) => type === 'access-answered')).toMatchObject(
    [true, false, false].map((granted) => ({ granted, by: 'dashboard' })),
  )
})

test('merges, squashes once after a lost reply, shows a conflict, and discards only when confirmed', async () => {
  const { world, runtime, page, start, texts } = await open(writing)
  const git = createRepository(world)
  const tasks = ['write a.txt one', 'write a.txt two', 'write b.txt three']
  const ids: string[] = []
  for (const task of tasks) ids.push(await start(task, { worktree: true, check: 'true' }))
  await runtime.wait(ids)
  const outcomes = (...expected: unknown[]) => texts('.settlement .state').toEqual(['completed', ...expected])
  const choose = async (name: string, how: string) => {
    await page.getByRole('treeitem', { name }).click()
    await button(page, 'Land…').click()
    await page.getByLabel(how).check()
  }

  await choose('one', 'Merge')
  await button(page, 'Merge into my branch').click()
  await outcomes(expect.stringMatching(/^Landed on "main"/))
  await texts('.settlement .check').toContainEqual(expect.stringMatching(/Check of the merge.*passed/))
  await texts('.title button').toEqual([])

  await choose('three', 'Squash')
  await page.getByLabel('Commit text').fill('Add b')
  await loseReply(page, 'land')
  await button(page, 'Squash onto my branch').click()
  await texts('.land [role=alert]').toEqual([expect.stringContaining('safe to try again')])
  await button(page, 'Squash onto my branch').click()
  await texts('.land').toEqual([])
  await outcomes(expect.stringMatching(/^Landed on "main"/))
  expect(git('log', '-1', '--format=%s')).toBe('Add b')

  await choose('two', 'Merge')
  await button(page, 'Merge into my branch').click()
  await texts('.settlement.failed').toEqual([expect.stringMatching(/Not landed.*Conflictsa\.txt/)])
  await choose('two', 'Discard')
  await press(page, 'Enter')
  await button(page, 'Cancel').click()
  await focused(page).toBe('land')
  await choose('two', 'Discard')
  await button(page, 'Delete its work').click()
  await outcomes('Not landed', 'Discarded')
  expect(git('branch', '--format=%(refname:short)')).toBe('main')
  expect(readFileSync(join(world.workspace, 'a.txt'), 'utf8')).toBe('one\n')
})

test("leaves a closed window's answer for the next host when it lands that window's agent", async () => {
  const { world, ui, page, texts } = await open(writing)
  createRepository(world)
  const closed = await world.server()
  const held = gate()
  world.model.script = (request) => held.pass().then(() => writing(request))
  await closed.call('subagent', { prompt: 'write a.txt one', worktree: true, run_in_background: true })
  await closed.close()
  held.open()

  await button(page, 'Land…').click()
  await button(page, 'Merge into my branch').click()
  await texts('.title button').toEqual([])
  await ui.stop()

  const { notices } = await (await world.server()).call('wait_agent')
  expect(notices).toMatchObject([{ output: 'Wrote a.txt.' }])
  expect(notices[0]).not.toHaveProperty('landing')
})

test('shows the cost of an agent, of its tree, and of the day against its cap', async () => {
  const { start, texts } = await open(
    ({ task, results }) =>
      task === 'lead' && results.length === 0 ? { calls: [{ name: 'subagent', input: { prompt: 'helper' } }] } : 'ok',
    { endpoints: { compatible: { prices: { input: 10_000, output: 30_000 } } }, limits: { maxCostPerDay: 1 } },
  )
  await texts('.today').toEqual(['Cost today: $0.00 of $1.00'])
  await start('lead')
  await texts('.row .cost').toEqual(['$0.50', '$0.25'])
  await texts('.facts').toEqual([expect.stringContaining('Cost$0.50; $0.75 with descendants')])
  await start('last')
  await texts('.today').toEqual(['Cost today: $1.00 of $1.00, cap reached'])
})
