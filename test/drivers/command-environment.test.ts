import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { commandEnvironment } from '../../src/providers/command-environment.ts'
import { sandboxNotes } from '../../src/providers/dsh-sdk/sandbox.ts'
import { startupFiles } from '../../src/providers/startup-files.ts'
import type { Launch } from '../../src/runtime/contract/provider.ts'
import { writeRecord } from '../../src/runtime/ready/record.ts'
import { needs } from '../support/needs.ts'
import { makeChild } from '../workspace/child.ts'

const bash = (args: string[], env: object) =>
  execFileSync('bash', ['--norc', ...args], { env: { PATH: '/usr/bin:/bin', ...env }, encoding: 'utf8' })

function temporaryOf({ home }: ReturnType<typeof makeChild>): string {
  mkdirSync(join(home, 'tmp'))
  return join(home, 'tmp')
}

describe.skipIf(process.platform === 'win32')("a command's shell", () => {
  test("trades the parent's virtual environment for the worktree's, which no variable puts on the PATH", async () => {
    const child = makeChild({ cwd: "it's data/worktrees/one", dataDir: "it's data", programs: ['project/.venv/bin'] })
    const { cwd, context } = child.scope
    for (const folder of [cwd, context.workspace]) child.put(join(folder, '.venv/pyvenv.cfg'))
    const moves = [{ from: context.workspace, to: cwd }]
    await writeRecord(cwd, { moves, environments: [], pythonPath: [], included: [] })
    const environment = commandEnvironment(child.scope)

    const env = { PATH: `/added:${context.env.PATH}:/usr/bin:/bin`, GIT_DIR: '/users' }
    const printed = bash(['-c', `${environment.script()}; echo "$PATH $GIT_DIR$GIT_EDITOR"`], env)

    expect(printed).toBe(`${cwd}/.venv/bin:/added:/usr/bin:/bin true\n`)
    expect(environment.variables()).not.toHaveProperty('PATH')
  })

  test("runs our script once, after the user's own, and a launcher of the program does not", () => {
    const child = makeChild()
    child.put('users', 'export SEEN=users')
    child.put('launcher', 'echo "launcher:$SEEN"; bash -c \'echo $SEEN; SEEN=kept bash -c "echo \\$SEEN"\'; true')
    const options = { folder: child.at('$odd `name`'), env: {}, reachProgram: true }
    const env = startupFiles('export SEEN=$SEEN+ours', options)
    const chained = startupFiles('SEEN=$SEEN+ours', { folder: child.at('b'), env: { BASH_ENV: child.at('users') } })

    expect(bash([child.at('launcher')], env)).toBe('launcher:\n+ours\nkept\n')
    expect(bash(['-c', 'echo "launcher:$SEEN"'], env)).toBe('launcher:\n')
    expect(bash(['-c', 'echo $SEEN'], chained)).toBe('users+ours\n')
  })

  test('gets caches of its own in a sandbox, except one that it may write', () => {
    const child = makeChild({ writableRoots: ['.npm'] })
    const temporary = temporaryOf(child)
    const variables = commandEnvironment(child.scope, temporary).variables()
    expect(variables.UV_CACHE_DIR).toContain(temporary)
    expect(variables).not.toHaveProperty('npm_config_cache')
    const free = commandEnvironment({ ...child.scope, sandbox: 'full-access' }, temporary).variables()
    expect(free).not.toHaveProperty('UV_CACHE_DIR')
  })

  test('starts although a file that names the package manager is a pipe', () => {
    needs('FIFOs')
    const child = makeChild()
    mkdirSync(child.at('node_modules'))
    execFileSync('mkfifo', ['package.json', 'yarn.lock', 'node_modules/.modules.yaml'].map(child.at))
    const { npm_config_global_pnpmfile } = commandEnvironment(child.scope, temporaryOf(child)).variables()
    expect(existsSync(npm_config_global_pnpmfile)).toBe(true)
  })
})

test('a child on DeepSeek Harness has notes on what its sandbox withholds', () => {
  const { scope, put } = makeChild({ cwd: 'data/worktrees/one', writableRoots: ['cache'] })
  put('../../clones/one/git/HEAD')
  const notesFor = (sandbox: string) => sandboxNotes({ ...scope, sandbox, descriptor: scope } as unknown as Launch)
  expect(notesFor('workspace-write').join()).toMatch(/writableRoots does not reach.*cannot commit/)
  expect(notesFor('full-access')).toEqual([])
})
