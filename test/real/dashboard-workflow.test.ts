import { expect, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld } from '../support/world.ts'
import { echo } from '../workflow/support.ts'
import { useBrowser } from './browser.ts'

const { open, visit } = useBrowser()

const SCRIPT = `phase('<b>Map</b>')
await parallel(Array.from({ length: 40 }, (_, i) => () => agent(i === 7 ? 'fail this' : 'item ' + i)))
log('<img src=x> **mapped**')
phase('Reduce')
return { sum: await agent('reduce') }`

test('shows a workflow as it runs, is stopped and is resumed, in the page and by command', async () => {
  const reducer = gate()
  const world = await createWorld({
    script: (request) => (request.input === 'reduce' ? reducer.pass().then(() => '<i>all</i>') : echo(request)),
  })
  const started = await world.cli(['workflow', world.write('job.js', SCRIPT), '-b', '-d', 'job'])
  const id = started.stdout.trim()
  const { page, texts } = await visit(world)
  const click = (name: string) => page.getByRole('button', { name, exact: true }).click()
  const phases = () => texts('.phases tbody :is(th, td:not(.bar))')

  await phases().toEqual(['<b>Map</b>', '39', '1', '–', '–', 'Reduce', '–', '–', '1', '–'])
  await texts('[aria-label="Logged last"] .text').toEqual(['<img src=x> **mapped**'])
  await texts('[aria-label="At work"] button').toEqual(['reduce'])
  await texts('[role=treeitem] .name').toEqual(['job40/411 failed'])
  expect(await page.locator('.composer').count()).toBe(0)
  const { stdout: listed } = await world.cli(['ls'])
  expect(listed).toContain('job [phase Reduce; steps: 39 done, 1 failed, 1 running]')
  expect(listed).toContain('39 step(s) of workflows are left out')

  await click('Script')
  await texts('.script li').toEqual(SCRIPT.split('\n'))
  await click('Log')
  await texts('.phase .text, .failure button, .logged .text').toEqual([
    '<b>Map</b>',
    'fail this',
    '<img src=x> **mapped**',
    'Reduce',
  ])
  await click('Progress')
  await click('fail this')
  await texts('.title h2, [aria-selected=true] bdi').toEqual(['fail this', 'fail this'])
  await texts('.composer').toEqual(['It takes messages once its workflow, job, has ended.'])

  await page.locator('.composer button').click()
  await click('Stop')
  await texts('[aria-label="Why it ended"] code').toEqual([`subagent-mcp workflow --resume-from ${id}`])
  await phases().toEqual(['<b>Map</b>', '39', '1', '–', 'Reduce', '–', '–', '1'])

  reducer.open()
  const { stderr } = await world.cli(['workflow', '--resume-from', id])
  expect(stderr).toMatch(
    /enters phase <b>Map<\/b>\n.*step failed sa_\w+ "fail this": error[^]*step done sa_\w+ "reduce"/,
  )
  await phases().toEqual(['<b>Map</b>', '–', '39', '1', 'Reduce', '1', '–', '–'])
  await texts('[aria-label=Value] .text').toEqual([JSON.stringify({ sum: '<i>all</i>' }, null, 2)])

  await click('fail this')
  await page.getByLabel('Message').fill('try again')
  await click('Send')
  await texts('.words').toEqual([expect.stringContaining('re: try again')])
})

test("a step's request is answered on its workflow's page, and its branch is landed once that has ended", async () => {
  const calls = [
    { name: 'request_access', input: { domain: 'docs.example', reason: 'To read it' } },
    { name: 'write_file', input: { path: 'a.txt', content: 'teal' } },
  ]
  const { world, runtime, page, texts } = await open(
    ({ results: { length } }) => (length < calls.length ? { calls: calls.slice(length, length + 1) } : 'done'),
    { approvals: 'ask' },
  )
  const git = createRepository(world)
  const click = (name: string) => page.getByRole('button', { name, exact: true }).click()
  const { result } = await runtime.workflow({ script: "await agent('paint', { worktree: true })" })

  await texts('.request > p:first-child, .request .access').toEqual(['From paint', 'docs.example'])
  await click('Approve')
  await result
  await page.getByRole('treeitem', { name: 'paint' }).click()
  await click('Land…')
  await click('Merge into my branch')
  await expect.poll(() => git('show', 'HEAD:a.txt')).toBe('teal')
})
