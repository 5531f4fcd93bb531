import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { checkSandbox } from '../../src/cli/doctor/machine.ts'
import { makeTempFolder } from '../../src/providers/in-process/shell/cleanup.ts'
import { runOnce } from '../../src/providers/in-process/shell/run-once.ts'
import { findWindowsShell } from '../../src/providers/in-process/shell/windows/find.ts'
import { powerShellLine } from '../../src/providers/in-process/shell/windows/powershell.ts'
import { runCommandLine } from '../../src/providers/in-process/shell/run.ts'
import { OutputBuffer } from '../../src/providers/in-process/shell/output.ts'
import { locateProgram } from '../../src/runtime/util/find-program.ts'
import { isRunning } from '../../src/runtime/util/is-running.ts'
import { programFolders } from '../../src/runtime/util/program-folders.ts'
import { context, delegate, script } from '../shell/child.ts'
import { createRepository } from '../support/repository.ts'
import { createWorld, type World } from '../support/world.ts'

const folders = [join(dirname(process.execPath), 'powershell'), ...programFolders(process.env)]
const PWSH = locateProgram('pwsh', { env: process.env, workspace: process.cwd() }, folders) as string

/** A machine with PowerShell 7 and no Git. Wine lacks the library for .NET's cultures. */
function withPowerShell(world: World) {
  return {
    PATH: `${dirname(PWSH)};${world.env.Path}`,
    PROGRAMFILES: world.home,
    DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: '1',
    POWERSHELL_TELEMETRY_OPTOUT: '1',
  }
}

// One server shows all of this, since each start of Node or PowerShell takes seconds under Wine.
test('setup, commands and checks run only while the user consents, and nothing else gains rights', async () => {
  const prompts: string[] = []
  const world = await createWorld({
    script: (seen) => (prompts.push(seen.system), script(seen)),
    settings: { worktree: { setup: 'echo ready > made' }, limits: { waitSeconds: 600 } },
  })
  delete world.env.SUBAGENT_WINDOWS_COMMANDS
  const git = createRepository(world, {
    // As npm's own, which PowerShell prefers to npm.cmd.
    'tools/npm.ps1': 'node test.cjs $args\nexit $LASTEXITCODE',
    // It leaves a process whose parent is gone.
    'test.cjs': `const { pid } = require('child_process').spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { detached: true, stdio: 'ignore' })
      console.error('é ✓ 日本', pid); process.exit(Number(process.argv[2]))`,
  })
  const host = await world.server({ env: { ...withPowerShell(world), NPM_TOKEN: 'dummy-secret' } })

  const fix = `set "windowsCommands" in ${world.settingsFile} to true`
  const refused = await delegate(host, ['echo ran'])
  expect(refused.outputs).toEqual([expect.stringContaining('There is no tool named "shell"')])
  expect(refused.result.notes).toEqual([expect.stringContaining(fix)])
  expect(prompts[0]).toContain('You cannot run commands, because Windows has no sandbox for commands')
  expect((await host.call('subagent', { prompt: '[]', check: 'npm test' })).text).toContain(fix)
  expect(checkSandbox({ ...context, settingsFile: world.settingsFile }).message).toContain(fix)

  await world.cli(['setup', 'claude-desktop', '--write', '--no-install-sdk', '--windows-commands'])
  const reader = await delegate(host, ['echo ran'], { sandbox: 'read-only' })
  expect(reader.result.notes).toEqual([expect.stringContaining('a read-only child runs none')])

  const outside = join(world.home, 'outside.txt')
  const steps = [
    `'"ü" %PATH%'; "[$env:NPM_TOKEN]"; Test-Path $TMPDIR; tools/npm 3`,
    ...[outside, 'b.txt'].map((path) => ({ name: 'write_file', input: { path, content: 'x' } })),
  ]
  const check = 'Get-Content made && Get-Content b.txt'
  const { agent_id, result, text } = await host.call('subagent', {
    prompt: JSON.stringify(steps),
    worktree: true,
    check,
  })
  expect(result, text).toMatchObject({ check: { passed: true }, changed_files: ['b.txt'] })
  const [printed] = JSON.parse(result.output)
  expect(printed).toContain('"ü" %PATH%\n[]\nTrue\n')
  expect(printed).toContain('[Exit status 3.]')
  const [, orphan] = /é ✓ 日本 (\d+)/.exec(printed) ?? expect.fail(printed)
  await expect.poll(() => isRunning(Number(orphan))).toBe(false)
  expect(existsSync(outside)).toBe(false)

  world.write('tools/npm.ps1', '')
  git('commit', '-am', 'Go on')
  const landed = await host.call('land_agent', { agent_id })
  expect(landed.structured, landed.text).toMatchObject({ landed: true, check: { passed: true } })
})

test('a command of our own needs no shell, and the folder of a killed runtime goes with the next', async () => {
  const world = await createWorld()
  const ours = { ...context, env: world.env, workspace: world.workspace, dataDir: world.dataDir }
  const scope = { cwd: world.workspace, sandbox: 'full-access', context: ours, depth: 1, seconds: 600 } as const
  const command = { args: ['git', 'stripspace'] as [string, string], input: Buffer.from('é & %OS%  ') }
  const outcome = await runOnce({ ...scope, command, signal: new AbortController().signal })
  expect(outcome).toEqual({ passed: true, output: 'é & %OS%' })

  const [living, killed] = [process.pid, 99_999_996].map((pid) => world.write(`subagent-shell-${pid}-abc123/0/a`, ''))
  await makeTempFolder(world.workspace).remove()
  await expect.poll(() => existsSync(join(killed, '../..'))).toBe(false)
  expect(existsSync(living)).toBe(true)
})

test('&& and || work in a PowerShell that lacks them, and a stop ends what the command started', async () => {
  const world = await createWorld()
  world.write('wait.cjs', `console.log('pid', process.pid, '.'); setInterval(() => {}, 1000)`)
  const text = `echo 'a && b' && node -e 'process.exit(2)' && echo skipped; "$? $LASTEXITCODE"
    Write-Error '' -ErrorAction Ignore && echo skipped || echo rescued # && no
    node wait.cjs`
  const line = powerShellLine({ name: 'Windows PowerShell 5.1', path: PWSH }, text, world.home)
  const stop = new AbortController()
  const output = new OutputBuffer(1000, (printed) => printed.includes('pid') && stop.abort())
  const machine = withPowerShell(world)
  // As in Claude Desktop, the PATHEXT names no program.
  const env = { ...world.env, ...machine, PATH: dirname(process.execPath), PATHEXT: '.CPL', NO_COLOR: '1' }
  const options = { cwd: world.workspace, env, output, signal: stop.signal, onRunning() {} }
  expect(await runCommandLine(line, options)).toBe('aborted')
  const [, pid] = /^a && b\nFalse 2\nrescued\npid (\d+) \.$/.exec(output.text(1000)) ?? expect.fail(output.text(1000))
  await expect.poll(() => isRunning(Number(pid))).toBe(false)
})

test("Git's bash is found off the PATH, and never WSL's or the workspace's", async () => {
  const world = await createWorld()
  const put = (...paths: string[]) => paths.forEach((path) => world.write(join(world.home, path), ''))
  const Path = [world.workspace, join(world.home, 'Microsoft/WindowsApps'), join(world.home, 'Tools/Git/cmd')].join(';')
  const env = { ...world.env, Path, ProgramFiles: world.home }
  const find = () => findWindowsShell({ ...context, env, workspace: world.workspace })
  world.write('bash.exe', '')
  world.write('pwsh.exe', '')
  put('Microsoft/WindowsApps/bash.exe')
  expect(find()?.name).toBe('Windows PowerShell 5.1')
  put('PowerShell/7/pwsh.exe')
  expect(find()?.name).toBe('PowerShell 7')
  put('Tools/Git/cmd/git.exe', 'Tools/Git/bin/bash.exe', 'Tools/Git/usr/bin/bash.exe')
  expect(find()).toEqual({ name: 'Git Bash', path: join(world.home, 'Tools/Git/bin/bash.exe') })
})
