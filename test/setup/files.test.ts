import { spawnSync } from 'node:child_process'
import { linkSync, lstatSync, readdirSync, statSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { SERVER } from '../support/mcp-host.ts'
import { needs } from '../support/needs.ts'
import { SERVER_COMMAND, machine } from './machine.ts'

/** Whether `after` is `before` with characters added and none taken away. */
function onlyAdds(before: string, after: string) {
  let at = 0
  return before.split('').every((character) => (at = after.indexOf(character, at) + 1) > 0)
}

const OURS = `command = "node"\nargs = ["/old/dist/server.js"]\n`

const SAMPLES = [
  ['vscode', ''],
  ['vscode', '// nothing yet'],
  ['vscode', '{}'],
  ['vscode', '{"servers":{"a":{"command":"x"}},"inputs":[]}'],
  ['vscode', '{\n\t"servers": { // none\n\t},\n}\n'],
  ['vscode', '{ "servers": { "a": 1, /* } */ } }'],
  ['vscode', '\ufeff{\r\n    "servers": {\r\n        "é": {} // why\r\n        // end\r\n    }\r\n}\r\n'],
  ['vscode', '{"servers": {"first": {}}, "big": 12345678901234567890, "servers": {"last": {}}}'],
  ['codex', ''],
  ['codex', 'model = "x" # no last line end'],
  ['codex', '\ufeff# top\r\nday = 2024-01-02\r\nbig = 9007199254740993\r\n\r\n[mcp_servers.a]\r\ncommand = "x"\r\n'],
  ['codex', `note = """\n[mcp_servers.subagent]\ncommand = "decoy" \\"""\n"""\n[[skills.config]]\npath = 'C:\\'\n`],
  ['codex', 'mcp_servers.a.command = "x"\n[other]\n'],
  ['codex', 'mcp_servers = { a = { command = "x" } } # inline\n'],
]

test.each(SAMPLES)('%s: only adds to %j, in its line ends, after a backup, and once', (host, before) => {
  const { put, write, read, entry } = machine(host)
  put(before)

  const [{ backup }] = write().files
  const after = read()

  expect(entry()).toMatchObject({ command: SERVER_COMMAND.node, args: [SERVER_COMMAND.server] })
  expect(onlyAdds(before, after)).toBe(true)
  expect(after).not.toMatch(before.includes('\r') ? /(?<!\r)\n/ : /\r/)
  expect(read(backup)).toBe(before)
  expect(write().files).toMatchObject([{ status: 'unchanged' }])
  expect(read()).toBe(after)
})

test('a comment stays on its line, and the entry takes the indentation of the file', () => {
  const { put, write, read } = machine('vscode')
  put('{\n\t"servers": {\n\t\t"a": {"args": [1,2]} // about a\n\t}\n}')

  write()

  expect(read()).toMatch(
    /^{\n\t"servers": {\n\t\t"a": {"args": \[1,2\]}, \/\/ about a\n\t\t"subagent": {\n\t\t\t"command"/,
  )
})

test.each([
  `[mcp_servers.subagent]\n${OURS}enabled = false # mine\n\n[mcp_servers.subagent.env]\nMINE = "1"\n[z]\n`,
  `[ "mcp_servers" . 'subagent' ]\nargs = [\n  # mine\n  "/old/dist/server.js",\n]\ncommand = 'node'\nenabled = false\nenv = { MINE = "1" }`,
  `[mcp_servers]\nsubagent = { command = "node", args = ["/old/dist/server.js"], enabled = false, env.MINE = "1" } # mine\n`,
  `${`${OURS}enabled = false\nenv.MINE = "1"`.replace(/^/gm, 'mcp_servers.subagent.')} # mine\n[z]\n`,
])('updates our entry in any spelling of TOML, and keeps what the user added: %j', (before) => {
  const { put, write, read, entry, home } = machine('codex')
  put(before)

  write({ workspace: home, approve: true })
  expect(entry()).toMatchObject({
    command: SERVER_COMMAND.node,
    args: [SERVER_COMMAND.server],
    required: true,
    default_tools_approval_mode: 'approve',
    enabled: false,
    env: { MINE: '1', SUBAGENT_WORKSPACE: home },
  })
  write({ approve: false })

  expect(entry()).not.toHaveProperty('default_tools_approval_mode')
  expect(read()).toContain('# mine')
})

test('keeps a symbolic link and the mode, and keeps new files and backups private', () => {
  needs('POSIX modes')
  const { put, write, file, home, json, settingsFile, dataDir } = machine('cursor')
  const target = put('{}', join(home, 'dotfiles/mcp.json'), 0o640)
  put('', join(file, '../other'))
  symlinkSync(target, file)

  const { backup } = write({ model: 'ollama/x' }).files[1]

  expect(lstatSync(file).isSymbolicLink()).toBe(true)
  expect(json(target).mcpServers).toHaveProperty('subagent')
  expect([target, backup, settingsFile].map((path) => statSync(path).mode & 0o777)).toEqual([0o640, 0o600, 0o600])
  expect(backup).toContain(dataDir)
})

test.each([
  ['cursor', '{\n"key": "sk-secret" "b": 1}', /line 2, column 20: not valid JSON\. Add the comma/],
  ['cursor', '["sk-secret"]', /must be an object/],
  ['cursor', '{"mcpServers": ["sk-secret"]}', /"mcpServers" in .* must be an object/],
  ['cursor', '{"mcpServers": {"subagent": {"command": "npx", "args": ["sk-secret"]}}}', /Rename or remove/],
  ['cursor', '{"mcpServers": {"subagent": {"url": "http://127.0.0.1/sk-secret"}}}', /Rename or remove/],
  ['cursor', Buffer.from('\ufeff{}', 'utf16le'), /not UTF-8/],
  ['codex', Buffer.from('# caf\xe9\n', 'latin1'), /not UTF-8/],
  ['codex', 'a = 1\nkey = sk-secret\n', /line 2, column 7/],
  ['codex', `[mcp_servers.subagent]\n${OURS}env_vars = "sk-secret"`, /env_vars" in .* must be a list/],
  ['codex', `[mcp_servers.subagent]\n${OURS}tool_timeout_sec = "900"`, /_sec" in .* must be a number/],
])('%s: changes no file over %j, and says why without quoting it', (host, content, reason) => {
  const { put, write, read, files } = machine(host)
  put(content)
  const before = [read(), files()]

  expect(() => write({ model: 'ollama/x' })).toThrow(reason)
  expect(() => write({ model: 'ollama/x' })).not.toThrow('sk-secret')
  expect([read(), files()]).toEqual(before)
})

test("another package's dist/server.js is not taken for an older copy of ours", () => {
  const { put, write, read, entry, home } = machine('cursor')
  const args = [put('', join(home, 'copy/dist/server.js'))]
  const before = JSON.stringify({ mcpServers: { subagent: { command: 'node', args } } })
  put(before)

  put('{"name": "other-agents"}', join(home, 'copy/package.json'))
  expect(() => write()).toThrow('Rename or remove')
  expect(read()).toBe(before)

  put('{"name": "subagent-mcp"}', join(home, 'copy/package.json'))
  write()
  expect(entry().args).toEqual([SERVER_COMMAND.server])
})

test('writes through a link whose target is missing, and to every name of a file', () => {
  const { put, write, file, home, json } = machine('cursor')
  const [target, twin] = [join(home, 'target.json'), join(home, 'twin.json')]
  put('', join(file, '../other'))
  symlinkSync(target, file)

  write()
  linkSync(target, twin)
  write({ workspace: home })

  expect(json(twin).mcpServers.subagent.env).toEqual({ SUBAGENT_WORKSPACE: home })
})

const DIES_MID_WRITE = `
const fs = require('node:fs')
const { writeFileSync } = fs
fs.writeFileSync = (path, data, options) => {
  const isEntry = data.includes('subagent')
  writeFileSync(path, isEntry ? data.slice(0, 5) : data, options)
  if (isEntry) process.kill(process.pid, 'SIGKILL')
}
require('node:module').syncBuiltinESMExports()`

test('a kill in the middle of the write leaves the file whole, and the next run leaves nothing beside it', () => {
  needs('POSIX signals')
  const { put, write, read, file, home, target } = machine('cursor')
  put('{"mine": 1}')
  const args = ['--require', put(DIES_MID_WRITE, join(home, 'dies.cjs')), SERVER, 'setup', 'cursor', '--write']

  expect(spawnSync(process.execPath, args, { env: target.env, cwd: home }).signal).toBe('SIGKILL')

  expect(read()).toBe('{"mine": 1}')
  write()
  expect(readdirSync(dirname(file))).toEqual(['mcp.json'])
})

test.each([1, 2])('a file with %i name(s) that has no room to grow is left as it was', (names) => {
  needs('a POSIX shell')
  const { put, read, file, home, target } = machine('cursor')
  const before = JSON.stringify({ note: 'x'.repeat(490) })
  put(before)
  if (names > 1) linkSync(file, join(home, 'twin.json'))

  // One block is 512 bytes.
  const limited = ['-c', 'ulimit -f 1; exec "$@"', 'sh', process.execPath, SERVER, 'setup', 'cursor', '--write']
  const { status, stderr } = spawnSync('/bin/sh', limited, { env: target.env, cwd: target.cwd, encoding: 'utf8' })

  expect([status, stderr]).toEqual([1, expect.stringMatching(/cannot be saved \(EFBIG.*Its backup is/)])
  expect(readdirSync(dirname(file))).toEqual(['mcp.json'])
  expect(read()).toBe(before)
})

test.each([
  { endpoints: { openai: { apiKeyEnv: 'sk-secret' } } },
  { providers: { codex: { passEnv: ['OPENAI_API_KEY=sk-secret'] } } },
])('a key in the place of its variable is neither shown nor written: %j', (settings) => {
  const { put, show, write, files, settingsFile } = machine('codex')
  put(JSON.stringify(settings), settingsFile)
  const before = files()

  expect(() => show()).not.toThrow('sk-secret')
  expect(() => write()).toThrow('give the name of a variable alone')
  expect(files()).toEqual(before)
})
