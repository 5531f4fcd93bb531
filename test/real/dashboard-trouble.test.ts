import { expect, onTestFinished, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { pending } from '../server/stage.ts'
import { gate } from '../support/gate.ts'
import { createWorld, type World } from '../support/world.ts'
import { useBrowser } from './browser.ts'

const { open, visit } = useBrowser()

function without({ workspace, env }: World, ...names: string[]) {
  return { workspace, env: Object.fromEntries(Object.entries(env).filter(([name]) => !names.includes(name))) }
}

test("says in one message what to set when the model is only in the host's entry, and that is enough", async () => {
  const world = await createWorld({ script: ({ input }) => `re: ${input}` })
  const { agent_id } = await (await world.server()).call('subagent', { prompt: 'first' })
  const bare = await visit(without(world, 'SUBAGENT_MODEL', 'SUBAGENT_BASE_URL', 'SUBAGENT_API_KEY'))
  const advice =
    /"subagent-mcp ui".*set: SUBAGENT_MODEL=compatible\/scripted, SUBAGENT_BASE_URL\. Add SUBAGENT_API_KEY if/

  await bare.send('more')

  await bare.texts('.composer [role=alert]').toEqual([expect.stringMatching(advice)])
  expect(await bare.page.inputValue('#message')).toBe('more')
  const unset = { SUBAGENT_MODEL: '', SUBAGENT_BASE_URL: '', SUBAGENT_API_KEY: '' }
  expect((await world.cli(['send', agent_id, 'more'], { env: unset })).stderr).toMatch(advice)
  expect(world.model.requests).toHaveLength(1)

  world.setSettings({ endpoints: { compatible: {} } })
  await bare.texts('[role=alert]').toEqual([])

  world.setSettings({})
  const advised = await visit(world)
  await advised.send('more')
  await advised.texts('.words').toEqual([expect.stringContaining('re: first'), expect.stringContaining('re: more')])
})

test.for([
  ['another key', 'dummy-key-of-the-page'],
  ['no key', ''],
])('with %s, its message alone is affected, and the waiting host gets its answer', async ([, key]) => {
  const first = gate()
  const world = await createWorld({
    async script({ input, results }) {
      if (input !== 'lead') return `re: ${input}`
      if (results.length > 0) return 'led'
      await first.pass()
      return { calls: [{ name: 'subagent', input: { prompt: 'helper' } }] }
    },
  })
  const host = await world.server()
  await host.call('subagent', { prompt: 'lead', run_in_background: true })
  const waiting = await pending(host, 'wait_agent')
  const { send, texts } = await visit({ ...world, env: { ...world.env, SUBAGENT_API_KEY: key ?? '' } })
  await send('from the page')
  await texts('.composer [role=status]').toEqual([expect.stringMatching(/^Sent/)])

  first.open()

  expect((await waiting.reply).text).toContain('led')
  const keys = world.model.requests.map(({ input, headers }) => [input, headers.authorization])
  const hosts = `Bearer ${world.env.SUBAGENT_API_KEY}`
  expect(keys).toEqual([
    ['lead', hosts],
    ['helper', hosts],
    ['lead', hosts],
    ['from the page', key ? `Bearer ${key}` : undefined],
  ])
})

test('says which of ui and the runtime is suspended, until it goes on', async () => {
  const world = await createWorld({ script: () => ({ after: 'hang' }) })
  await (await world.server()).call('subagent', { prompt: 'busy', run_in_background: true })
  const { ui, page, texts } = await visit(world)
  await texts('.row .state').toEqual(['running'])
  const status = await runtimeStatus(world.dataDir)

  for (const [pid, name] of [
    [status.running && status.pid, 'The runtime'],
    [ui.process.pid, '"subagent-mcp ui"'],
  ] as const) {
    if (!pid) throw new Error(`${name} is not running`)
    const resume = () => void process.kill(pid, 'SIGCONT')
    onTestFinished(resume)
    process.kill(pid, 'SIGSTOP')
    await texts('[role=alert]').toEqual([expect.stringContaining(`${name} has not answered since`)])
    await expect.poll(() => page.title()).toBe('Out of date · subagent-mcp')
    resume()
    await texts('[role=alert]').toEqual([])
  }
})

test('starts, watches and stops through a typo in the settings, names it, and refuses only new work', async () => {
  const next = gate()
  const world = await createWorld({
    settings: { sandbox: 'read-only' },
    async script({ input, results }) {
      if (input !== 'work') return `re: ${input}`
      if (results.length > 0) return { text: results[0], after: 'hang' }
      await next.pass()
      return { calls: [{ name: 'subagent', input: { prompt: 'wider', sandbox: 'workspace-write' } }] }
    },
  })
  await (await world.server()).call('subagent', { prompt: 'work', run_in_background: true })
  world.write(world.settingsFile, '{"sandbx": "read-only"}')
  const { page, texts, send } = await visit(world)
  await texts('body > [role=alert]').toEqual([expect.stringMatching(/config\.json, line 1: unknown key sandbx/)])

  await send('more')
  await texts('.composer [role=alert]').toEqual([expect.stringContaining('unknown key sandbx')])
  next.open()
  await expect.poll(() => world.model.requests.at(-1)?.results).toEqual([expect.stringContaining('UNAUTHORIZED')])
  await texts('.call .note').toEqual(['error'])
  await page.getByRole('button', { name: 'Stop' }).click()
  await texts('.row .state').toEqual(['aborted'])

  world.setSettings({ sandbox: 'read-only' })
  await texts('[role=alert]').toEqual([])
  await page.getByRole('button', { name: 'Send' }).click()
  await texts('.row .state').toEqual(['completed'])
})

test('finds and marks a failure under a folded parent, before a good follow-up, and against a schema', async () => {
  const { runtime, page, start, texts } = await open(({ input, results }) => {
    if (input.startsWith('bad')) return { status: 401, error: 'Bad key' }
    const isDelegating = input === 'parent' && results.length === 0
    return isDelegating ? { calls: [{ name: 'subagent', input: { prompt: 'bad child' } }] } : 'fine'
  })
  const mended = await start('bad at first')
  await runtime.wait([mended])
  await runtime.followup(mended, 'again')
  const outputSchema = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] }
  await runtime.wait([mended, await start('parent'), await start('shapeless', { outputSchema }), await start('good')])
  await texts('.row .state').toEqual(['completed', 'error', 'completed', 'error', 'completed'])

  await page.getByRole('treeitem', { name: 'parent' }).locator('.twist').click()
  await texts('.row .name').toEqual(['good', 'shapeless', 'parent+11 failed', 'bad at firstfailed earlier'])

  const found = ['shapeless', 'bad child', 'bad at first']
  await page.getByRole('button', { name: 'failed 3' }).click()
  await texts('.row:not(.passing) bdi').toEqual(found)
  await page.getByRole('button', { name: 'all 5' }).click()
  await page.getByLabel('Filter').fill('failed')
  await texts('.row:not(.passing) bdi').toEqual(found)
})

test('gives the cause of a schema failure that a queued message followed', async () => {
  const first = gate()
  const { runtime, start, texts } = await open(() => first.pass().then(() => 'fine'))
  await runtime.followup(await start('shapeless', { outputSchema: { type: 'object' } }), 'queued')
  first.open()

  await texts('.row .mark, .settlement .state').toEqual(['failed earlier', 'completed'])
  await texts('.settlement .failed').toEqual([expect.stringMatching(/^Earlier turn.*output_schema.*error$/)])
})

test('keeps the title of a hidden tab current, and lets the runtime stay stopped', async () => {
  const world = await createWorld({ script: () => ({ after: 'hang' }) })
  const { page, texts } = await visit(world)
  await texts('h2').toEqual(['No agents in this workspace yet'])
  await page.evaluate(() => Object.defineProperty(document, 'hidden', { value: true }))
  const titleAfterPoll = async () => {
    await page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')))
    return page.title()
  }

  await world.cli(['run', '--background', 'busy'])
  await expect.poll(titleAfterPoll).toBe('1 live · subagent-mcp')
  await world.cli(['runtime', 'stop'])
  await expect.poll(titleAfterPoll).toBe('subagent-mcp')
  expect(await runtimeStatus(world.dataDir)).toEqual({ running: false })
})
