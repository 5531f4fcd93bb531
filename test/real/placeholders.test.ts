import { execFile } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { dirname } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { git, makeShell } from '../shell/child.ts'
import { installed } from './installed.ts'

test.each([
  ['opencode', 'opencode', 'debug config'],
  ['claude-code', 'claude', 'mcp list'],
  ['codex', 'codex', 'mcp list'],
  ['gemini', 'gemini', 'mcp list'],
])("%s reads a checkout's settings without a complaint while a command runs there", async (folder, name, args) => {
  const child = makeShell()
  const cwd = child.at('.')
  git(cwd, 'init')
  const env = {
    HOME: child.home,
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    GEMINI_CLI_TRUST_WORKSPACE: 'true',
    OPENCODE_DISABLE_MODELS_FETCH: '1',
    OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
    // opencode tries to install its plugin library at each start.
    npm_config_offline: 'true',
  }
  await child.run('sleep 600', { background: true })
  expect(readdirSync(cwd)).toContain('opencode.json')

  const program = installed(`${folder}/node_modules/.bin/${name}`)
  const { stdout, stderr } = await promisify(execFile)(program, args.split(' '), { cwd, env })

  expect(stdout + stderr).toMatch(/No MCP servers configured|"\$schema"/)
  expect(stdout + stderr).not.toMatch(/error|invalid/i)
  expect(git(cwd, 'status', '--short')).toBe('')
  expect((await child.run(undefined, { job: 1 })).text).toContain('[Job 1 is running.]')
})
