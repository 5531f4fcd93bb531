import { execFileSync } from 'node:child_process'
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { join } from 'node:path'
import { randomUUID } from 'node:crypto'
import { expect, onTestFinished, test } from 'vitest'
import { waitForSettlements } from '../../src/cli/outcome.ts'
import { composeRuntime } from '../../src/compose.ts'
import { contextSource } from '../../src/config/context.ts'
import { laterEvent } from '../durability/support.ts'
import { gate } from '../support/gate.ts'
import { needs } from '../support/needs.ts'
import { pathWith } from '../support/system.ts'
import { createWorld } from '../support/world.ts'

const writing = ({ task, results }) =>
  task.startsWith('write ') && results.length === 0
    ? { calls: [{ name: 'write_file', input: { path: task.slice(6), content: 'new' } }] }
    : 'ok'

/** A repository and a runtime in this process. Each connection stands for one command. */
async function setUp(script = writing) {
  const world = await createWorld({ script })
  const env = { ...world.env, ...pathWith(join(world.root, 'bin')) }
  const runtime = await composeRuntime(world.dataDir, () => {})
  onTestFinished(() => runtime.close())
  const connect = async () => runtime.connect(await contextSource({ env, cwd: world.workspace })())
  const { service } = await connect()
  const git = (...args: string[]) =>
    String(execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...args], { cwd: world.workspace, env }))
  git('init', '-q')
  git('commit', '-qm', 'first', '--allow-empty')
  const settled = (agentId: string) => service.wait({ agentIds: [agentId], until: 'all' })
  const run = async (prompt: string, worktree = true) => {
    const { agentId } = await service.start({ prompt, worktree, callId: randomUUID() })
    await settled(agentId)
    return agentId
  }
  const rm = (agentId: string, force = false) =>
    service.remove({ agentId, take: { running: force, unmerged: force, unread: true } })
  const folderOf = (id: string) => join(world.dataDir, 'worktrees', id)
  return { world, connect, service, git, settled, run, rm, folderOf }
}

test('a damaged log does not cost its agent unmerged work, and by force leaves nothing behind', async () => {
  const { world, service, git, run, rm, folderOf } = await setUp()
  const [torn, newer] = [await run('write a'), await run('plain', false)]
  appendFileSync(world.logOf(torn), 'not json\n')
  writeFileSync(world.logOf(newer), readFileSync(world.logOf(newer), 'utf8').replace('"format":1', '"format":99'))

  await expect(rm(torn)).rejects.toThrow(/unmerged work/)
  await expect(rm(newer)).rejects.toThrow(/newer release/)
  for (const id of [torn, newer]) await rm(id, true)

  expect([world.logs(), git('branch', '--list', 'subagent/*'), existsSync(folderOf(torn))]).toEqual([[], '', false])
  expect((await service.collect({})).notices).toEqual([])
})

test('rm and prune keep a log with an event of a newer release, unless they are forced', async () => {
  const world = await createWorld()
  const { agent_id: id } = JSON.parse((await world.cli(['run', 'work', '--json'])).stdout)
  const log = world.logOf(id)
  appendFileSync(log, laterEvent(readFileSync(log, 'utf8'), { type: 'novel' }))

  expect(await world.cli(['rm', id])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/newer release.*--force/),
  })
  const { stdout, stderr } = await world.cli(['prune', '--older-than', '0'])
  expect(stdout + stderr).toMatch(/newer release.*Update/)
  expect(world.logs()).toEqual([log])

  await world.cli(['rm', id, '--force'])
  expect(world.logs()).toEqual([])
})

test('no force deletes a branch that the user has checked out', async () => {
  const { git, run, rm } = await setUp()
  const id = await run('write a')

  git('checkout', '-q', `subagent/${id}`)
  await expect(rm(id, true)).rejects.toThrow(/checked out in/)

  expect(git('show', 'HEAD:a')).toBe('new')
})

test('an ignored file that the agent wrote, a detached commit and a folder whose clone is gone are unmerged work', async () => {
  const { world, git, run, rm, folderOf } = await setUp()
  world.write('.git/info/exclude', '*.log')
  const id = await run('write notes.log')

  await expect(rm(id)).rejects.toThrow(/unmerged work/)
  rmSync(join(folderOf(id), 'notes.log'))
  git('-C', folderOf(id), 'checkout', '-q', '--detach')
  git('-C', folderOf(id), 'commit', '-qm', 'mine', '--allow-empty')
  await expect(rm(id)).rejects.toThrow(/unmerged work/)
  rmSync(join(world.dataDir, 'clones', id), { recursive: true })
  await expect(rm(id)).rejects.toThrow(/unmerged work/)

  await rm(id, true)
  expect(existsSync(folderOf(id))).toBe(false)
})

test('a follow-up that comes and settles while git is being asked stops the removal', async () => {
  needs('FIFOs')
  const { world, service, git, settled, run, rm } = await setUp()
  const id = await run('write a')
  git('merge', '-q', `subagent/${id}`)
  const pipe = join(world.root, 'pipe')
  execFileSync('mkfifo', [pipe])
  // Only the first such call is held, since the follow-up's commit makes its own.
  const slowGit = `#!/bin/sh\n[ "$1" = rev-list ] && mkdir ${pipe}.held 2>/dev/null && cat ${pipe}\nPATH=${world.env.PATH} exec git "$@"`
  chmodSync(world.write(join(world.root, 'bin/git'), slowGit), 0o755)

  const removal = rm(id)
  const held = await open(pipe, 'w')
  await service.send({ agentId: id, message: 'more', callId: randomUUID() })
  await settled(id)
  await held.close()

  await expect(removal).rejects.toThrow(/used just now/)
  expect(world.logs()).toHaveLength(1)
})

test('the child of a running parent is kept unless that is forced', async () => {
  const held = gate()
  const { service, rm } = await setUp(({ task, results }) => {
    if (task === 'leaf') return 'ok'
    return results.length > 0
      ? held.pass().then(() => 'ok')
      : { calls: [{ name: 'subagent', input: { prompt: 'leaf' } }] }
  })
  await service.start({ prompt: 'top', callId: randomUUID() })
  await held.reached
  const [, { agent_id }] = (await service.list({ scope: 'descendants' })).rows

  await expect(rm(agent_id)).rejects.toThrow(/running parent/)
  expect(await rm(agent_id, true)).toEqual({ removed: [agent_id] })
  held.open()
})

test('waiting by id shows the reports and reads the outcome of that agent, and takes nothing else', async () => {
  const { connect, service, run } = await setUp(({ results }) =>
    results.length > 0 ? 'ok' : { calls: [{ name: 'report', input: { output: 'early' } }] },
  )
  const gone = await connect()
  const start = async () => (await gone.service.start({ prompt: 'x', callId: randomUUID() })).agentId
  const [mine, other] = [await start(), await start()]
  // A default wait does not block on a closed window's job.
  await expect.poll(async () => (await gone.service.collect({ about: [other] })).running).toEqual([])
  gone.close()
  const hosts = await run('y', false)
  const command = await connect()

  const { notices } = await waitForSettlements(command.service, { agentIds: [mine, hosts], until: 'all' })

  expect(notices.filter(({ agent_id }) => agent_id !== hosts).map(({ output }) => output)).toEqual(['early', 'ok'])
  expect((await command.service.collect({})).notices).toMatchObject([{ agent_id: mine, output: 'ok' }])
  expect((await service.wait({ until: 'all', adopt: true })).agentIds.toSorted()).toEqual([other, hosts].toSorted())
  expect((await service.collect({ about: [hosts] })).notices.slice(0, 2)).toMatchObject([
    { agent_id: hosts, output: 'early' },
    { agent_id: hosts, output: 'ok' },
  ])
})
