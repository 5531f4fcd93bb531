import { join } from 'node:path'
import { expect, test } from 'vitest'
import { neededVariables } from '../../src/cli/setup/variables.ts'
import { readingOf } from '../../src/config/settings-file.ts'
import { defaultProvider } from '../../src/providers/external.ts'
import { childEnvironment } from '../../src/providers/subprocess/environment.ts'
import { takeAnswers } from '../../src/runtime/contract/extension-form.ts'
import type { Provider } from '../../src/runtime/contract/provider.ts'
import { context } from '../../src/runtime/contract/settings.ts'
import { homeVariables } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

const field = (title: string) => `"${title}" (Claude Desktop: Settings > Extensions > Subagents)`
const BLANK = { SUBAGENT_EXTENSION: '1', SUBAGENT_MODEL: '', SUBAGENT_BASE_URL: '', SUBAGENT_API_KEY: '' }

function contextWith(env: object, settings = {}) {
  const paths = { workspace: '/w', dataDir: '/d', settingsFile: '/s' }
  return context.parse({ ...paths, env, server: 's', settings, depth: 0, notes: [] })
}

test('a placeholder is no answer, and an empty data folder leaves the variable alone', () => {
  const env = { SUBAGENT_MODEL_KEY: '${user_config.key}', SUBAGENT_DATA_FOLDER: '', SUBAGENT_DATA_DIR: '/own' }
  takeAnswers(env)
  expect(env).toEqual({ SUBAGENT_DATA_DIR: '/own' })
})

test('the form is laid over the settings file, and its empty fields change nothing', async () => {
  const world = await createWorld({ settings: { allowedDomains: ['a.test'], limits: { maxDepth: 1 } } })
  const read = (env: object) => readingOf({ ...world.env, ...BLANK, ...env }, {})
  const typed = '{"sandbox": "full-access", "limits": {"maxCostPerDay": 5}}'
  const answers = { SUBAGENT_ALLOWED_DOMAINS: 'b.test, *.c.test', SUBAGENT_ASK: 'true', SUBAGENT_SETTINGS: typed }

  expect(read({ SUBAGENT_ALLOWED_DOMAINS: '', SUBAGENT_ASK: 'false', SUBAGENT_SETTINGS: '' })).toEqual(read({}))
  expect(read(answers).settings).toMatchObject({
    allowedDomains: ['a.test', 'b.test', '*.c.test'],
    approvals: 'ask',
    sandbox: 'full-access',
    limits: { maxDepth: 1, maxCostPerDay: 5 },
  })
  expect(read({ ...answers, SUBAGENT_SANDBOX: 'read-only' }).settings.sandbox).toBe('read-only')
  expect(read({ SUBAGENT_MODEL_KEY: 'dummy' }).notes).toEqual([expect.stringContaining('is not used')])
})

test('outside the extension a false is obeyed, and no variable widens what a program passes', async () => {
  const { env } = await createWorld({ settings: { approvals: 'ask' } })
  expect(readingOf({ ...env, SUBAGENT_ASK: 'false' }, {}).settings.approvals).toBe('never')
  expect(readingOf({ ...env, ...BLANK, SUBAGENT_ASK: 'false' }, {}).settings.approvals).toBe('ask')
  const overrides = { allowedDomains: [], approvals: 'never' } as const
  const wider = { ...env, SUBAGENT_ASK: 'true', SUBAGENT_ALLOWED_DOMAINS: 'a.test' }
  expect(readingOf(wider, { overrides }).settings).toMatchObject(overrides)
})

test('setup has a host pass on the base URL with the key that is meant for it', () => {
  const env = { SUBAGENT_MODEL_KEY: 'dummy', SUBAGENT_MODEL_URL: 'http://127.0.0.1:1' }
  expect(neededVariables(contextWith(env, { model: 'openai/some' }))).toEqual(expect.arrayContaining(Object.keys(env)))
})

test.for([
  ['.claude.json', { oauthAccount: {} }],
  ['.claude/.credentials.json', { claudeAiOauth: {} }],
  ['.claude/settings.json', { env: { CLAUDE_CODE_USE_BEDROCK: '1' } }],
] as const)('a blank model means Codex if only that has a login, until %s shows one', async ([file, login]) => {
  const world = await createWorld()
  const offered = [{ name: 'claude-code' }, { name: 'codex' }] as Provider[]
  const chosen = () => defaultProvider(contextWith(homeVariables(world.home)), offered, undefined)
  world.write(join(world.home, file), '{}')
  expect(chosen()).toBe('claude-code')
  world.write(join(world.home, '.codex/auth.json'), '{}')
  expect(chosen()).toBe('codex')
  world.write(join(world.home, file), JSON.stringify(login))
  expect(chosen()).toBe('claude-code')
})

test('a child is not given the typed settings, which may hold keys', () => {
  const env = { SUBAGENT_SETTINGS: '{}' }
  const given = contextWith(env)
  expect(childEnvironment({ context: given, depth: 1, sandbox: 'read-only' }, {})).not.toHaveProperty(Object.keys(env))
})

test("the form's base URL wins over the endpoint's own variable", async () => {
  const world = await createWorld()
  const form = {
    SUBAGENT_MODEL: 'anthropic/scripted',
    SUBAGENT_MODEL_KEY: 'dummy',
    SUBAGENT_MODEL_URL: world.model.url,
  }
  const runtime = await world.runtime({ env: { ...BLANK, ...form, ANTHROPIC_BASE_URL: `${world.model.url}/other` } })
  await (await runtime.start({ prompt: 'Hello' })).result
  expect(world.model.requests.map(({ path }) => path)).toEqual(['/v1/messages'])
})

test.for([
  ['Model', { SUBAGENT_MODEL: 'sonet' }],
  ['Model', { SUBAGENT_MODEL_URL: 'http://127.0.0.1:1' }],
  ['API key', { SUBAGENT_MODEL: 'openai/some', SUBAGENT_MODEL_URL: 'http://127.0.0.1:1' }],
  ['Base URL', { SUBAGENT_MODEL: 'compatible/some' }],
  ['Base URL', { SUBAGENT_MODEL: 'compatible/some', SUBAGENT_MODEL_URL: 'my server' }],
  ['Program', { SUBAGENT_PROVIDER: 'claud' }],
  ['Websites', { SUBAGENT_ALLOWED_DOMAINS: 'https://a.test/' }],
  ['More settings', { SUBAGENT_SETTINGS: '{"limits": ' }],
  ['More settings', { SUBAGENT_SETTINGS: '{"limits": {"maxDepth": 0}}', SUBAGENT_PROVIDER: 'spawn' }],
  ['Folder', { SUBAGENT_WORKSPACE: 'gone' }],
] as const)('a refusal names the field %s for %j', async ([title, answers]) => {
  const world = await createWorld()
  const workspace = 'SUBAGENT_WORKSPACE' in answers ? join(world.root, 'gone') : world.workspace
  const start = async () => (await world.runtime({ workspace, env: { ...BLANK, ...answers } })).start({ prompt: 'Hi' })
  await expect(start()).rejects.toThrow(field(title))
})
