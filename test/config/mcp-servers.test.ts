import { expect, test } from 'vitest'
import { parseJsonc } from '../../src/config/jsonc.ts'
import { readLayer } from '../../src/config/layer.ts'
import { VOCABULARY_1 } from '../../src/daemon/protocol-1.ts'
import { splitByShape } from '../../src/daemon/vocabulary.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import { createWorld } from '../support/world.ts'

function read(file: object) {
  const notes: string[] = []
  const { mcpServers } = readLayer(parseJsonc(JSON.stringify(file), 'config.json'), settings, (text) =>
    notes.push(text),
  )
  return { mcpServers, notes: notes.join('\n') }
}

const [command, url] = ['server', 'http://127.0.0.1:1/mcp']

test.each([
  [
    'Cline',
    { command, autoApprove: [], disabled: false, timeout: 60, transportType: 'stdio' },
    { command, type: 'stdio', disabled: false, timeoutSeconds: 60 },
    'autoApprove',
  ],
  ['Cline, nested', { transport: { type: 'streamableHttp', url } }, { type: 'http', url }],
  [
    'Roo Code',
    { command, alwaysAllow: ['a'], disabledTools: ['b'], watchPaths: ['c'] },
    { command, excludeTools: ['b'] },
    'alwaysAllow, watchPaths',
  ],
  ['Cursor', { url, env: { KEY: 'k' }, headers: {} }, { url }, 'env'],
  [
    'VS Code',
    { command, env: { PORT: 80, NONE: null }, envFile: '.env' },
    { command, env: { PORT: '80' }, envFile: '.env' },
  ],
  ['Windsurf', { serverUrl: url, disabledTools: [] }, { url }],
  [
    'Gemini CLI',
    { httpUrl: url, timeout: 30_000, trust: true, includeTools: [] },
    { url, type: 'http', timeoutSeconds: 30, includeTools: [] },
    'trust',
  ],
  ['Claude Code', { type: 'http', url: '${BASE:-http://a}/mcp' }, { type: 'http', url: '${BASE:-http://a}/mcp' }],
  ['Copilot', { type: 'local', command, tools: ['*'] }, { type: 'stdio', command }],
  [
    'opencode',
    { type: 'local', command: [command, '-x'], environment: { A: '{env:B}' }, enabled: true, timeout: 5000 },
    { type: 'stdio', command, args: ['-x'], env: { A: '${B}' }, disabled: false },
    'timeout',
  ],
  [
    'Codex',
    { url, http_headers: { A: 'a' }, env_http_headers: { B: 'B' }, enabled_tools: ['t'] },
    { url, headers: { A: 'a', B: '${B}' }, includeTools: ['t'] },
  ],
  ['any, switched off', { command, enabled: false, disabled: false, oauth: {} }, { disabled: true }],
  [
    'ours, loosely spelled',
    { Command: command, Disabled: 'false', TYPE: 'STDIO' },
    { command, disabled: false, type: 'stdio' },
  ],
])('an entry from %s loads, and a note names what is not used', (_, entry, ours, unused?: string) => {
  expect(read({ mcpServers: { a: entry } })).toEqual({
    mcpServers: { a: ours },
    notes: unused ? `config.json, line 1: mcpServers.a has keys that are not used here, and can go: ${unused}.` : '',
  })
})

test("VS Code's and opencode's names for the block are taken, and so is a block inside it", () => {
  for (const file of [
    { mcpServers: { mcpServers: { a: { url } } } },
    { mcp: { servers: { a: { url } }, inputs: [] } },
    { servers: { a: { url } }, inputs: [] },
    { mcp: { a: { type: 'remote', url } } },
  ])
    expect(read(file).mcpServers).toEqual({ a: { url } })
})

test.each([
  ['server --flag', /not an object/],
  [{ url, type: 'ws' }, /type: /],
  [{ url, serverUrl: `${url}2` }, /"url" twice/],
  [{ command, blockedTools: ['drop'] }, /"blockedTools" may be a limit/],
  [{ command, sandboxEnabled: true }, /"sandboxEnabled" may be a limit/],
  [{ command, excludeTools: { drop: true } }, /excludeTools: /],
])('the entry %j is left out with its cause, and the others stay', (entry, cause) => {
  expect(read({ mcpServers: { a: entry, b: { command } } })).toEqual({
    mcpServers: { b: { command } },
    notes: expect.stringMatching(new RegExp(`mcpServers.a is left out: .*${cause.source}`)),
  })
})

test('a plain entry is understood by the runtime of the first release', () => {
  const { mcpServers } = read({
    mcpServers: {
      off: { command, disabled: true, timeout: 60, disabledTools: ['a'] },
      on: { serverUrl: url, transportType: 'streamableHttp', autoApprove: [], disabledTools: [] },
    },
  })
  expect(splitByShape({ settings: { mcpServers } }, VOCABULARY_1.configure).unknown).toEqual([])
})

test("an entry's note reaches the parent, and ends when the entry is mended", async () => {
  const world = await createWorld({ settings: { mcpServers: { a: { url, type: 'ws' } } } })
  const runtime = await world.runtime()
  const settle = async () => (await runtime.start({ prompt: 'Go' })).result

  expect(await settle()).toMatchObject({ stop_reason: 'completed', notes: [expect.stringContaining('a is left out')] })
  world.setSettings({})
  expect((await settle()).notes).toBeUndefined()
})
