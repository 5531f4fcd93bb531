import { execFileSync } from 'node:child_process'
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { startUi } from '../dashboard/ui.ts'
import { reporting } from '../server/stage.ts'
import { press, useBrowser } from './browser.ts'

const { open } = useBrowser()

test('says how to begin, keeps its token to itself, and says when it is cut off', async () => {
  const { world, ui, page, texts } = await open()
  await texts('main').toEqual([expect.stringContaining(`as soon as it starts in ${world.workspace}`)])
  expect(page.url()).toBe(`${ui.origin}/`)
  expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] })
  await page.reload()
  await texts('h2').toEqual(['No agents in this workspace yet'])

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
  const light = await background()
  await page.emulateMedia({ colorScheme: 'dark' })
  expect(await background()).not.toBe(light)

  await ui.stop()
  await texts('[role=alert]').toEqual([expect.stringContaining('does not answer')])
  const next = await startUi(world, ['--port', ui.port])
  await texts('[role=alert]').toEqual([expect.stringContaining('token is missing or wrong')])
  await page.goto(next.url)
  await texts('[role=alert]').toEqual([])
  expect(page.url()).toBe(`${ui.origin}/`)
})

test('shows that a child waits for its model, and then what it cost', async () => {
  let isDown = true
  const { start, texts } = await open(() => (isDown ? { status: 503 } : 'ok'), {
    endpoints: { compatible: { prices: { input: 10_000, output: 30_000 } } },
  })
  await start('patient')
  await texts('.title .state').toEqual(['waiting for its model'])
  await texts('.row .state').toEqual(['waiting'])

  isDown = false

  await texts('.detail').toEqual([expect.stringContaining('10 in, 5 out, $0.25')])
})

test('shows a tree at work, and steers it by keyboard alone', async () => {
  const { page, start, texts } = await open(({ task, input, results }) => {
    if (input.endsWith('sum up')) return 'All done.'
    if (results.length > 0) return { after: 'hang' }
    if (task === 'helper') return reporting('an early finding')
    return { text: 'I will delegate.', calls: [{ name: 'subagent', input: { prompt: 'helper' } }] }
  })
  await start('lead')
  await texts('.row bdi').toEqual(['lead', 'helper'])
  await texts('.row .tokens').toEqual(['15', '15'])
  expect(await page.locator('.turn.running').count()).toBe(2)
  await texts('.words').toEqual(['I will delegate.'])
  await texts('.report').toEqual([expect.stringMatching(/^Report from helper.*an early finding$/)])
  expect(await page.locator('.call .inside').count()).toBe(0)
  await press(page, 'Enter', 'Tab', 'Enter')
  await texts('.call dd').toEqual(['helper'])

  await press(page, 'Escape', 'ArrowLeft')
  await texts('.row bdi').toEqual(['lead'])
  await press(page, 'ArrowRight', 'ArrowDown')
  await texts('.composer').toEqual(['Only its parent, lead, can send to this agent.'])
  await press(page, 'ArrowLeft', 'm')
  await page.keyboard.type('sum up')
  await press(page, 'Escape', 'Tab', 'Tab')
  await texts(':focus').toEqual(['Stop tree'])
  await press(page, 'Enter')
  await texts('.row .state').toEqual(['aborted', 'aborted'])

  await press(page, 'ArrowDown', 'ArrowUp', 'm')
  expect(await page.inputValue('#message')).toBe('sum up')
  await press(page, 'Control+Enter')
  await texts('.row .state').toEqual(['completed', 'aborted'])
  await texts('.words').toEqual(['I will delegate.', 'All done.'])
  expect(await page.inputValue('#message')).toBe('')
})

test('shows markup and escape codes as text, in a label, an answer, a tool call and a diff', async () => {
  const markup = '<img src=x onerror=alert(1)>'
  const [hostile, shown] = [`${markup}\x1b[31m\u202e`, `${markup}\\u001b[31m\\u202e`]
  const write = { name: 'write_file', input: { path: 'a.html', content: `${hostile}\n` } }
  const { world, page, start, texts } = await open(({ results }) => (results.length ? hostile : { calls: [write] }))
  const git = (...args: string[]) => execFileSync('git', args, { cwd: world.workspace, env: world.env })
  git('init', '-q')
  git('-c', 'user.name=t', '-c', 'user.email=t@example.com', 'commit', '-q', '--allow-empty', '-m', 'first')
  await start(markup, { worktree: true })
  await texts('.words').toEqual([shown])
  await texts('.row bdi, h2').toEqual([markup, markup])
  await page.locator('.call summary').click()
  await texts('.call dd').toEqual(['a.html', `${shown}\n`])
  expect(await page.locator('img').count()).toBe(0)
  await page.getByRole('button', { name: 'Diff' }).click()
  await texts('.file summary').toEqual(['a.htmladded+1−0'])
  await texts('.added').toEqual([`+${shown}`])
})

test('gives the cause of a failure, a damaged log and a refused message, and keeps the draft', async () => {
  const { world, runtime, page, start, texts } = await open(() => ({ status: 401, error: 'Bad key' }))
  const id = await start('doomed')
  await texts('.settlement.failed').toEqual([expect.stringContaining('Bad key')])
  await runtime.wait([id])

  await page.route('**/api/send', (route) => route.abort())
  await page.getByLabel('Message').fill('try again')
  await page.getByRole('button', { name: 'Send' }).click()
  await texts('.composer [role=alert]').toEqual([expect.stringContaining('does not answer')])
  expect(await page.inputValue('#message')).toBe('try again')

  appendFileSync(world.logOf(id), 'damage\n')
  await texts('.row .state').toEqual(['corrupt'])
  await texts('.detail .banner').toEqual([expect.stringContaining('Its log is damaged')])
  await texts('.message .text').toEqual(['doomed'])
})

test('draws only the rows in sight of 1,000 agents, and reaches any of them', async () => {
  const { world, runtime, page, start, texts } = await open()
  const id = await start('oldest')
  await runtime.wait([id])
  const path = world.logOf(id)
  const log = readFileSync(path, 'utf8')
  for (let count = 1; count < 1000; count += 1) {
    const copy = `sa_${'z'.repeat(10)}${1000 + count}`
    writeFileSync(path.replace(id, copy), log.replaceAll(id, copy).replaceAll('oldest', `copy ${count}.`))
  }
  await texts('.segments [aria-pressed=true]').toEqual(['all 1,000'])
  expect(await page.getByRole('treeitem').count()).toBeLessThan(60)
  await press(page, 'Escape', 'Home')
  await texts('h2').toEqual(['copy 999.'])
  await press(page, 'End')
  await texts('h2').toEqual(['oldest'])
  await texts('.row:nth-last-child(2) bdi').toEqual(['copy 1.'])

  const lastInSight = await page.getByRole('treeitem').last().boundingBox()
  await start('newest')
  await texts('.segments [aria-pressed=true]').toEqual(['all 1,001'])
  expect(await page.getByRole('treeitem').last().boundingBox()).toEqual(lastInSight)

  await press(page, '/')
  await page.keyboard.type('copy 500.')
  await press(page, 'Enter')
  await texts('.row bdi, h2').toEqual(['copy 500.', 'copy 500.'])
})
