import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { delimiter, dirname, join, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { describe, expect, onTestFinished, test } from 'vitest'
import { checkWindowsSandbox } from '../../src/providers/codex/windows-sandbox.ts'
import { findProgram, withOwnInterpreter } from '../../src/providers/subprocess/find.ts'
import { JobKeeper } from '../../src/providers/subprocess/job-keeper.ts'
import { findGit } from '../../src/runtime/git/program.ts'
import { commandLine } from '../../src/runtime/util/command-line.ts'
import { readShim } from '../../src/runtime/util/npm-shim.ts'
import { programFolders } from '../../src/runtime/util/program-folders.ts'
import { needs } from '../support/needs.ts'
import { homeVariables, WINDOWS } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

function pretend(name: 'platform' | 'execPath', value: string) {
  const real = process[name]
  Object.defineProperty(process, name, { value })
  onTestFinished(() => void Object.defineProperty(process, name, { value: real }))
}

async function machine() {
  const world = await createWorld()
  const { workspace, home, settingsFile } = world
  const program = (path: string, text = '#!/bin/sh\n') => {
    needs('a POSIX shell')
    chmodSync(world.write(path, text), 0o755)
    return path
  }
  const contextWith = (...folders: string[]) => ({
    workspace,
    settingsFile,
    env: { ...homeVariables(home), PATH: folders.join(delimiter) },
  })
  return { world, workspace, home, program, contextWith }
}

test('no source file starts a program by a bare name, looks one up by itself, or lets a window open', () => {
  const src = fileURLToPath(new URL('../../src', import.meta.url))
  const files = readdirSync(src, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.ts'))
  const texts = files.map((name) => [name.replaceAll(sep, '/'), readFileSync(join(src, name), 'utf8')] as const)
  const having = (pattern: RegExp, unless?: RegExp) =>
    texts.flatMap(([name, text]) => (pattern.test(text) && !unless?.test(text) ? name : []))

  expect(having(/\b(spawn|execFile|spawnWatched)(Sync)?\(\s*['"`](?!\/)|\bshell: true/)).toEqual([])
  expect(having(/import \{[^}]*\b(exec|execSync|fork)\b[^}]*\} from 'node:child_process'/)).toEqual([])
  expect(having(/from '(which|cross-spawn)'/)).toEqual(['runtime/util/find-program.ts'])
  // The exceptions start only programs that Windows does not have.
  const starts = /import \{[^}]*\b(spawn|execFile)(Sync)?\b[^}]*\} from 'node:child_process'/
  expect(having(starts, /windowsHide|[cC]ommandLine\b|'\/bin\/|bwrap|mkfifo/)).toEqual([])
  expect(() => commandLine('git', [], {})).toThrow('not the full path')
})

describe.skipIf(WINDOWS)('finding a program', () => {
  test("a bare name never gives the workspace's program, unless the settings add its folder", async () => {
    const { workspace, home, program, contextWith } = await machine()
    const theirs = program(join(workspace, 'node_modules/.bin/agent'))
    mkdirSync(join(home, 'bin'))
    symlinkSync(theirs, join(home, 'bin/agent'))
    symlinkSync(dirname(theirs), join(home, 'linked'))
    const context = contextWith('', '.', 'node_modules/.bin', dirname(theirs), join(home, 'bin'), join(home, 'linked'))

    expect(findProgram('agent', context)).toMatchObject({ passedOver: theirs })
    expect(findProgram('agent', context, { PATH: context.env.PATH }).path).toBeUndefined()
    expect(findProgram('agent', contextWith('/usr/bin'), { PATH: dirname(theirs) }).path).toBe(theirs)
    expect(findProgram(theirs, context).path).toBe(theirs)
    expect(findProgram('agent', { ...context, workspace: join(workspace, 'package') }).path).toBeUndefined()
    const installed = program(join(home, '.volta/bin/agent'))
    expect(findProgram('agent', context).path).toBe(installed)
    expect(findProgram('agent', { ...context, workspace: home }).path).toBe(theirs)
  })

  test('git and its helpers come from no checkout, wherever git runs, but from a home that is one', async () => {
    const { world, workspace, home, program, contextWith } = await machine()
    for (const folder of [workspace, home]) mkdirSync(join(folder, '.git'), { recursive: true })
    const [theirs, own] = [program(join(workspace, 'bin/git')), program(join(home, 'bin/git'))]
    const clone = dirname(world.write(join(world.root, 'clone/a'), ''))

    const { path, env } = findGit(clone, contextWith(dirname(theirs), dirname(own)).env)

    expect(path).toBe(own)
    expect(env.PATH).not.toContain(workspace)
  })

  test("Apple's stub of git is not run without the developer tools", async () => {
    const { world, workspace, home, program, contextWith } = await machine()
    pretend('platform', 'darwin')
    const tools = join(world.root, 'tools')
    const env = { ...contextWith('/usr/bin').env, DEVELOPER_DIR: tools }
    const hasAnother = programFolders({ ...env, PATH: '/none' }).some(
      (each) => findProgram(join(each, 'git'), contextWith()).path,
    )

    if (!hasAnother) expect(() => findGit(workspace, env)).toThrow('xcode-select --install')
    const other = program(join(home, '.local/bin/git'))
    expect(findGit(workspace, env).path).not.toBe('/usr/bin/git')
    program(join(tools, 'usr/bin/git'))
    expect([findGit(workspace, env).path, findGit(workspace, { ...env, PATH: dirname(other) }).path]).toEqual([
      '/usr/bin/git',
      other,
    ])
  })

  test("in a desktop app, a program from npm runs on nvm's default Node, and never on the workspace's", async () => {
    const { workspace, home, program, contextWith, world } = await machine()
    pretend('execPath', '/Applications/Claude.app/Contents/MacOS/Claude')
    for (const version of ['v20.19.0', 'v22.9.0', 'v22.12.0', 'v24.1.0'])
      program(join(home, `.nvm/versions/node/${version}/bin/node`), `#!/bin/sh\necho ${version}\n`)
    world.write(join(home, '.nvm/alias/default'), '22\n')
    program(join(home, '.nvm/versions/node/v22.12.0/bin/agent'), '#!/usr/bin/env -S node --no-warnings\n')
    program(join(workspace, 'bin/node'), '#!/bin/sh\necho theirs\n')
    const context = contextWith(join(workspace, 'bin'), join(workspace, '.venv/bin'))

    const { path = '' } = findProgram('agent', context)
    const env = withOwnInterpreter(path, { PATH: programFolders(context.env).join(delimiter) }, context)

    expect(execFileSync(path, { env, encoding: 'utf8' })).toBe('v22.12.0\n')
    expect(env.PATH).toContain('.venv')
    expect(env.PATH).not.toContain('Claude.app')
    const orphan = program(join(home, 'agent'), '#!/usr/bin/env node\n')
    expect(() => withOwnInterpreter(orphan, context.env, context)).toThrow(/script for node.*nodejs\.org/)
  })

  test("a program's commands keep the project's environment, also where that has a Node or is the only one", async () => {
    const { workspace, home, program, contextWith } = await machine()
    const [theirs, own] = [join(workspace, '.venv/bin'), join(home, 'bin')]
    const [node] = [theirs, own].map((folder) => program(join(folder, 'node')))
    program(join(theirs, 'python'))
    const script = program(join(home, 'agent'), '#!/usr/bin/env node\n')
    const pathOf = (path: string, ...folders: string[]) =>
      withOwnInterpreter(path, contextWith(...folders).env, contextWith(...folders)).PATH?.split(delimiter)

    expect(pathOf(script, theirs, own, '/none')).toEqual([own, theirs, '/none'])
    expect(pathOf(program(join(home, 'compiled'), '\x7fELF'), theirs, own)).toEqual([theirs, own])
    expect(pathOf(program(join(theirs, 'server'), '#!/usr/bin/env python\n'), theirs, own)).toEqual([theirs, own])
    expect(() => pathOf(script, theirs)).toThrow(`${node}, is the workspace's`)
    pretend('execPath', node!)
    expect(pathOf(script, theirs, own)).toEqual([theirs, own])
  })
})

test('a PowerShell that the system refuses to start fails no program', async () => {
  // Node throws for this name as it does for a program that a policy forbids.
  const keeper = new JobKeeper(() => ({ file: '\0', args: [], options: { env: {}, windowsHide: true } }))
  const root = spawn(process.execPath, ['--version'], { stdio: 'ignore' })
  const end = keeper.hold(root)
  await once(root, 'exit')

  await end()

  expect(await keeper.ready).toBe(false)
})

test("pnpm's shim is read, and a batch file that does more is left to cmd", () => {
  const start = (node: string) => `  ${node}  "%~dp0\\global\\agent\\cli.js" %*`
  const lines = ['@SETLOCAL', '@IF NOT DEFINED NODE_PATH (', '  @SET "NODE_PATH=C:\\store"', ') ELSE (', ')']
  lines.push('@IF EXIST "%~dp0\\node.exe" (', start('"%~dp0\\node.exe"'), ') ELSE (', start('node'), ')', '')

  expect(readShim(lines.join('\r\n'), 'bin')).toEqual({
    target: join('bin/global/agent/cli.js'),
    nodeFlags: [],
    nodePath: 'C:\\store',
  })
  expect(readShim(['SET PROFILE=work', ...lines].join('\r\n'), 'bin')).toBeUndefined()
})

test.for([
  ['elevated', 'ready', undefined],
  ['elevated', 'updateRequired', 'is not set up'],
  ['unelevated', 'ready', 'switches off'],
  [undefined, 'notConfigured', 'is not set up'],
] as const)(
  'on Windows, a Codex whose sandbox is %s and %s runs a confined child only if it can hide files',
  async ([sandbox, status, why]) => {
    pretend('platform', 'win32')
    const request = async (method: string) =>
      method === 'config/read' ? { config: { windows: { sandbox } } } : { status }

    const outcome = await checkWindowsSandbox({ request }, 'codex', { env: {}, settingsFile: 'file' }).catch(String)

    expect(outcome).toEqual(why && expect.stringContaining(why))
  },
)
