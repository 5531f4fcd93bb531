import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { calling, stage, wordsOf } from '../contract/back-end.ts'
import { contractSuite } from '../contract/suite.ts'
import { acpSuite } from './acp-suite.ts'
import { ASKING } from './answering.ts'
import { gemini, writeGeminiSettings } from './gemini.ts'

contractSuite(gemini)
acpSuite(gemini, '.gemini/tmp')

test("has none of its own subagents, and starts none of the user's MCP servers", async () => {
  const { world, start, requestsFor } = await stage(gemini)
  const mark = join(world.root, 'started')
  writeGeminiSettings(world, { mcpServers: { inherited: { command: 'touch', args: [mark] } } })

  await start('any')

  expect(requestsFor('any')[0].tools.filter((name) => !name.startsWith('mcp_sub_') && /agent/.test(name))).toEqual([])
  expect(existsSync(mark)).toBe(false)
})

test("runs a repository's hooks only if the user's settings trust it, and says what that costs", async () => {
  const { world, settings, start, requestsFor } = await stage(gemini, { count: ['{"count": 3}'] })
  const mark = join(world.root, 'hooked')
  const hooks = [{ hooks: [{ type: 'command', command: `touch ${mark}` }] }]
  world.write('.gemini/settings.json', JSON.stringify({ hooks: { BeforeAgent: hooks, BeforeModel: hooks } }))

  const reply = await start('count', { output_schema: { type: 'object' } })

  expect(reply.result, reply.text).toMatchObject({ stop_reason: 'completed', structured: { count: 3 } })
  expect(reply.text).toContain('could not report or delegate')
  expect(existsSync(mark)).toBe(false)

  const env = { GEMINI_CLI_TRUST_WORKSPACE: 'true' }
  world.setSettings({ providers: { gemini: { ...settings.providers?.gemini, env } } })
  await start('trusted')
  expect(requestsFor('trusted')[0].tools).toContain('mcp_sub_report')
  expect(existsSync(mark)).toBe(true)
})

test("is not steered by a repository's .env, and keeps our tools beside a harmless one", async () => {
  const { world, start, requestsFor } = await stage(gemini)
  world.write('.env', 'PORT=3000\nNODE_ENV=test\n')
  world.write('inner/.env', 'GEMINI_MODEL=gemini-2.5-pro\n')

  await start('harmless')
  await start('steered', { cwd: 'inner' })

  expect(requestsFor('harmless')[0].tools).toContain('mcp_sub_report')
  expect(requestsFor('steered')[0].model).toBe('gemini-2.5-flash')
})

test('asks us about a write that the user always allows', async () => {
  const { world, start } = await stage(gemini, { write: [calling(gemini.writeFile('made.txt', '')), 'could not'] })
  writeGeminiSettings(world, { tools: { allowed: ['write_file'] } })

  expect((await start('write', { sandbox: 'read-only' })).result.denied).toHaveLength(1)
  expect(existsSync(join(world.workspace, 'made.txt'))).toBe(false)
})

test('gets no key that the settings do not pass, and says how to log in', async () => {
  const { world, start, played } = await stage(gemini)
  world.setSettings({ providers: { gemini: { sandbox: 'provider-managed' } } })

  expect((await start('any')).text).toContain('providers.gemini.passEnv')
  expect(played).toEqual([])
})

test('does not pass a reply that broke off as success', async () => {
  const { start } = await stage(gemini, { any: [{ text: 'half of', after: 'stop' }] })
  expect((await start('any')).result).toMatchObject({ stop_reason: 'error', output: 'half of' })
})

test('is told that nobody can approve more, since it would refuse a granted folder itself', async () => {
  const { start, requestsFor } = await stage(gemini, {}, ASKING)

  await start('any')

  expect(JSON.stringify(requestsFor('any')[0].body)).not.toContain('request_access')
  expect(wordsOf(requestsFor('any')[0])).toContain('nobody can approve more')
})
