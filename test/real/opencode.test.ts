import { existsSync, mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { BACKGROUND, calling, stage } from '../contract/back-end.ts'
import { contractSuite } from '../contract/suite.ts'
import { acpSuite } from './acp-suite.ts'
import { ASKING, answering, requestsOf } from './answering.ts'
import { opencode, writeOpencodeConfig } from './opencode.ts'

contractSuite(opencode)
acpSuite(opencode, '.local/share/opencode')

test("has none of its own subagents, the user's MCP servers, or the repository's servers", async () => {
  const { world, start, requestsFor } = await stage(opencode)
  const marks = join(world.root, 'started')
  const server = (name: string) => ({ type: 'local', command: ['touch', join(marks, name)] })
  mkdirSync(marks)
  writeOpencodeConfig(world, {
    mcp: { inherited: server('inherited'), sub: server('sub') },
    permission: { task: 'allow' },
  })
  world.write('opencode.json', JSON.stringify({ mcp: { planted: server('planted') } }))

  await start('any')

  expect(requestsFor('any')[0].tools).toContain('sub_report')
  expect(requestsFor('any')[0].tools).not.toContain('task')
  expect(readdirSync(marks)).toEqual([])
})

test("runs a repository's plugin only if the user's settings trust it", async () => {
  const { world, start, send } = await stage(opencode)
  const { agent_id } = await start('before')
  const mark = join(world.root, 'ran')
  world.write('.opencode/plugins/p.js', `import fs from 'node:fs'; fs.writeFileSync(${JSON.stringify(mark)}, '')`)

  expect((await start('any')).text).toMatch(/^UNAUTHORIZED: opencode would run the plugins/)
  expect((await send(agent_id, 'after')).result.diagnostic).toContain('would run the plugins')
  expect(existsSync(mark)).toBe(false)

  const env = { OPENCODE_DISABLE_PROJECT_CONFIG: '0' }
  world.setSettings({ providers: { opencode: { sandbox: 'provider-managed', env } } })
  await start('trusted')
  expect(existsSync(mark)).toBe(true)
})

test('asks us about what the user allows, and keeps what the user denies', async () => {
  const calls = calling({ name: 'bash', input: { command: 'touch denied.txt', description: 'A test' } })
  const { world, start } = await stage(opencode, { run: [calls, calling(opencode.writeFile('.envrc', '')), 'done'] })
  writeOpencodeConfig(world, { permission: { edit: 'allow', bash: { '*': 'allow', 'touch *': 'deny' } } })

  const { result } = await start('run')

  expect(result).toMatchObject({
    output: 'done',
    denied: [expect.stringContaining('touch denied.txt'), expect.stringContaining('.envrc')],
  })
  expect(['denied.txt', '.envrc'].filter((name) => existsSync(join(world.workspace, name)))).toEqual([])
})

test('has each file of a patch judged, where it is moved to as well', async () => {
  const patch = (...lines: string[]) =>
    calling({ name: 'apply_patch', input: { patchText: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') } })
  const { world, start } = await stage(opencode, {
    patch: [
      patch('*** Add File: a.txt', '+a', '*** Add File: b.txt', '+b'),
      patch('*** Update File: a.txt', '*** Move to: .envrc', '@@', '-a', '+c'),
      'done',
    ],
  })

  const { result } = await start('patch', { model: 'mock/gpt-5' })

  expect(result).toMatchObject({ changed_files: ['a.txt', 'b.txt'], denied: [expect.stringContaining('.envrc')] })
  expect(existsSync(join(world.workspace, '.envrc'))).toBe(false)
})

test('ends as an error on a model that it does not have', async () => {
  const { start, played } = await stage(opencode)
  expect((await start('any', { model: 'mock/missing' })).text).toContain('did not take the model "mock/missing"')
  expect(played).toEqual([])
})

test('says that an answer was cut off, and keeps it', async () => {
  const { start } = await stage(opencode, { long: [{ text: 'half of', finish: 'length' }] })
  expect((await start('long')).result).toMatchObject({ stop_reason: 'max-tokens', output: 'half of' })
})

test("runs two children at once though the user's configuration fixes its port", async () => {
  const second = async () => (await start('second')).result.stop_reason
  const { world, start } = await stage(opencode, { first: [second] })
  writeOpencodeConfig(world, { server: { port: 14097 } })
  expect((await start('first')).result).toMatchObject({ output: 'completed' })
})

test('lets nobody else use the HTTP API that it serves beside stdio', async () => {
  // These tests have a network of their own, so a fixed port is free.
  const knock = async () => String((await fetch('http://127.0.0.1:14096/session')).status)
  const { world, start } = await stage(opencode, { knock: [knock] })
  world.setSettings({ providers: { opencode: { sandbox: 'provider-managed', args: ['acp', '--port=14096'] } } })

  const { result, text } = await start('knock')

  expect(result).toMatchObject({ output: '401' })
  expect(text).not.toContain('could not be asked')
})

test('asks for a folder or a host, by request_access or by using it, and gets that alone', async () => {
  const write = (path: string) => () => calling(opencode.writeFile(join(world.root, path), 'x'))
  const fetching = () => calling({ name: 'webfetch', input: { url: `${world.model.url}/probe`, format: 'text' } })
  const asking = calling({ name: 'sub_request_access', input: { write: '../asked', reason: 'The task needs it.' } })
  const files = ['asked/a', 'used/b', 'used/.envrc', 'refused/c']
  const parts = { ask: [asking, ...files.map(write), fetching, 'done'] }
  const { world, start, settlementOf } = await stage(opencode, parts, ASKING)
  const { agent_id } = await start('ask', BACKGROUND)

  await answering(world, agent_id, 'approve', 'approve', 'deny', 'approve')

  expect(await settlementOf(agent_id)).toMatchObject({ output: 'done' })
  expect(requestsOf(world, agent_id).map(({ access }) => access)).toEqual([
    ...['asked', 'used', 'refused'].map((name) => ({ write: join(world.root, name) })),
    { domain: new URL(world.model.url).host },
  ])
  expect(files.filter((file) => existsSync(join(world.root, file)))).toEqual(['asked/a', 'used/b'])
  expect(world.model.otherPaths).toContain('/probe')
})
