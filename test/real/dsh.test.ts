import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { calling, stage } from '../contract/back-end.ts'
import { contractSuite } from '../contract/suite.ts'
import { dsh } from './dsh.ts'

contractSuite(dsh)

test('has our tools from its first request, and none of its own subagents or MCP servers', async () => {
  const { world, start, requestsFor } = await stage(dsh)
  const mark = join(world.root, 'started')
  const config = `{ serverName: inherited, transport: stdio, command: touch, args: [!!js "'${mark}'"] }`
  const patch = `- insert:\n  - { id: mine, name: '@deepseek-ai/dsh-mcp-client', config: ${config} }\n`
  world.write(join(world.home, '.dsh/cordis.patch.yml'), patch)

  await start('any')

  const { tools } = requestsFor('any')[0]
  expect(tools).toContain('mcp__sub__subagent')
  expect(tools.filter((name) => /^(subagent|send_message|list_agents|workflow|ralph)/.test(name))).toEqual([])
  expect(existsSync(mark)).toBe(false)
})

test.for([
  ['length', 'max-tokens'],
  ['refusal', 'refusal'],
] as const)('says that an answer was cut off by %s, and keeps it', async ([finish, stop_reason]) => {
  const { start } = await stage(dsh, { long: [{ text: 'half of', finish }] })
  expect((await start('long')).result).toMatchObject({ stop_reason, output: 'half of' })
})

test('keeps what it had streamed when it is stopped', async () => {
  const settings = { limits: { maxSilentSeconds: 20 } }
  const { start } = await stage(dsh, { hang: [{ text: 'so far', after: 'hang' }] }, { settings })
  expect((await start('hang')).result).toMatchObject({ stop_reason: 'limit', output: 'so far' })
})

test('writes nothing when it is read-only, and its parent is told', async () => {
  const touch = { name: 'bash', input: { command: 'touch made.txt', description: 'A test' } }
  const { world, start } = await stage(dsh, { write: [calling(dsh.writeFile('made.txt', '')), calling(touch), 'no'] })

  const { result } = await start('write', { sandbox: 'read-only' })

  expect(result.denied).toEqual([expect.stringContaining('write made.txt'), expect.stringContaining('touch made.txt')])
  expect(existsSync(join(world.workspace, 'made.txt'))).toBe(false)
})

test('gets no key that the settings do not pass, and says how to pass it', async () => {
  const { world, start, played } = await stage(dsh)
  world.setSettings({ providers: { dsh: { sandbox: 'provider-managed' } } })

  expect((await start('any')).text).toContain('providers.dsh.passEnv')
  expect(played).toEqual([])
})

test('is refused before anything exists when its plugins cannot load, as on Node 20', async () => {
  const { world, start } = await stage(dsh)
  world.write(join(world.home, '.dsh/cordis.patch.yml'), '- insert: [{ id: broken, name: ./missing.js }]')

  expect((await start('any')).text).toMatch(/^NO_PROVIDER: .*needs Node 22\.19 or 24/)
  expect(world.logs()).toEqual([])
})
