import { expect, it } from 'vitest'
import { serversOf } from '../../src/providers/in-process/mcp/servers.ts'
import { causeOf } from '../../src/providers/in-process/mcp/tools.ts'
import { childEnvironment } from '../../src/providers/subprocess/environment.ts'
import { isSecretName } from '../../src/runtime/contract/secrets.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import { safeDiagnostic } from '../../src/runtime/contract/diagnostic.ts'
import { makeShell, sandboxTest } from '../shell/child.ts'

function contextWith(env) {
  const paths = { workspace: '/', dataDir: '/data', settingsFile: '/config.json' }
  const own = settings.parse({ endpoints: { lab: { apiKeyEnv: 'LAB' } } })
  return { ...paths, server: 'test', env, settings: own, depth: 0, notes: [] }
}

const inherited = (env) => childEnvironment({ context: contextWith(env), depth: 1, sandbox: 'read-only' }, {})

it.each([
  ...['MYSQL_PWD', 'ORACLE_PWD', 'DB_PW', 'SSHPASS', 'PGPASSWORD', 'REDISCLI_AUTH', 'BW_SESSION', 'OP_SESSION_me']
    .concat('CI_JOB_JWT', 'SLACK_WEBHOOK_URL', 'AZURE_STORAGE_CONNECTION_STRING', 'BUNDLE_GITHUB__COM', 'LAB')
    .map((name) => [name, 'dummy']),
  ['DATABASE', 'Server=db;User Id=me;Password=dummy'],
  ['DEPLOY', '-----BEGIN PRIVATE KEY-----'],
  ['REMOTE', `https://${'dummy'.repeat(5)}@example.com/a.git`],
])('withholds %s from a child', (name, value) => {
  expect(inherited({ [name]: value })).not.toHaveProperty(name)
})

it('passes on variables that only resemble those', () => {
  const env = { GIT_ASKPASS: '/bin/ask', COMPASS: 'north', BUNDLE_BUILD__PG: '-v', REMOTE: 'ssh://git@example.com/a' }
  expect(inherited(env)).toMatchObject(env)
  expect(['PWD', 'OLDPWD'].filter(isSecretName)).toEqual([])
})

sandboxTest('a command has no MYSQL_PWD, and its PWD and OLDPWD work', async () => {
  const child = makeShell()
  Object.assign(child.scope.context.env, { MYSQL_PWD: 'dummy', PWD: '/elsewhere' })
  child.put('app/a')
  const { text } = await child.run('cd app; echo "[$MYSQL_PWD] $PWD $OLDPWD"')
  expect(text).toBe(`[] ${child.at('app')} ${child.at('.')}`)
})

it.each([
  ['TOKENIZERS_PARALLELISM', 'false'],
  ['CLAUDE_CODE_MAX_OUTPUT_TOKENS', '32000'],
  ['TOKEN_LIMIT', '128000'],
  ['MAX_TOKEN', '32000'],
  ['LLM_TOKEN_WINDOW', '128000'],
  ['TOKENIZER_MODEL', 'Qwen/Qwen2.5-7B'],
  ['AUTH_USER', 'admin'],
  ['AUTH_STRATEGY', 'oauth'],
  ['USE_AUTH', 'basic'],
  ['AUTH_MODE', 'oauth2'],
  ['REQUIRE_PASSWORD', 'false'],
  ['KEYBOARD_LAYOUT', 'english'],
  ['GIT_CONFIG_KEY_0', 'safe.directory'],
  ['PYTHON_KEYRING_BACKEND', 'keyring.backends.null.Keyring'],
  ['SSH_AUTH_SOCK', '/tmp/ssh-Xq3bT9/agent.17'],
  ['GOOGLE_APPLICATION_CREDENTIALS', '/home/me/project-4f2a9c.json'],
  ['GOOGLE_APPLICATION_CREDENTIALS', 'key.json'],
  ['COOKIE_DOMAIN', 'localhost'],
  ['GIT_CREDENTIAL_HELPER', 'store'],
  ['SSH_KEY', '~/.ssh/id_ed25519'],
  ['OAUTH_TOKEN_URL', 'https://login.example.com/oauth2/token'],
  ['OPENAI_API_KEY', 'ollama'],
  ['PWD', '/home/me/project'],
])('leaves the value of %s=%s in a diagnostic', (name, value) => {
  expect(safeDiagnostic(`must be ${value}.`, contextWith({ [name]: value }))).toBe(`must be ${value}.`)
})

it.each([
  ['ANTHROPIC_API_KEY', 'sk-ant-dummy'],
  ['LAB', 'swordfish'],
  ['MASTER_KEY', 'swordfish'],
  ['MYSQL_PWD', 'sunshine'],
  ['PGPASSWORD', 'secret'],
  ['DB_PASSWORD_PROD', 'correct horse battery'],
  ['API_TOKEN', '12345678'],
  ['API_KEY_2', 'dummy'],
  ['AWS_SECRET_ACCESS_KEY', '/dummy/K7MDENG+bPxRfiCY'],
  ['API_KEYS', 'sk-1234'],
  ['OPENAIKEY', 'sk-1234'],
  ['API_TOKENS', 'sk-1234'],
  ['KEYSTOREPASS', 'changeit'],
  ['KEYPASS', 'changeit'],
  ['DB_CREDENTIALS', 'admin:hunter2'],
  ['APP_SECRETS', 'correct-horse-battery'],
  ['SESSION_COOKIE', '1234567890'],
  ['DB_PASSWORD', './Xk29fj3Lq'],
  ['API_KEYS', 'dummy9f8e7d6c'],
  ['SECRET_STORE', 'dummy9f8e7d6c'],
  ['SLACK_WEBHOOK_URL', 'https://example.com/services/dummy9f8e7d6c'],
])('redacts the value of %s=%s', (name, value) => {
  const context = contextWith({ [name]: value, OTHER_TOKEN: 'dummy-other-token' })
  expect(safeDiagnostic(`bad "${value}", dummy-other-token`, context)).toBe('bad "[secret]", [secret]')
})

it.each([
  ['Authorization', 'Bearer dummy9f8e7d6c'],
  ['X-Api-Key', 'ApiKey dummy9f8e7d6c'],
  ['X-Auth-Token', 'dummy9f8e7d6c'],
])('redacts the token of the header %s: %s, also where it is echoed alone', (name, value) => {
  const mcpServers = { files: { url: 'http://127.0.0.1/', headers: { [name]: value } } }
  const context = { ...contextWith({}), settings: settings.parse({ mcpServers }) }
  expect(safeDiagnostic('bad dummy9f8e7d6c', context)).toBe('bad [secret]')
})

it('redacts the token after a scheme, even where the name seems only to describe a secret', () => {
  expect(safeDiagnostic('bad sk-1234', contextWith({ AUTH_HEADER: 'Bearer sk-1234' }))).toBe('bad [secret]')
})

it("redacts an MCP server's keys from its errors, and leaves its ordinary headers", () => {
  const headers = { Accept: 'application/json', 'X-Tenant': 'production', 'X-Id': 'Zx81kQp0aLm3', 'X-Key': 'swordfish' }
  const mcpServers = { files: { url: 'http://127.0.0.1/', headers } }
  const [server] = serversOf({ ...contextWith({}), settings: settings.parse({ mcpServers }) })
  expect(causeOf(Object.values(headers).join(' '), server)).toBe('application/json production [secret] [secret]')
})

it("leaves nothing of an MCP server's key that begins with another of its keys", () => {
  const env = { CLIENT_KEY: 'Zx81kQp0aLm3', CLIENT_SECRET: 'Zx81kQp0aLm3.9fTq27Wd' }
  const mcpServers = { files: { command: 'files', env } }
  const [server] = serversOf({ ...contextWith({}), settings: settings.parse({ mcpServers }) })
  expect(causeOf(`bad ${env.CLIENT_SECRET}`, server)).toBe('bad [secret]')
})

it("redacts a passphrase and a password option from an MCP server's errors, and leaves its ordinary names", () => {
  const env = { LOGIN: 'correct-horse-battery', AWS_REGION: 'us-east-1', PROFILE: 'my-profile', VERSION: '2025-06-18' }
  const mcpServers = { files: { command: 'files', args: ['--password', '${DB}', '--database', 'my_database'], env } }
  const [server] = serversOf({ ...contextWith({ DB: 'sunshine12' }), settings: settings.parse({ mcpServers }) })
  expect(causeOf([...Object.values(env), 'sunshine12', 'my_database'].join(' '), server)).toBe(
    '[secret] us-east-1 my-profile 2025-06-18 [secret] my_database',
  )
})
