import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { copyFileSync, existsSync, linkSync, mkdirSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { isRunning } from '../../src/runtime/util/is-running.ts'
import { DenyRules } from '../../src/providers/claude-code/rules.ts'
import { withheldBy } from '../../src/providers/claude-code/withheld.ts'
import { policyOf } from '../../src/providers/policy.ts'
import { childEnvironment } from '../../src/providers/subprocess/environment.ts'
import { JobKeeper } from '../../src/providers/subprocess/job-keeper.ts'
import { spawnWatched } from '../../src/providers/subprocess/spawn.ts'
import { gitIn } from '../../src/runtime/git/git.ts'
import { commandLine } from '../../src/runtime/util/command-line.ts'
import { windowsPowerShell } from '../../src/runtime/util/powershell.ts'
import { createWorld } from '../support/world.ts'

const NODE_FOLDER = dirname(process.execPath)
/** Wine's own PowerShell runs nothing. */
const PWSH = join(NODE_FOLDER, 'powershell/pwsh.exe')
const AWKWARD = ['', 'a b', 'say "hi" & echo no', '%OS%', '!OS!', '^|<>()', 'back\\', 'slash\\"quote', 'Zoë']

/** Has npm write the `.cmd` for a script, as an install does. */
async function npmShim(script: string, shim: string): Promise<string> {
  await createRequire(join(NODE_FOLDER, 'node_modules/npm/package.json'))('cmd-shim')(script, shim)
  return `${shim}.cmd`
}

function nodeAs(path: string): void {
  mkdirSync(dirname(path), { recursive: true })
  try {
    linkSync(process.execPath, path)
  } catch {
    copyFileSync(process.execPath, path)
  }
}

test("a repository's git.exe is not run, and a git that is not on the PATH is found", async () => {
  const world = await createWorld()
  const programs = join(world.root, 'Program Files')
  const env = { ...world.env, Path: `.;;${world.workspace}`, ProgramFiles: programs }
  // Node takes git's first argument for a script.
  world.write('config', 'console.error(`ran ${process.execPath} with ${process.env.SystemRoot}`); process.exit(1)')
  nodeAs(join(world.workspace, 'git.exe'))

  await expect(gitIn(world.workspace, env)).rejects.toThrow('git-scm.com')

  const installed = join(programs, 'Git/cmd/git.exe')
  nodeAs(installed)
  await expect(gitIn(world.workspace, env)).rejects.toThrow(`ran ${installed} with ${world.env.SystemRoot}`)
})

test("a variable's name counts in any case: for the guard of the PATH, for keys, and when two are merged", async () => {
  const endpoints = { lab: { api: 'openai-chat', baseUrl: 'http://127.0.0.1:1', apiKeyEnv: 'Lab_Id' } } as const
  const providers = { codex: { passEnv: ['my_token'], env: { mode: 'ours' } } }
  const world = await createWorld({ settings: { endpoints, providers } })
  const tools = join(world.workspace, 'tools')
  const given = { Path: tools, lab_ID: 'dummy', My_Token: 'passed', Mode: 'theirs', TF_VAR_region: 'x' }
  const context = await contextSource({ env: { ...world.env, ...given }, cwd: world.workspace })()
  const sandbox = 'workspace-write'

  const { why } = policyOf({ cwd: context.workspace, sandbox, context }).write('tools\\git.exe')
  const env = childEnvironment({ context, depth: 1, sandbox }, context.settings.providers.codex ?? {})

  expect(why).toContain('PATH')
  expect(env).toMatchObject({ MY_TOKEN: 'passed', MODE: 'ours', TF_VAR_region: 'x' })
  expect(
    Object.keys(env)
      .filter((name) => /^(path|lab_id|mode)$/i.test(name))
      .sort(),
  ).toEqual(['MODE', 'PATH'])
})

test("npm's shims start without cmd, so that arguments stay text and the current folder supplies no node", async () => {
  const world = await createWorld()
  const print = 'console.log(JSON.stringify([process.execPath, ...process.execArgv, ...process.argv.slice(2)]))'
  const script = world.write(join(world.home, 'npm/cli.js'), `#!/usr/bin/env -S node --no-warnings\n${print}`)
  nodeAs(join(world.workspace, 'node.exe'))
  const args = [...AWKWARD, 'two\nlines', 'x'.repeat(9000)]

  const shim = await npmShim(script, join(world.home, 'npm/agent'))
  const program = spawnWatched(shim, args, { cwd: world.workspace, env: world.env })

  expect(JSON.parse(await text(program.stdout))).toEqual([process.execPath, '--no-warnings', ...args])
  expect((await program.exited).code).toBe(0)
  expect(commandLine(join(NODE_FOLDER, 'npx.cmd'), ['-y'], {})).toMatchObject({
    file: process.execPath,
    args: [join(NODE_FOLDER, 'node_modules/npm/bin/npx-cli.js'), '-y'],
  })
})

test("any other batch file runs in the system's cmd, with each argument in quotes", async () => {
  const world = await createWorld()
  const batch = world.write('my agent.bat', '@echo %1\r\n')

  const { file, args } = commandLine(batch, ['a"&b', '%OS%', 'c\\'], { ComSpec: 'cmd.exe' })

  expect(file).toBe(join(process.env.SystemRoot as string, 'System32/cmd.exe'))
  expect(args.at(-1)).toBe(`""${batch}" "a""&b" "%%cd:~,%OS%%cd:~,%" "c\\\\""`)
  const program = spawnWatched(batch, ['a & b'], { cwd: world.workspace, env: world.env })
  expect((await text(program.stdout)).trim()).toBe('"a & b"')
  await program.exited
  expect(() => commandLine(batch, ['a\nb'], {})).toThrow('line break')
})

test('a Codex from npm runs a child, unless its sandbox cannot hide files', async () => {
  const world = await createWorld()
  const fake = new URL('../drivers/fake-codex.js', import.meta.url)
  const folder = join(world.env.APPDATA as string, 'npm')
  await npmShim(world.write(join(folder, 'codex.js'), `#!/usr/bin/env node\nimport('${fake}')`), join(folder, 'codex'))
  const seen = join(world.root, 'seen')
  const unready = { driver: 'codex', command: 'codex', env: { Fault: 'not set up' } } as const
  world.setSettings({ providers: { unready } })
  // Wine cannot start a process through WMI, so there the usual launch follows.
  const host = await world.server({ env: { SEEN: seen, SUBAGENT_LEAVE_JOB: '1' } })

  const refused = await host.call('subagent', { prompt: 'hello', provider: 'unready' })
  expect(refused.text).toMatch(/elevated sandbox.*providers\.unready\.sandbox/)
  expect(readFileSync(seen, 'utf8')).not.toContain('thread/start')

  const { result } = await host.call('subagent', { prompt: 'hello', provider: 'codex' })
  expect(result).toMatchObject({ stop_reason: 'completed' })
})

test("Claude Code's deny rules hold, however they spell a drive", async () => {
  const world = await createWorld()
  const secret = world.write('keys/a.pem', '')
  const posix = secret.replaceAll('\\', '/').replace(/^(\w):/, (_, drive) => `//${drive.toLowerCase()}`)
  const contents = [
    ...[posix, secret, '//**/*.pem'].map((path) => ({ permissions: { deny: [`Read(${path})`] } })),
    { sandbox: { filesystem: { denyRead: [secret] } } },
  ]

  for (const content of contents) {
    const file = { kind: 'user' as const, path: 'settings.json', content, anchors: [world.home] }
    const rules = new DenyRules({ files: [file], folders: [world.workspace] }, world.home)
    expect((await withheldBy(rules, new AbortController().signal)).unreadable).toEqual([secret])
  }
})

test('what a program leaves running ends with its tree, and with the keeper', async () => {
  const dotnet = { DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: '1', POWERSHELL_TELEMETRY_OPTOUT: '1' }
  const keeper = new JobKeeper((script, env) => ({
    ...windowsPowerShell(script, { ...env, ...dotnet, POWERSHELL_UPDATECHECK: 'Off' }),
    ...(existsSync(PWSH) && { file: PWSH }),
  }))
  onTestFinished(() => keeper.close())
  const leave = `const left = require('node:child_process').spawn(process.execPath, ['-e', 'setTimeout(() => {}, 100000)'], { detached: true, stdio: 'ignore', windowsHide: true })
    left.unref(); console.log(left.pid); process.stdin.resume()`
  async function tree() {
    const root = spawn(process.execPath, ['-e', leave], { windowsHide: true })
    const end = keeper.hold(root)
    return { root, end, left: Number(await once(root.stdout, 'data')) }
  }
  const [first, second, barrier] = [await tree(), await tree(), await tree()]
  expect(await keeper.ready).toBe(true)
  // The keeper answers in order, so after this it holds the other two.
  await barrier.end()

  first.root.stdin.end()
  await once(first.root, 'exit')
  expect(isRunning(first.left)).toBe(true)
  await first.end()
  expect([barrier.left, first.left, second.left].map(isRunning)).toEqual([false, false, true])

  keeper.close()
  await expect.poll(() => [second.root.pid as number, second.left].map(isRunning)).toEqual([false, false])
})
