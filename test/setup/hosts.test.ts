import { join, resolve } from 'node:path'
import { expect, test } from 'vitest'
import { HOSTS, hostNamed } from '../../src/cli/setup/hosts.ts'
import { askQuestions } from '../../src/cli/setup/questions.ts'
import { ACP_PRESETS } from '../../src/cli/setup/subagent-settings.ts'
import { readSettings } from '../../src/config/settings-file.ts'
import { acpKind } from '../../src/providers/acp/kind.ts'
import { SDK, sdkInstall } from '../../src/providers/claude-code/install.ts'
import { startServer } from '../support/mcp-host.ts'
import { needs } from '../support/needs.ts'
import { APPLICATIONS, CONFIG_HOME, DATA_HOME, homeVariables, WINDOWS } from '../support/system.ts'
import { createWorld } from '../support/world.ts'
import { CODEX_ENV, SERVER_COMMAND, machine } from './machine.ts'

const { node, server } = SERVER_COMMAND
const serverCommand = { command: node, args: [server] }
const KEYS = { OPENAI_API_KEY: 'sk-secret', ANTHROPIC_API_KEY: 'sk-secret-unused' }

const EXPECTED = {
  'claude-desktop': [`${APPLICATIONS}/Claude/claude_desktop_config.json`, serverCommand],
  'claude-code': ['.claude.json', { ...serverCommand, type: 'stdio', timeout: 1_530_000 }],
  cursor: ['.cursor/mcp.json', { ...serverCommand, type: 'stdio', env: { OPENAI_API_KEY: '${env:OPENAI_API_KEY}' } }],
  vscode: [`${APPLICATIONS}/Code/User/mcp.json`, { ...serverCommand, type: 'stdio' }],
  codex: [
    '.codex/config.toml',
    {
      ...serverCommand,
      required: true,
      startup_timeout_sec: 30,
      tool_timeout_sec: 310,
      supports_parallel_tool_calls: true,
      omit_tools_from: ['code_mode', 'deferred'],
      env_vars: ['OPENAI_API_KEY', 'SUBAGENT_PARENT_DEPTH', 'SUBAGENT_SANDBOX', 'CODEX_HOME', 'CLAUDE_CONFIG_DIR'],
      default_tools_approval_mode: 'approve',
      env: CODEX_ENV,
    },
  ],
  gemini: [
    '.gemini/settings.json',
    { ...serverCommand, timeout: 600_000, env: { OPENAI_API_KEY: '$OPENAI_API_KEY' }, trust: true },
  ],
  opencode: ['.config/opencode/opencode.json', { type: 'local', command: [node, server], timeout: 630_000 }],
}

test.each(HOSTS.map(({ name }) => name))(
  '%s is shown its entry, gets it with --write, and no key is in either',
  (host) => {
    const { show, write, entry, file, home, files, read } = machine(host, () => KEYS)
    const [path, expected] = EXPECTED[host]

    const shown = show({ model: 'openai/x' })
    expect(files()).toEqual([])
    const written = write({ model: 'openai/x' })

    expect([file, entry()]).toEqual([join(home, path), expected])
    expect(shown.files[1]).toEqual({ path: file, status: 'pending', entry: read().trim() })
    expect(shown.notes.join()).toContain('OPENAI_API_KEY')
    expect(JSON.stringify([shown, written])).not.toMatch(/sk-secret|ANTHROPIC/)
    expect(write({ model: 'openai/x' }).files.filter(({ status }) => status !== 'unchanged')).toEqual([])
  },
)

test('a host is known by its usual spellings, and "claude" is not guessed at', () => {
  const typed = ['Claude Code', 'claude_desktop', 'VS Code', 'code', 'gemini-cli', 'Codex-CLI', 'OpenCode']
  expect(typed.map((each) => hostNamed(each).name).join()).toBe(
    'claude-code,claude-desktop,vscode,vscode,gemini,codex,opencode',
  )
  expect(() => hostNamed('claude')).toThrow('Say claude-code or claude-desktop')
  expect(() => hostNamed('zed')).toThrow('Use one of: claude-desktop')
})

test.each([
  ['claude-code', 'CLAUDE_CONFIG_DIR', ['.claude.json', 'settings.json']],
  ['codex', 'CODEX_HOME', ['config.toml']],
  ['gemini', 'GEMINI_CLI_HOME', ['.gemini/settings.json']],
])('%s is configured where %s says', (host, name, paths) => {
  const { show, home } = machine(host, (home) => ({ [name]: join(home, 'moved') }))
  expect(show().files.map(({ path }) => path)).toEqual(paths.map((path) => join(home, 'moved', path)))
})

test("a second run renews the paths and keeps the user's flags, key, longer timeout and choice to be asked", () => {
  const { put, write, entry } = machine('gemini')
  const mine = { timeout: 9_000_000, env: { OPENAI_API_KEY: 'sk-secret' }, excludeTools: ['report'] }
  const args = ['--no-warnings', '/old/dist/server.js']
  put(JSON.stringify({ mcpServers: { subagent: { command: '/old/bin/node', args, ...mine } } }))

  const outcome = write({ model: 'openai/x' })

  expect(entry()).toEqual({ command: node, args: ['--no-warnings', server], ...mine })
  expect(JSON.stringify(outcome)).not.toMatch(/sk-secret|has no API key/)
})

test.each([
  ['docker', 'run', '-i', 'image', 'node', '/app/dist/server.js'],
  ['ssh', 'box', '/usr/bin/node', server],
  ['node', 'tunnel.js', 'box', 'node', '/srv/dist/server.js'],
])('the paths behind %s may be those of another machine, so its entry is refused and kept', (command, ...args) => {
  const { put, write, read } = machine('cursor')
  const before = JSON.stringify({ mcpServers: { subagent: { command, args } } })
  put(before)

  expect(() => write()).toThrow(`or have it start ${node} ${server}`)
  expect(read()).toBe(before)
})

test.each([node, 'node'])('a wrapper that starts this server with %s keeps its command line', (program) => {
  const { put, write, entry } = machine('cursor')
  const wrapped = { command: 'vault', args: ['run', '--', program, server] }
  put(JSON.stringify({ mcpServers: { subagent: wrapped } }))

  write()

  expect(entry()).toEqual({ ...wrapped, type: 'stdio' })
})

test('the timeout and the forwarded names follow the settings', () => {
  const { put, write, entry, settingsFile } = machine('gemini')
  write()
  const settings = {
    limits: { waitSeconds: 900 },
    endpoints: { lab: { api: 'openai-chat', apiKeyEnv: 'LAB_KEY' } },
    providers: { codex: { passEnv: ['CODEX_KEY'] } },
    mcpServers: { notes: { command: 'notes', env: { A: '${env:NOTES_TOKEN}', B: '${NOTES_KEY:-none}' } } },
  }
  put(JSON.stringify(settings), settingsFile)

  write()

  expect(entry().timeout).toBe(930_000)
  expect(Object.keys(entry().env)).toEqual(['LAB_KEY', 'CODEX_KEY', 'NOTES_TOKEN', 'NOTES_KEY'])
})

test('forwards what a gateway and the fallback models need', () => {
  const set = { ANTHROPIC_AUTH_TOKEN: 'x', ANTHROPIC_DEFAULT_HAIKU_MODEL: 'x', NODE_EXTRA_CA_CERTS: 'x' }
  const { put, write, entry, settingsFile } = machine('gemini', () => set)
  const lab = { api: 'openai-chat', baseUrl: 'http://127.0.0.1:1', headers: { 'x-team': '${TEAM}' } }
  put(JSON.stringify({ model: 'anthropic/x', fallbackModels: ['openai/x'], endpoints: { lab } }), settingsFile)

  write()

  expect(Object.keys(entry().env).sort()).toEqual([...Object.keys(set), 'OPENAI_API_KEY', 'TEAM'].sort())
})

test("a host's server uses the folders that the command line uses, although the host withholds what moved them", () => {
  const moved = (home) => ({ [DATA_HOME]: join(home, 'd'), [CONFIG_HOME]: join(home, 'c') })
  const { write, entry, dataDir, settingsFile, home } = machine('codex', moved)

  write()

  expect(entry().env).toEqual({ ...CODEX_ENV, SUBAGENT_DATA_DIR: dataDir, SUBAGENT_CONFIG: settingsFile })
  expect(readSettings({ ...homeVariables(home), ...entry().env }).sandbox).toBe('workspace-write')
})

test("the model, folders and a preset go into our settings, in that file's own spelling", () => {
  const { put, write, read, settingsFile, home, target } = machine('vscode')
  put('{ "Model": "ollama/old", // mine\n "allowed_roots": ["/srv"], "providers": null }', settingsFile)

  const { notes } = write({ model: 'ollama/new', folders: [home], enable: ['Gemini CLI'] })

  expect(readSettings(target.env)).toMatchObject({
    model: 'ollama/new',
    allowedRoots: [resolve('/srv'), home],
    providers: { gemini: { sandbox: 'provider-managed' } },
  })
  expect(read(settingsFile)).toContain('// mine')
  expect(notes.join()).toContain('our sandbox does not hold a child on gemini')
})

test('approvals are offered, turned on and off, and their default is not written into a file that lacks it', () => {
  const { put, write, read, settingsFile, target } = machine('vscode')
  put('{}', settingsFile)

  expect(write().notes.join()).toContain('--approvals ask')
  write({ approvals: 'never' })
  expect(read(settingsFile)).toBe('{}')

  write({ approvals: 'ask' })
  expect(write().notes.join()).not.toContain('--approvals')
  expect(readSettings(target.env).approvals).toBe('ask')
  write({ approvals: 'never' })
  expect(readSettings(target.env).approvals).toBe('never')
})

test("turning approvals on gives a form in Claude Code a day before the call's timeout", () => {
  const { write, entry } = machine('claude-code')
  write()

  write({ approvals: 'ask' })

  expect(entry().timeout).toBe((1500 + 86_400) * 1000)
})

test('every ACP preset can be enabled, and is looked for under the name of its program', () => {
  const presets = Object.entries(acpKind(undefined).presets).map(([name, { command }]) => [name, command])
  expect(presets).toEqual(ACP_PRESETS.map((name) => [name, name]))
})

test('a model that the entry sets does not hide the one that is asked for', () => {
  const { put, write, entry } = machine('claude-desktop')
  put(JSON.stringify({ mcpServers: { subagent: { command: 'subagent-mcp', env: { SUBAGENT_MODEL: 'ollama/old' } } } }))

  write({ model: 'ollama/new' })

  expect(entry()).toEqual({ ...serverCommand, env: { SUBAGENT_MODEL: 'ollama/new' } })
})

test.each([
  [{ model: 'sk-secret' }, /^INVALID_ARGUMENT: The model is not endpoint\/model id/],
  [{ model: 'nowhere/x' }, /The endpoints are anthropic/],
  [{ folders: ['/no/such/folder'] }, /does not exist/],
  [{ workspace: '/no/such/folder' }, /does not exist/],
  [{ enable: ['codex'] }, /gemini or opencode/],
  [{ hook: true }, /is for Claude Code/],
  [{ approve: false }, /to Cursor itself/],
])('%j is refused before anything is written', (choices, reason) => {
  const { write, files } = machine('cursor')
  expect(() => write(choices)).toThrow(reason)
  expect(files()).toEqual([])
})

test("the hook and the permission are added once, follow a move, and leave without a trace among the user's own", () => {
  const { put, write, read, json, home, target } = machine('claude-code')
  const mine = {
    permissions: { allow: ['Read'] },
    hooks: { Stop: [{ hooks: [{ type: 'command', command: 'bell' }] }] },
  }
  const file = put(JSON.stringify(mine, null, 2), join(home, '.claude/settings.json'))
  const before = read(file)

  write({ hook: true })
  target.serverCommand = { node: '/new/node', server: '/new/dist/server.js' }
  write()
  const hook = { type: 'command', command: '/new/node', args: ['/new/dist/server.js', 'wake'], asyncRewake: true }
  expect(json(file)).toMatchObject({
    permissions: { allow: ['Read', 'mcp__subagent'] },
    hooks: { Stop: [mine.hooks.Stop[0], { hooks: [hook] }] },
  })
  write({ hook: false, approve: false })

  expect(read(file)).toBe(before)
})

test('--write installs the SDK where children would run on Claude Code, unless told not to', () => {
  needs('a POSIX shell')
  const { put, show, write, read, files, home, dataDir } = machine('cursor')
  put('', join(home, 'bin/claude'), 0o755)
  const npm = put('#!/bin/sh\necho "$@" >> "$HOME/asked"', join(home, 'bin/npm'), 0o755)
  const sdkOf = (version: string) =>
    put(JSON.stringify({ version }), join(dataDir, 'claude-sdk/node_modules', SDK, 'package.json'))

  expect(show().notes.join()).toContain(sdkInstall(dataDir).line)
  write({ installSdk: false })
  expect(files()).not.toContain('asked')
  expect(write().notes.join()).toContain('SDK is installed')
  sdkOf('0.3.358')
  write()
  expect(read(join(home, 'asked')).trim()).toBe(sdkInstall(dataDir).args.join(' '))

  sdkOf('0.3.99')
  put('#!/bin/sh\nexit 1', npm)
  expect(write().notes.join()).toMatch(/no child can run on Claude Code.* run: npm install/)
})

test('with a model set, the SDK is offered, and installed only when asked and with --write', () => {
  needs('a POSIX shell')
  const { put, show, write, read, files, home, dataDir } = machine('cursor')
  put('', join(home, 'bin/claude'), 0o755)
  const npm = put('#!/bin/sh\necho "$@" > "$HOME/asked"', join(home, 'bin/npm'), 0o755)

  expect(write({ model: 'ollama/x' }).notes.join()).toContain('--install-sdk')
  expect(show({ installSdk: true }).notes.join()).toContain(sdkInstall(dataDir).line)
  expect(files()).not.toContain('asked')
  write({ installSdk: true })
  expect(read(join(home, 'asked')).trim()).toBe(sdkInstall(dataDir).args.join(' '))

  put('#!/bin/sh\nexit 1', npm)
  expect(() => write({ installSdk: true })).toThrow(/The host is set up, but .* run: npm install/)
})

test('asks for what the flags leave open, and again after a wrong answer', async () => {
  const { put, target, home } = machine('claude-desktop')
  put('', join(home, WINDOWS ? 'bin/gemini.cmd' : 'bin/gemini'), 0o755)
  const answers = {
    'The folder': ['nowhere', '"~/bin"'],
    'A folder': ['~', ''],
    'The model': ['x', 'ollama/x'],
    'on gemini?': ['ja', 'Y'],
    'ask you for one more': ['y'],
  }
  const questions: string[] = []
  const ask = async (question: string) => {
    questions.push(question)
    return (
      Object.entries(answers)
        .find(([cue]) => question.split('\n').at(-1).includes(cue))?.[1]
        .shift() ?? 'n'
    )
  }

  const choices = await askQuestions(target, { installSdk: false }, ask)

  expect(choices).toEqual({
    workspace: join(home, 'bin'),
    folders: [home],
    model: 'ollama/x',
    enable: ['gemini'],
    approvals: 'ask',
    installSdk: false,
    ...(WINDOWS && { windowsCommands: false }),
  })
  expect(questions[1]).toMatch(/nowhere does not exist/)
  questions.length = 0
  expect(await askQuestions(target, choices, ask)).toEqual(choices)
  expect(questions).toEqual([])
})

test('without a terminal the command asks nothing, and the entry that it writes delegates', async () => {
  const world = await createWorld({ script: () => 'done' })
  await world.runtime()

  const { code, stdout, stderr } = await world.cli(['setup', 'claude', 'desktop', '--write', '-C', '.', '--json'])

  expect({ code, stderr }).toEqual({ code: 0, stderr: '' })
  const { command, args, env } = JSON.parse(JSON.parse(stdout).files[0].entry).mcpServers.subagent
  const byHand = { SUBAGENT_MODEL: world.env.SUBAGENT_MODEL, SUBAGENT_BASE_URL: world.env.SUBAGENT_BASE_URL }
  const host = await startServer({ entry: args[0], cwd: '/', env: { ...homeVariables(world.home), ...byHand, ...env } })
  const { result } = await host.call('subagent', { prompt: 'go' }).finally(host.close)
  expect([command, result.output]).toEqual([process.execPath, 'done'])
  expect(world.events(result.agent_id)[0]).toMatchObject({ workspace: world.workspace })
})
