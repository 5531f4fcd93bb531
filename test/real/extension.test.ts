import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdirSync, readFileSync, statSync, symlinkSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { builtExtension, desktopOf, scriptedAnswers } from '../extension/desktop.ts'
import { gate } from '../support/gate.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld, type World } from '../support/world.ts'
import { claudeProgram } from './claude-code.ts'
import { configure } from './codex.ts'
import { hiddenNode } from './hidden-node.ts'
import { installed } from './installed.ts'

const { archive, files } = builtExtension({ isPacked: true })
const NVM = '.nvm/versions/node/v22.1.0/bin'
const TARGET = `${process.arch === 'x64' ? 'x86_64' : 'aarch64'}-unknown-linux-musl`
const NATIVE_CODEX = `codex/node_modules/@openai/codex-linux-${process.arch}/vendor/${TARGET}/bin/codex`
/** These need the two programs that are not in the bundle: ripgrep, and the sandbox's. */
const SEARCH = [
  { name: 'grep', input: { pattern: 'pelican' } },
  { name: 'shell', input: { command: 'echo $((6 * 7)) | tee answer.txt' } },
]
const FOUND = /birds\.txt.*42/s

function link(target: string, path: string) {
  mkdirSync(dirname(path), { recursive: true })
  symlinkSync(target, path)
}

/** A machine whose own Node is hidden. With `hasNode` it has one of nvm's, which is not on the PATH. */
async function machine(world: World, hasNode: boolean) {
  const { engine, via } = hiddenNode(world)
  if (hasNode) link(engine, join(world.home, NVM, 'node'))
  const desktop = desktopOf(world, files)
  await desktop.install()
  const node = [...via, process.execPath]
  return { ...desktop, open: (launch: Parameters<typeof desktop.open>[0]) => desktop.open({ node, ...launch }) }
}

test('one small file has ripgrep for macOS and Windows on both processors, and keeps the released form', () => {
  const start = (path: string) => readFileSync(join(files, 'node_modules/@vscode', path)).toString('hex', 0, 8)
  const { user_config, compatibility } = JSON.parse(readFileSync(join(files, 'manifest.json'), 'utf8'))

  expect(statSync(archive).size).toBeLessThan(18_000_000)
  expect(compatibility.platforms).toEqual(expect.arrayContaining(['darwin', 'win32']))
  expect(['x64', 'arm64'].map((each) => start(`ripgrep-darwin-${each}/bin/rg`))).toEqual([
    'cffaedfe07000001',
    'cffaedfe0c000001',
  ])
  for (const each of ['x64', 'arm64']) expect(start(`ripgrep-win32-${each}/bin/rg.exe`)).toMatch(/^4d5a/)
  expect(Object.keys(user_config).slice(0, 3)).toEqual(['folder', 'model', 'key'])
  expect(Object.keys(user_config).filter((key) => user_config[key].default === undefined)).toEqual(['folder'])
})

test.for([
  ['with a Node off the PATH, and its child outlives the application', true],
  ['with no Node, and its child goes on at the next launch', false],
] as const)('the extension delegates, searches, checks and lands %s', async ([, hasNode]) => {
  const held = gate()
  const world = await createWorld({
    async script({ task, results }) {
      if (task.includes('Slowly')) await held.pass()
      return results.join() || { calls: SEARCH }
    },
  })
  const git = createRepository(world, { 'birds.txt': 'a pelican\n' })
  const desktop = await machine(world, hasNode)
  const launch = { answers: scriptedAnswers(world), env: { SUBAGENT_PROVIDER: '${user_config.provider}' } }
  const app = await desktop.open(launch)

  const work = await app.call('subagent', { prompt: 'Search', worktree: true, check: 'grep 42 answer.txt' })
  expect(work.result, work.text).toMatchObject({ output: expect.stringMatching(FOUND), check: { passed: true } })
  expect(work.structured.notes).toEqual(hasNode ? undefined : [expect.stringContaining('install Node from')])
  expect(world.model.requests[0].headers['x-api-key']).toBe(launch.answers.key)
  expect(await runtimeStatus(world.dataDir)).toMatchObject({ embedded: !hasNode })

  // What follows loads code, threads and programs that have not been used yet.
  desktop.remove()
  expect((await app.call('land_agent', { agent_id: work.agent_id })).structured).toMatchObject({ landed: true })
  expect(git('show', 'HEAD:answer.txt')).toBe('42')
  expect((await app.call('workflow', { script: 'return agent("Search")' })).result.structured).toMatch(FOUND)
  const view = app.tools.find(({ name }) => name === 'show_agents')?._meta?.ui as { resourceUri: string }
  const { contents } = await app.client.readResource({ uri: view.resourceUri })
  expect(contents).toMatchObject([{ text: expect.stringContaining('<script') }])
  expect((await app.call('list_agents', { scope: 'doctor' })).text).toMatch(/^ok runtime: /m)

  const { agent_id } = await app.call('subagent', { prompt: 'Slowly', run_in_background: true })
  await held.reached
  const ide = await world.server()
  expect((await ide.call('subagent', { prompt: 'Search' })).result.output).toMatch(FOUND)
  await app.quit()
  held.open()
  const hasSettled = () => world.events(agent_id).some(({ type }) => type === 'settled')
  if (hasNode) await expect.poll(hasSettled).toBe(true)
  else expect(hasSettled()).toBe(false)

  await desktop.install()
  const updated = await desktop.open(launch)
  await expect.poll(hasSettled).toBe(true)
  const { notices } = await updated.call('wait_agent', { agent_ids: [agent_id] })
  expect(notices).toMatchObject([{ stop_reason: 'completed', output: expect.stringMatching(FOUND) }])
  expect((await updated.call('subagent', { prompt: 'Search' })).result.output).toMatch(FOUND)
  expect(desktop.wasStartedAsNode()).toBe(false)
})

test('where no copy of the build can be kept, the programs that were unpacked as 0600 run all the same', async () => {
  const world = await createWorld({ script: ({ results }) => results.join() || { calls: SEARCH } })
  world.write('birds.txt', 'a pelican')
  world.write(join(world.dataDir, 'builds'), '')
  const app = await (await machine(world, false)).open({ answers: scriptedAnswers(world) })

  expect((await app.call('subagent', { prompt: 'Search' })).result.output).toMatch(FOUND)
})

/** Serves the SDK as npm's registry does, from the one that the tests installed. */
async function sdkRegistry(world: World) {
  const registry = { url: '', asked: [] as string[], added: '' }
  const server = createServer(({ url = '' }, response) => {
    registry.asked.push(url)
    const code = readFileSync(installed('claude-code/node_modules/@anthropic-ai/claude-agent-sdk/sdk.mjs'), 'utf8')
    world.write(join(world.root, 'package/sdk.mjs'), code + registry.added)
    response.end(execFileSync('tar', ['-czf', '-', 'package'], { cwd: world.root }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  registry.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`
  return registry
}

test("a blank model runs on the user's Claude Code with no Node or npm, and only on the SDK that was published", async () => {
  const world = await createWorld({
    script: ({ results }) => results[0] ?? { calls: [{ name: 'Bash', input: { command: 'echo $((6 * 7))' } }] },
  })
  const [desktop, registry] = [await machine(world, false), await sdkRegistry(world)]
  const env = { ANTHROPIC_BASE_URL: world.model.url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' }
  const app = await desktop.open({ answers: { sdk_registry: registry.url }, env })
  const start = () => app.call('subagent', { prompt: 'Multiply' })

  expect((await start()).text).toMatch(/Set "Model" \(Claude Desktop: Settings > Extensions > Subagents\)/)
  link(claudeProgram(), join(world.home, '.local/bin/claude'))
  registry.added = '// changed'
  expect((await start()).text).toContain('is not the package that Anthropic published')
  registry.added = ''
  expect((await start()).text).toMatch(/Log in.*"Model" \(Claude Desktop/s)
  const login = { accessToken: 'dummy-login', expiresAt: 4e12, scopes: ['user:inference'] }
  world.write(join(world.home, '.claude/.credentials.json'), JSON.stringify({ claudeAiOauth: login }))

  const { result, text } = await start()

  expect(result, text).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining('42') })
  expect(world.model.requests.at(-1)?.headers.authorization).toBe('Bearer dummy-login')
  expect(registry.asked).toEqual(Array(2).fill(expect.stringMatching(/^\/@anthropic-ai\/claude-agent-sdk\/-\/.*tgz$/)))
  expect(desktop.wasStartedAsNode()).toBe(false)
})

test.for([
  ["that npm installed beside nvm's Node", true],
  ['of its own, with no Node that works', false],
] as const)('a blank model runs on a Codex %s', async ([, hasNode]) => {
  const world = await createWorld({ script: () => 'From Codex' })
  configure(world, { auth: 'experimental_bearer_token = "dummy-login"' })
  const desktop = await machine(world, hasNode)
  if (hasNode) link(installed('codex/node_modules/.bin/codex'), join(world.home, NVM, 'codex'))
  else {
    link(installed(NATIVE_CODEX), join(world.home, '.local/bin/codex'))
    // One that is too old exits in the same way.
    chmodSync(world.write(join(world.home, NVM, 'node'), '#!/bin/sh\nexit 1\n'), 0o755)
  }
  const app = await desktop.open({ env: { TMPDIR: dirname(world.write(join(world.root, 'tmp/.keep'), '')) } })

  const { result, text } = await app.call('subagent', { prompt: 'Say so' })

  expect(result, text).toMatchObject({ stop_reason: 'completed', output: 'From Codex' })
  expect(await runtimeStatus(world.dataDir)).toMatchObject({ embedded: !hasNode })
  expect(desktop.wasStartedAsNode()).toBe(false)
})
