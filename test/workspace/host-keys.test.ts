import { existsSync, mkdirSync } from 'node:fs'
import { join, sep } from 'node:path'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { HOSTS } from '../../src/cli/setup/hosts.ts'
import { policyOf } from '../../src/providers/policy.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import { machine } from '../setup/machine.ts'
import { git, makeShell, sandboxTest } from '../shell/child.ts'
import { APPLICATIONS, pathWith } from '../support/system.ts'
import { makeChild } from './child.ts'

const withKey = (value = 'needle-1234') => `{"mcpServers":{"subagent":{"env":{"ANTHROPIC_API_KEY":"${value}"}}}}\n`
const PROJECT_FILES = [
  '.mcp.json',
  '.claude/settings.local.json',
  '.cursor/mcp.json',
  '.vscode/mcp.json',
  '.codex/config.toml',
  '.gemini/settings.json',
  'opencode.json',
  '.opencode/opencode.jsonc',
]
const MOVING = ['XDG_CONFIG_HOME', 'APPDATA', 'CLAUDE_CONFIG_DIR', 'CODEX_HOME', 'GEMINI_CLI_HOME', 'SUBAGENT_DATA_DIR']

function pretendToBe(platform) {
  const spy = vi.spyOn(process, 'platform', 'get').mockReturnValue(platform)
  onTestFinished(() => spy.mockRestore())
}

/** `unreadable` is what the shell's sandbox and the external agents are given, and `read` what the file tools ask. */
function isHidden(scope, path) {
  const policy = policyOf(scope)
  const listed = policy.unreadable.some((hidden) => path === hidden || path.startsWith(hidden + sep))
  expect(/belongs to/.test(policy.read(path).why ?? ''), path).toBe(listed)
  return listed
}

describe.each(['linux', 'darwin', 'win32'])('on %s', (platform) => {
  it.each(HOSTS.map(({ name }) => name))('hides the file that setup writes for %s, and its backup', (name) => {
    pretendToBe(platform)
    for (const isMoved of [false, true]) {
      const moved = (home) => Object.fromEntries(MOVING.map((each) => [each, join(home, each)]))
      const m = machine(name, (home) => ({ USERPROFILE: home, ...(isMoved && moved(home)) }))
      m.put('\n')
      const { backup } = m.write().files.find(({ path }) => path === m.file)!
      const { scope } = makeChild()
      // The server has the variables even where setup ran without them.
      const env = { HOME: m.home, USERPROFILE: m.home, ...moved(m.home) }
      Object.assign(scope.context, { env, dataDir: join(m.home, 'SUBAGENT_DATA_DIR') })
      for (const path of [m.file, `${m.file}.subagent-new`, backup]) expect(isHidden(scope, path), path).toBe(true)
    }
  })
})

it.each([
  ['linux', '.config/Claude/claude_desktop_config.json.bak'],
  ['linux', '.config/Code - Insiders/User/mcp.json'],
  ['linux', '.config/Code/User/profiles/1a/mcp.json'],
  ['linux', '.config/opencode/opencode.jsonc'],
  ['linux', '.config/opencode/config.json'],
  ['linux', '.config/subagent-mcp/config.json'],
  ['linux', '.claude.json.backup.17'],
  ['linux', '.claude/backups/.claude.json.backup.17'],
  ['linux', '.claude/settings.json'],
  ['linux', '.codex/review.config.toml'],
  ['linux', '.vscode-server/data/User/mcp.json'],
  ['linux', 'named/by/variable.json'],
  ['darwin', 'Library/Application Support/Claude/claude_desktop_config.json'],
  ['darwin', 'Library/Application Support/Code/User/settings.json'],
  ['win32', 'AppData/Roaming/Code/User/mcp.json'],
  ['win32', 'AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json'],
])('on %s hides ~/%s', (platform, path) => {
  pretendToBe(platform)
  const { scope, home, put } = makeChild()
  Object.assign(scope.context.env, { USERPROFILE: home, OPENCODE_CONFIG: join(home, 'named/by/variable.json') })
  put(`../${path}`)
  expect(isHidden(scope, join(home, path))).toBe(true)
})

it("leaves the rest of a host's folder readable", () => {
  const { scope, home, put } = makeChild({ workspace: '.' })
  for (const path of ['.claude/skills/a/SKILL.md', '.codex/AGENTS.md', `${APPLICATIONS}/Code/User/snippets/a.json`]) {
    put(path)
    expect(isHidden(scope, join(home, path)), path).toBe(false)
  }
})

it("keeps the key in a project's configuration from the file tools", async () => {
  const child = makeChild()
  for (const path of [...PROJECT_FILES, 'open']) child.put(path, withKey())
  for (const path of PROJECT_FILES)
    expect((await child.call('read_file', { path })).text).toMatch(/appears to hold a key and is not in git/)
  expect((await child.call('grep', { pattern: 'needle' })).text).toMatch(/^open:1:[^\n]*$/)
  expect((await child.call('glob', { pattern: '**' })).text).toBe('open')
})

it('hides it above the workspace, in allowedRoots, behind a link and from a worktree', () => {
  const child = makeChild({ workspace: 'all/project', cwd: 'data/worktrees/one', allowedRoots: ['library'] })
  const files = ['all/.mcp.json', 'all/project/.mcp.json', 'library/opencode.json', 'all/project/servers.json']
  for (const path of files) child.put(join(child.home, path), withKey())
  child.link(join(child.home, 'all/project/.cursor/mcp.json'), '../servers.json')
  for (const path of files) expect(isHidden(child.scope, join(child.home, path)), path).toBe(true)
})

it.each([
  [true, '[mcp_servers.subagent.env]\nOPENAI_API_KEY = "dummy-key"'],
  [true, '{"env": {"LAB": "swordfish"}}'],
  [true, '{"headers": {"Authorization": "Bearer dummy"}}'],
  [true, '{"args": ["--api-key",\n    "dummy-key"]}'],
  [true, '{"args": ["postgres://me:dummy@localhost/db"]}'],
  [true, `{"url": "https://example.com/mcp/${'a1'.repeat(16)}"}`],
  [true, `{"args": ["server.js", "key_${'a1'.repeat(16)}"]}`],
  [false, `{"permissions": {"allow": ["Bash(git show ${'a1'.repeat(20)})"]}}`],
  [false, `{"permissions": {"allow": ["Bash(git diff ${'a1'.repeat(20)}..${'b2'.repeat(20)})"]}}`],
  [true, `{"permissions": {"allow": ["Bash(curl -u me:${'a1'.repeat(20)})"]}}`],
  [true, `{"permissions": {"allow": ["Bash(git push && deploy --token ${'a1'.repeat(20)})"]}}`],
  [true, '{"command": "sh", "args": ["-c", "npx server --api-key dummy-key"]}'],
  [false, '{"command": "sh", "args": ["-c", "npx server --no-auth --verbose --api-key $LAB"]}'],
  [true, `{"env": {"NOTION": "Bearer ntn_${'a1'.repeat(16)}"}}`],
  [true, `MAPS_API=${'a1'.repeat(16)}`],
  [false, '{"vim.leaderKey": "<space>"}'],
  [false, withKey('${ANTHROPIC_API_KEY}')],
  [false, withKey('$ANTHROPIC_API_KEY')],
  [false, withKey('{env:ANTHROPIC_API_KEY}')],
  [false, '{"headers": {"Authorization": "Bearer ${input:token}"}}'],
  [false, '{"inputs": [{"id": "api-key", "password": true}]}'],
  [false, '{"env": {"MAX_THINKING_TOKENS": "32000"}, "permissions": {"allow": ["Bash(npm test)"]}}'],
])("hides a project's file only if it spells out a key: %s for %s", (hidden, text) => {
  const { scope, put, at } = makeChild()
  scope.context.settings = settings.parse({ endpoints: { lab: { apiKeyEnv: 'LAB' } } })
  put('.mcp.json', text)
  expect(isHidden(scope, at('.mcp.json'))).toBe(hidden)
})

it("hides the backup of a project's file, with or without the original", () => {
  const { scope, put, at } = makeChild()
  put('.mcp.json.bak', withKey())
  expect(isHidden(scope, at('.mcp.json.bak'))).toBe(true)
  put('.mcp.json', '{}')
  expect(isHidden(scope, at('.mcp.json.bak'))).toBe(true)
})

it("hides a user's file that a dotfiles repository tracks, once a key is pasted into it", () => {
  const { scope, put, at, link, home } = makeChild()
  put('dotfiles/cursor.json', '{}')
  link(join(home, '.cursor/mcp.json'), at('dotfiles/cursor.json'))
  git(scope.cwd, 'init')
  git(scope.cwd, 'add', '.')
  Object.assign(scope.context.env, pathWith())
  expect(isHidden(scope, at('dotfiles/cursor.json'))).toBe(false)
  put('dotfiles/cursor.json', withKey())
  expect(isHidden(scope, at('dotfiles/cursor.json'))).toBe(true)
})

it('follows git as a file is added and removed, and runs nothing that the repository names', () => {
  const { scope, put, at } = makeChild()
  put('.mcp.json', withKey())
  git(scope.cwd, 'init')
  expect(isHidden(scope, at('.mcp.json'))).toBe(true)
  git(scope.cwd, 'add', '.')
  git(scope.cwd, 'config', 'core.fsmonitor', `: > ${at('ran')};:`)
  Object.assign(scope.context.env, pathWith())
  expect(isHidden(scope, at('.mcp.json'))).toBe(false)
  expect(existsSync(at('ran'))).toBe(false)
  git(scope.cwd, 'rm', '--cached', '.mcp.json')
  expect(isHidden(scope, at('.mcp.json'))).toBe(true)
})

for (const sandbox of ['read-only', 'workspace-write'] as const) {
  sandboxTest(`a ${sandbox} command reads no pasted key, and git works beside tracked configuration`, async () => {
    const child = makeShell({ sandbox })
    child.put('.mcp.json', withKey('your key'))
    child.put('dotfiles/gemini.json', '{}')
    child.link('../.gemini/settings.json', child.at('dotfiles/gemini.json'))
    git(child.scope.cwd, 'init')
    git(child.scope.cwd, 'add', '.')
    git(child.scope.cwd, 'commit', '-m', 'Start')
    mkdirSync(child.at('app'))
    const hidden = ['.cursor/mcp.json', `../${APPLICATIONS}/Code/User/mcp.json`, '../.config/opencode/opencode.json']
    for (const path of [...hidden, 'open']) child.put(path, withKey())

    expect((await child.run(`grep -ls needle '${hidden.join("' '")}' open; true`)).text).toBe('open')
    const { text } = await child.another('app').run('git diff HEAD && git status -suno && cat ../.mcp.json')
    expect(text).toBe(withKey('your key').trim())
  })
}
