import { join } from 'node:path'
import { expect, test } from 'vitest'
import type { BackEnd } from '../contract/back-end.ts'
import { doctor } from '../doctor/doctor.ts'
import { createWorld } from '../support/world.ts'
import { claudeCode, claudeProgram } from './claude-code.ts'
import { codex, configure } from './codex.ts'
import { gemini } from './gemini.ts'
import { opencode } from './opencode.ts'

/** A machine whose default provider is this one. `look` spends nothing, and proves it. */
async function machineWith(backEnd: BackEnd) {
  const { provider } = backEnd
  const world = await createWorld()
  const { settings = {}, env: own } = backEnd.setUp(world)
  world.setSettings(settings)
  const env = { ...own, SUBAGENT_MODEL: '', SUBAGENT_PROVIDER: provider }
  return {
    world,
    look: async (more = {}) => {
      const { code, found, printed } = await doctor(world, { ...env, ...more })
      expect(world.model.requests).toEqual([])
      expect(printed).not.toContain('dummy')
      expect(code).toBe(found[`provider ${provider}`].startsWith('failure') ? 1 : 0)
      return found[`provider ${provider}`]
    },
    spend: async () => {
      const { found } = await doctor(world, env, '--spend', '--timeout', '120')
      expect(world.logs()).toEqual([])
      return found[`spend ${provider}`]
    },
  }
}

test('tells whether Codex is logged in, and whether its key reaches it', async () => {
  const { world, look } = await machineWith(codex)
  expect(await look()).toMatch(/^unverified: Codex \d.*cannot tell/)
  expect(await look({ SCRIPTED_KEY: '' })).toMatch(/^failure: .*SCRIPTED_KEY.*providers\.codex\.passEnv/)

  configure(world, { auth: 'requires_openai_auth = true' })
  expect(await look()).toMatch(/^failure: .*not logged in.*codex login/)

  world.write(join(world.home, '.codex/auth.json'), JSON.stringify({ OPENAI_API_KEY: 'dummy-openai-key' }))
  expect(await look()).toMatch(/^ok: Codex \d.*is logged in \(apiKey\)/)
})

test('tells whether Claude Code is logged in as a child would be', async () => {
  const { world, look } = await machineWith(claudeCode)
  expect(await look()).toMatch(/^ok: The SDK loads, and Claude Code \d.*is logged in \(api_key\)/)

  // The key in the environment does not reach a child, but the login in Claude Code's own settings does.
  world.setSettings({ providers: { 'claude-code': { command: claudeProgram() } } })
  expect(await look()).toMatch(/^failure: .*not logged in.*claude auth login.*passEnv/)

  expect(await look({ CLAUDE_CODE_OAUTH_TOKEN: 'dummy-token' })).toMatch(/^ok: .*oauth_token/)

  world.write(join(world.home, '.claude/settings.json'), JSON.stringify({ apiKeyHelper: 'echo dummy-helper-key' }))
  expect(await look()).toMatch(/^ok: .*api_key_helper/)
})

test.for([codex, claudeCode])('--spend gets an answer from $provider, or the fix for its key', async (backEnd) => {
  const { world, spend } = await machineWith(backEnd)
  expect(await spend()).toMatch(/^ok: .*answered, for \d+ tokens/)

  world.model.script = () => ({ status: 401, headers: { 'x-should-retry': 'false' } })
  expect(await spend()).toMatch(/^failure: .*(codex|claude auth) login/)
})

test.for([gemini, opencode])('shakes hands with $provider, and leaves its login to --spend', async (backEnd) => {
  const { look, spend } = await machineWith(backEnd)
  expect(await look()).toMatch(/^unverified: .*cannot tell whether you are logged in/)
  expect(await spend()).toMatch(/^ok: .*answered/)
})
