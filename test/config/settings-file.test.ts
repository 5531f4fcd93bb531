import { join, resolve } from 'node:path'
import { describe, expect, it } from 'vitest'
import { z } from 'zod'
import { parseJsonc } from '../../src/config/jsonc.ts'
import { readLayer } from '../../src/config/layer.ts'
import { locationsOf } from '../../src/config/locations.ts'
import { readSettings } from '../../src/config/settings-file.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import { HOME } from '../support/system.ts'
import { makeHome } from './home.ts'

const clean = {
  model: 'Lab/Some_Model',
  sandbox: 'read-only',
  limits: { maxDepth: 2 },
  endpoints: { Lab: { api: 'openai-chat', baseUrl: 'http://127.0.0.1:8000/v1', apiKeyEnv: 'Lab_Key' } },
  agents: { Max_Depth: { persona: ' Read-Only, Zoë \n', maxDepth: 'provider-managed', toolName: 'My_Review' } },
}
const text = JSON.stringify(clean, null, 2)
const read = (content) => readSettings(makeHome(content).env)

describe('locations', () => {
  it.runIf(process.platform === 'linux')('come from the given environment alone', () => {
    expect(locationsOf({ HOME: '/h', XDG_DATA_HOME: 'relative', SUBAGENT_CONFIG: ' ' })).toEqual({
      home: '/h',
      dataDir: '/h/.local/share/subagent-mcp',
      settingsFile: '/h/.config/subagent-mcp/config.json',
      runtime: 'shared',
    })
  })

  it('are absolute, with ~ expanded', () => {
    const env = {
      [HOME]: resolve('/h'),
      SUBAGENT_DATA_DIR: 'data',
      SUBAGENT_CONFIG: ' ~/s.json ',
      SUBAGENT_RUNTIME: 'Embedded',
    }
    expect(locationsOf(env, '/p')).toMatchObject({
      dataDir: resolve('/p/data'),
      settingsFile: resolve('/h/s.json'),
      runtime: 'embedded',
    })
  })

  it('refuse an unknown runtime', () => {
    expect(() => locationsOf({ HOME: '/h', SUBAGENT_RUNTIME: 'x' })).toThrow(/BAD_CONFIG: SUBAGENT_RUNTIME.*"embedded"/)
  })
})

describe('settings', () => {
  it.each([undefined, '', '\ufeff \r\n', '// later', '{"model": null}'])(
    'are the defaults for the file %j',
    (content) => {
      expect(read(content)).toEqual(settings.parse({}))
    },
  )

  it.each([
    ['a byte-order mark and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}`],
    ['UTF-16LE', Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
    ['comments, a trailing comma and $schema', `// mine\n{"$schema": "x", /* c */${text.slice(1, -1)},}`],
    [
      'other spellings',
      `{" Model": " Lab/Some_Model ", "SANDBOX": "Read_Only ", "Limits": {"max_depth": "2"},
        "endpoints": {"Lab": {"API": "OpenAI-Chat", "base_url": " http://127.0.0.1:8000/v1", "api-key-env": "Lab_Key "}},
        "agents": {"Max_Depth": {"Persona": " Read-Only, Zoë \\n", "max_depth": "providerManaged", "tool_name": "My_Review"}}}`,
    ],
  ])('read the same with %s', (_, content) => {
    expect(read(content)).toEqual(settings.parse(clean))
  })

  it.each([
    ['{\n"model": "a/b"\n"sandbox": "read-only"}', /line 3, column 1: .*comma/],
    ['{"allowedRoots": ["C:\\Users\\me"]}', /line 1, .*backslash/],
    ['[]', /one object/],
    ['{"limits": {\n"maxDeep": 1}}', /line 2: unknown key limits.maxDeep.*maxDepth, maxConcurrent/],
    ['{"constructor": 1}', /unknown key constructor/],
    ['{"agents": {"__proto__": {}}}', /cannot be a name/],
    ['{"limits": {"maxDepth": 1,\n"max_depth": 2}}', /line 2: limits.max_depth is given twice.*line 1/],
    ['{"agents": {"a": {}, "a": {}}}', /agents.a is given twice/],
    ['{\n\n"sandbox": "none"}', /line 3: sandbox: .*"workspace-write"/],
    ['{"limits": {"maxTurnSeconds": "3.600"}}', /limits.maxTurnSeconds: expected number/],
    ['{"agents": {"a": {"maxDepth": "deep"}}}', /agents.a.maxDepth: expected number.*provider-managed/],
    ['{"endpoints": {"a": {"baseUrl": "127.0.0.1:80"}}}', /endpoints.a.baseUrl: .*http:\/\//],
    ['{"model": " "}', /model: it is blank/],
    ['{"agents": {"a": {"toolName": "shell"}}}', /agents.a.toolName.*built-in/],
    ['{"agents": {"a": {"toolName": "x"}, "b": {"toolName": "x"}}}', /agents.b.toolName.*agents.a/],
  ])('refuse %j, naming the file and the fault', (content, fault) => {
    const { env, file } = makeHome(content)
    expect(() => readSettings(env)).toThrow(fault)
    expect(() => readSettings(env)).toThrow(`BAD_CONFIG: ${file}`)
  })

  it('take a number in quotes where it has one reading', () => {
    expect(read('{"limits": {"waitSeconds": "4.5"}}').limits.waitSeconds).toBe(4.5)
  })

  it('refuse a huge file and a bottomless one', () => {
    expect(() => read(' '.repeat(2 ** 20 + 1))).toThrow(/BAD_CONFIG.*over 1 MB/)
    expect(() => read('['.repeat(500_000))).toThrow(/BAD_CONFIG.*nested too deeply/)
  })

  it('never repeat a value that may be a secret', () => {
    for (const content of ['{"endpoints": {"a": {"apiKey": "sk-made-up"}}}', '{"model": sk-made-up}']) {
      expect(() => read(content)).toThrow(/^BAD_CONFIG(?!.*sk-made-up)/)
    }
  })

  it('refuse a SUBAGENT_CONFIG that is missing or a folder', () => {
    const { env, home } = makeHome()
    expect(() => readSettings({ ...env, SUBAGENT_CONFIG: '~/no.json' })).toThrow(/does not exist.*SUBAGENT_CONFIG/)
    expect(() => readSettings({ ...env, SUBAGENT_CONFIG: home })).toThrow(/BAD_CONFIG.*not a regular file/)
  })

  it('take the environment over the file, and a blank variable as unset', () => {
    const env = {
      ...makeHome(text).env,
      SUBAGENT_MODEL: '',
      SUBAGENT_PROVIDER: ' fork ',
      SUBAGENT_SANDBOX: 'FULL_ACCESS',
    }
    expect(readSettings(env)).toMatchObject({ model: clean.model, provider: 'fork', sandbox: 'full-access' })
    expect(() => readSettings({ ...env, SUBAGENT_SANDBOX: 'off' })).toThrow(/BAD_CONFIG.*SUBAGENT_SANDBOX.*read-only/)
  })

  it("resolve paths against the file's folder", () => {
    const { env, home, folder } = makeHome('{"allowedRoots": ["~/code", "/srv"], "plugins": ["./mine.js"]}')
    expect(readSettings(env)).toMatchObject({
      allowedRoots: [join(home, 'code'), resolve('/srv')],
      plugins: [join(folder, 'mine.js')],
    })
  })

  it('follow any schema, through unions and records', () => {
    const schema = z.strictObject({
      providers: z.record(
        z.string(),
        z.discriminatedUnion('driver', [
          z.strictObject({ driver: z.literal('claude-code'), env: z.record(z.string(), z.string()) }),
          z.strictObject({ driver: z.literal('acp'), passEnv: z.array(z.string().min(1)) }),
        ]),
      ),
    })
    const typed =
      '{"Providers": {"A": {"Driver": "Claude_Code", "ENV": {"a_b": " 1", "AB": ""}}, "a": {"driver": "ACP", "pass_env": [" k"]}}}'
    expect(readLayer(parseJsonc(typed, 'file'), schema)).toEqual({
      providers: { A: { driver: 'claude-code', env: { a_b: ' 1', AB: '' } }, a: { driver: 'acp', passEnv: ['k'] } },
    })
  })
})

it('refuses a URL among the allowed domains, where it would never match', () => {
  expect(() => read('{"allowedDomains": ["https://example.com/"]}')).toThrow(/allowedDomains.*not a URL/)
})
