import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { parse } from 'smol-toml'
import { expect, test } from 'vitest'
import { checkWaking } from '../../src/cli/doctor/waking.ts'
import { shellLine } from '../../src/cli/wake/shell-line.ts'
import { needs } from '../support/needs.ts'
import { CODEX_ENV, machine } from './machine.ts'

const CODEX_ENTRY = '[mcp_servers.subagent] # mine\ncommand = "subagent-mcp"\n'

test.each([
  ['codex', CODEX_ENTRY],
  ['codex', `${CODEX_ENTRY}env = { MINE = "1" }\n`],
  ['codex', `${CODEX_ENTRY}\n[mcp_servers.subagent.env]\nMINE = "1"\n`],
  ['gemini', '{\r\n\t// mine\r\n\t"tools": { "shell": { "backgroundCompletionBehavior": "notify" } }\r\n}\r\n'],
  [
    'gemini',
    '{\n  "experimental": { "modelSteering": true },\n  "hooks": {\n    "AfterAgent": [\n      { "hooks": [] }\n    ]\n  }\n}\n',
  ],
  ['opencode', '{}'],
])('the hook of %s is shown, added once, follows a move, and leaves without a trace in %j', (name, mine) => {
  const { put, show, write, read, target } = machine(name)
  put(mine)
  expect(write().notes.join()).toContain('--hook')
  const before = read()
  const status = () => checkWaking(target.serverCommand.server, target.env).map((each) => each.status)
  expect(status()).toEqual(['info'])

  const shown = show({ hook: true }).files
  expect(read()).toBe(before)
  const { files } = write({ hook: true })
  expect(files.map(({ entry }) => entry)).toEqual(shown.map(({ entry }) => entry))
  expect(write({ hook: true }).files.filter((file) => file.status !== 'unchanged')).toEqual([])
  const { serverCommand } = target
  target.serverCommand = { node: process.execPath, server: '/new place/dist/server.js' }
  expect(status()).toEqual([name === 'codex' ? 'ok' : 'warning'])
  write()
  expect(status()).toEqual(['ok'])
  for (const { path } of files) expect(read(path)).not.toContain(serverCommand.server)

  target.serverCommand = serverCommand
  write({ hook: false })
  expect(read()).toBe(before)
  expect(files.filter(({ path }) => existsSync(path))).toHaveLength(1)
})

test.each(['env.SUBAGENT_WAKE = "codex"\n', '[mcp_servers.subagent.env]\nSUBAGENT_WAKE = "codex"\n'])(
  "Codex's hook is removed when it is written as %j",
  (lines) => {
    const { put, write, entry } = machine('codex')
    put(CODEX_ENTRY + lines)
    write({ hook: false })
    expect(entry().env).toEqual(CODEX_ENV)
  },
)

test('setup says what else its settings do in Gemini CLI, and lists no allowed tool, which would deny the rest', () => {
  const { write, json, file } = machine('gemini')
  expect(write({ hook: true }).notes.join()).toMatch(/what you type during a turn.*every background command/)
  expect(json(file).tools.allowed).toBeUndefined()
})

test("Gemini CLI's policy allows the waiting command, and no further word", () => {
  const { write, read, file, target } = machine('gemini')
  target.serverCommand = { node: 'C:\\Program Files (x86)\\node.exe', server: '/c++/[a]/dist/server.js' }
  write({ hook: true })
  const { commandRegex } = parse(read(join(dirname(file), 'policies/subagent-mcp.toml'))).rule[0]
  const line = `${shellLine(Object.values(target.serverCommand))} wake --gemini wait --conversation 1-a`
  const allows = (command: string) => new RegExp(`"command":"${commandRegex}`).test(JSON.stringify({ command }))

  expect(allows(line)).toBe(true)
  expect([' /other', ' --gemini left', '; true', '"x"'].filter((more) => allows(line + more))).toEqual([])
})

test("a user's file with our plugin's name is neither replaced nor removed", () => {
  const { put, write, read, file } = machine('opencode')
  const mine = put('// mine', join(dirname(file), 'plugins/subagent-mcp.js'))
  expect(() => write({ hook: true })).toThrow(/was not written by setup/)
  write({ hook: false })
  expect(read(mine)).toBe('// mine')
})

test('a command line keeps each path whole, in bash and in PowerShell', () => {
  needs('a POSIX shell')
  const path = "/a b/it's $HOME `x` (1)"
  expect(execFileSync('bash', ['-c', shellLine(['printf', '%s', path], 'linux')], { encoding: 'utf8' })).toBe(path)
  expect(shellLine(['C:\\Program Files\\node.exe', "C:\\O'B\u2019n\\$s.js", 'wake'], 'win32')).toBe(
    "& 'C:\\Program Files\\node.exe' 'C:\\O''B\u2019\u2019n\\$s.js' wake",
  )
})
