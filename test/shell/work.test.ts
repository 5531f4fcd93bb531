import { chmodSync, existsSync, readdirSync, readFileSync, realpathSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { runtimeStatus } from '../../src/daemon/control.ts'
import { createWorld } from '../support/world.ts'
import { findPrograms } from '../../src/providers/in-process/shell/programs.ts'
import { settings } from '../../src/runtime/contract/settings.ts'
import {
  context,
  commitFiles,
  delegate,
  expectWithheld,
  git,
  makeShell,
  pause,
  processesWith,
  sandboxTest,
  script,
} from './child.ts'

sandboxTest('a child finds a failing test, fixes it and reruns it, and the settlement names the file', async () => {
  const world = await createWorld({ script })
  commitFiles(world, {
    '.gitignore': '*.log\n',
    'sum.sh': 'sum() { echo $(($1 - $2)); }\n',
    'test.sh': '. ./sum.sh; date > test.log; [ "$(sum 2 3)" = 5 ] && echo PASS || { echo FAIL sum >&2; exit 1; }\n',
  })
  const before = readdirSync(world.workspace)

  const { result, outputs } = await delegate(await world.server(), [
    'sh test.sh',
    { name: 'grep', input: { pattern: 'sum\\(\\)' } },
    "sed -i 's/ - / + /' sum.sh",
    'sh test.sh && git status --short && git diff --stat | tail -1',
  ])

  expect(outputs).toEqual([
    'FAIL sum\n[Exit status 1.]',
    expect.stringMatching(/^sum.sh:1:/),
    '[No output.]',
    'PASS\n M sum.sh\n 1 file changed, 1 insertion(+), 1 deletion(-)',
  ])
  expect(result.changed_files).toEqual(['sum.sh'])
  expect([result.denied, result.notes]).toEqual([undefined, undefined])
  expect(readdirSync(world.workspace).sort()).toEqual([...before, 'test.log'].sort())
})

sandboxTest('git reads a worktree from any of its folders, and its branch gets only the work', async () => {
  const world = await createWorld({ script, dataDirName: 'work/data' })
  commitFiles(world, { '.gitignore': 'data\n', top: 'a\n', 'app/a': 'a\n' })
  const host = await world.server({ env: { SUBAGENT_RUNTIME: 'embedded' } })
  const work = `echo b > a; git status --short; git diff --name-only; cd ${world.dataDir}; echo */*`

  const [whole, part, plain] = await Promise.all([
    delegate(host, [`cd app; ${work}`], { worktree: true }),
    delegate(host, [work, `echo b > ${world.workspace}/top`], { worktree: true, cwd: 'app' }),
    delegate(host, ['git status --short; ls -A data']),
  ])

  for (const { result, outputs } of [whole, part]) {
    expect(outputs[0]).toMatch(/^ M a\napp\/a\nclones\/(\S+) worktrees\/\1$/)
    expect(result.changed_files).toEqual(['app/a'])
    expect(git(world.workspace, 'ls-tree', '-r', '--name-only', result.branch!)).toBe('.gitignore\napp/a\ntop\n')
  }
  expect(part.result.denied).toEqual([expect.stringMatching(/^shell .*top$/)])
  expect(plain.outputs).toEqual(['[No output.]'])
  expect(readdirSync(world.workspace).sort()).toEqual(['.git', '.gitignore', 'app', 'data', 'top'])
})

sandboxTest('the transcript has the output of a command that was interrupted', async () => {
  const world = await createWorld({ script })
  const host = await world.server()
  const prompt = JSON.stringify([`echo step $((6 * 7)); ${pause('a')}`])
  const { agent_id } = await host.call('subagent', { prompt, run_in_background: true })
  await expect.poll(() => existsSync(join(world.workspace, 'at-a'))).toBe(true)

  await host.call('interrupt_agent', { agent_id })
  await host.call('wait_agent')

  expect((await host.call('read_agent', { agent_id, view: 'transcript' })).text).toContain('step 42')
})

sandboxTest('a killed runtime leaves no command, job, placeholder or temporary folder', async () => {
  const world = await createWorld({ script })
  const host = await world.server()
  const name = `${world.root}-sleeper`
  commitFiles(world, { a: 'a\n' })
  const exclude = () => readFileSync(join(world.workspace, '.git/info/exclude'), 'utf8')
  const before = exclude()
  const command = `setsid bash -c 'exec -a ${name} sleep 600' & wait`
  const steps = [{ name: 'shell', input: { command, background: true } }, `ln -s "$TMPDIR" tmp; ${command}`]
  await host.call('subagent', { prompt: JSON.stringify(steps), run_in_background: true })
  await expect.poll(() => processesWith(`${name} 600`)).toHaveLength(2)
  const temporary = realpathSync(join(world.workspace, 'tmp'))
  const { pid } = (await runtimeStatus(world.dataDir)) as { pid: number }
  await host.close()

  process.kill(pid, 'SIGKILL')

  await expect.poll(() => readdirSync(world.workspace)).toEqual(['.git', 'a', 'tmp'])
  await expect.poll(exclude).toBe(before)
  await expect.poll(() => processesWith(dirname(temporary))).toEqual([])
  await expect.poll(() => existsSync(temporary)).toBe(false)
  expect(processesWith(name)).toEqual([])
})

test('without a working sandbox there is no shell, and the settlement says why and how to get one', async () => {
  const { at, put } = makeShell()
  symlinkSync('/bin/bash', at('bash'))
  if (process.platform !== 'linux') return expect(existsSync('/usr/bin/sandbox-exec')).toBe(true)
  await expectWithheld({ PATH: at('.') }, /not on the PATH. Install the packages bubblewrap and socat/)

  for (const name of ['bwrap', 'socat']) {
    put(name, '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2; exit 1\n')
    chmodSync(at(name), 0o755)
  }
  await expectWithheld({ PATH: at('.') }, /No permissions to create new namespace.*Allow user namespaces/)
})

test.runIf(process.platform === 'linux')(
  'the way to a shell with no sandbox names a default that would prevent it',
  () => {
    const { at } = makeShell()
    symlinkSync('/bin/bash', at('bash'))
    const given = settings.parse({ sandbox: 'full-access', defaultSandbox: 'workspace-write' })
    const scope = {
      cwd: '/',
      sandbox: 'workspace-write' as const,
      context: { ...context, env: { PATH: at('.') }, settings: given },
    }
    expect(findPrograms(scope)).toEqual({ problem: expect.stringContaining('"defaultSandbox" to "full-access"') })
  },
)
