import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import type { FrameLocator, Page } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { readPage, WITH_APPS } from '../support/app-host.ts'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld, type World } from '../support/world.ts'
import { useBrowser } from './browser.ts'

const INSPECTOR = fileURLToPath(new URL('../../node_modules/.bin/mcp-inspector', import.meta.url))
const { newPage } = useBrowser()

const textsIn = (app: FrameLocator) => (selector: string) => expect.poll(() => app.locator(selector).allTextContents())
const press = (within: FrameLocator | Page, name: string) => within.getByRole('button', { name, exact: true }).click()

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address() as { port: number }
  server.close()
  return String(port)
}

/** The Inspector's page, connected to our server. */
async function inspect({ env, workspace }: World) {
  const variables = Object.entries(env).flatMap(([name, value]) => ['-e', `${name}=${value}`])
  const own = {
    MCP_AUTO_OPEN_ENABLED: 'false',
    CLIENT_PORT: await freePort(),
    MCP_SANDBOX_PORT: '0',
    MCP_APP_ORIGIN_PORT: '0',
  }
  const command = [INSPECTOR, '--web', process.execPath, SERVER, ...variables]
  const inspector = spawn(process.execPath, command, { cwd: workspace, env: { ...env, ...own }, detached: true })
  onTestFinished(() => void process.kill(-(inspector.pid as number), 'SIGKILL'))
  let output = ''
  for (const stream of [inspector.stdout, inspector.stderr]) stream.on('data', (text) => (output += text))
  const address = /http:\/\/(localhost|127\.0\.0\.1):\d+\/?\?\S+/
  await expect.poll(() => output).toMatch(address)
  const page = await newPage()
  await page.setViewportSize({ width: 1500, height: 950 })
  await page.goto(address.exec(output)?.[0] as string)
  await page.getByRole('switch').first().click({ force: true })
  await page.getByText('Apps', { exact: true }).first().click()
  // Its list of messages would be drawn again for each poll.
  await page.getByText('Console', { exact: true }).click()
  return page
}

test('in the Inspector, a person follows a foreground call, answers, approves, lands, stops, and sees what is broken', async () => {
  const calls = [
    { name: 'report', input: { output: 'Which colour? <img src=x>', wait: true } },
    { name: 'request_access', input: { domain: 'colours.example', reason: 'To look up its code' } },
    { name: 'write_file', input: { path: 'a.txt', content: 'teal\n' } },
  ]
  const first = gate()
  const world = await createWorld({
    settings: { approvals: 'ask' },
    async script({ input, results }) {
      if (input === 'Go on') return { text: 'Half a thought', after: 'hang' }
      await first.pass()
      return results.length < calls.length ? { calls: [calls[results.length]] } : 'Painted it.'
    },
  })
  createRepository(world)
  const page = await inspect(world)
  await page.getByText('Delegate to a subagent').first().click()
  await page.getByLabel(/^prompt/).fill('Paint the shed')
  await page.getByLabel(/^worktree/).check()
  await page.getByRole('button', { name: /open app/i }).click()
  const app = page.frameLocator('iframe').frameLocator('iframe')
  const texts = textsIn(app)
  async function send(message: string) {
    await app.getByLabel('Message').fill(message)
    await press(app, 'Send')
  }

  await texts('.row bdi, .row .state').toEqual(['Paint the shed', 'running'])
  first.open()
  await texts('.title .state').toEqual(['waiting for an answer'])
  await texts('#panel').toEqual([expect.stringContaining('Which colour? <img src=x>')])
  await send('Teal')
  await texts('.request .access').toEqual(['colours.example'])
  await press(app, 'Approve')
  await texts('.row .state').toEqual(['completed'])

  await press(app, 'Diff')
  await texts('.file').toEqual([expect.stringMatching(/a\.txt.*first.*teal/s)])
  await press(app, 'Land…')
  await press(app, 'Merge into my branch')
  await texts('.settlement .state').toContainEqual(expect.stringMatching(/^Landed on "main"/))
  expect(readFileSync(join(world.workspace, 'a.txt'), 'utf8')).toBe('teal\n')

  await send('Go on')
  await texts('#panel').toEqual([expect.stringContaining('Half a thought')])
  await press(app, 'Stop')
  await texts('.row .state').toEqual(['aborted'])

  world.write(world.settingsFile, '{"model": ')
  await texts('.findings .failed h3').toEqual(['settings failure'])
  world.setSettings({})
  await press(app, 'Check again')
  await texts('.findings [role=status]').toEqual([expect.stringMatching(/^0 failures/)])
  await press(app, 'Close')
  await press(app, 'Expand')
  await app.getByRole('button', { name: 'Shrink' }).waitFor()
  await app.getByRole('treeitem').waitFor()
})

/** A conversation with many frames, which the Inspector cannot show. Its sandbox allows only scripts. */
async function converse(world: World, frames: number) {
  const connect = () => world.server({ client: new Client({ name: 'test-host', version: '1' }, WITH_APPS) })
  let host = await connect()
  const { html } = await readPage(host.client)
  const page = await newPage()
  const heard: { frame: number; method: string; params: Record<string, unknown> }[] = []
  await page.exposeFunction('hear', (frame: number, method: string, params: { name: string }) => {
    heard.push({ frame, method, params })
    if (method === 'tools/call') return host.client.callTool(params)
    return { hostContext: { theme: 'dark', availableDisplayModes: ['inline', 'fullscreen'] } }
  })
  await page.setViewportSize({ width: 420, height: 1100 })
  await page.setContent(`<body style="margin: 0"><script>
    addEventListener('message', async ({ source, data: { id, method, params } }) => {
      const index = Array.from(frames).indexOf(source)
      if (params?.height) document.querySelectorAll('iframe')[index].height = params.height
      const reply = await hear(index, method, params).then((result) => ({ result }), () => ({ error: { code: 1, message: '' } }))
      if (method && id !== undefined) source.postMessage({ jsonrpc: '2.0', id, ...reply }, '*')
    })</script>`)
  const policy = `<meta http-equiv="content-security-policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">`
  const add = () =>
    page.evaluate(
      (srcdoc) => {
        const frame = Object.assign(document.createElement('iframe'), {
          srcdoc,
          sandbox: 'allow-scripts',
          height: '40',
        })
        document.body.appendChild(frame).style.cssText = 'display: block; width: 100%; border: 0'
      },
      html.replace('<head>', `<head>${policy}`),
    )
  for (let count = 0; count < frames; count++) await add()
  const frame = (index: number) => page.frameLocator(`iframe >> nth=${index}`)
  const unfolded = () =>
    expect.poll(async () => {
      const boards = await Promise.all(
        page
          .frames()
          .slice(1)
          .map((each) => each.locator('.board').count()),
      )
      return boards.flatMap((count, index) => (count > 0 ? [index] : []))
    })
  return { page, heard, add, frame, unfolded, host: () => host, restart: async () => void (host = await connect()) }
}

test('of many frames only the latest shows the agents and asks for more, through a restart and until its teardown', async () => {
  const world = await createWorld({ script: () => 'See [the notes](http://127.0.0.1:1/notes).' })
  const { page, heard, add, frame, unfolded, host, restart } = await converse(world, 3)
  function callers(route?: string) {
    const calls = heard.filter(({ method }) => method === 'tools/call')
    const wanted = calls.filter(({ params }) => !route || (params.arguments as { route: string }).route === route)
    return new Set(wanted.map((each) => each.frame))
  }
  await host().call('subagent', { prompt: 'first' })
  // A frame that is slow to speak would otherwise be the latest.
  await expect.poll(() => callers('ping').size).toBe(3)
  await unfolded().toHaveLength(1)
  await add()
  await unfolded().toEqual([3])
  const texts = textsIn(frame(3))
  await texts('.row bdi').toEqual(['first'])
  expect(await page.evaluate(() => document.activeElement?.tagName)).toBe('BODY')
  // For a host that measures the document.
  await page
    .locator('iframe')
    .last()
    .evaluate((each) => each.setAttribute('height', '550'))
  await expect.poll(async () => (await frame(3).locator('body').boundingBox())?.height).toBe(550)
  expect((await frame(3).locator('html').boundingBox())?.height).toBe(600)

  heard.length = 0
  await host().close()
  await texts('.banner').toEqual([expect.stringContaining('restart the app')])
  await restart()
  await host().call('subagent', { prompt: 'second' })
  await texts('h2, .banner').toEqual(['second'])
  await frame(3).getByRole('link').first().click()
  await expect
    .poll(() => heard.find(({ method }) => method === 'ui/open-link')?.params.url)
    .toBe('http://127.0.0.1:1/notes')
  expect(callers()).toEqual(new Set([3]))

  await press(frame(0), 'Show')
  await unfolded().toEqual([0])
  await page.evaluate(() => frames[0].postMessage({ jsonrpc: '2.0', id: 1, method: 'ui/resource-teardown' }, '*'))
  await unfolded().toEqual([])
})
