import { spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { runtimeStatus } from '../../../src/daemon/control.ts'
import { type BackEnd, calling, cue, stage, wordsOf } from '../../contract/back-end.ts'
import { never } from '../../durability/support.ts'
import { pending } from '../../server/stage.ts'
import { SERVER } from '../../support/mcp-host.ts'
import { alive } from '../../support/processes.ts'
import { createRepository, writing } from '../../support/repository.ts'
import { createWorld } from '../../support/world.ts'
import { claudeCode } from '../claude-code.ts'
import { codex } from '../codex.ts'
import { gemini } from '../gemini.ts'

const running = (command: string) => calling({ name: 'shell', input: { command } })

test('a worktree that a rename cut off is continued, checked and landed from the new folder', async () => {
  const world = await createWorld()
  const moved = join(world.root, 'shop "2"')
  createRepository(world)
  world.model.script = (request) => {
    if (request.input === 'commit')
      return request.results[0] ?? running('git fetch -q parent && git commit -qam Mine && git log --format=%s')
    if (request.results.length > 0) renameSync(world.workspace, moved)
    return writing(request)
  }
  const first = await world.server()
  const { agent_id, result } = await first.call('subagent', {
    prompt: 'write a.txt second',
    worktree: true,
    check: 'git diff --quiet',
  })
  expect(result).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining(moved) })

  const second = await world.server({ cwd: moved })
  const { result: next } = await second.call('send_message', { agent_id, message: 'commit', wait: true })
  expect(next).toMatchObject({ stop_reason: 'completed', output: expect.stringContaining('Mine\nBegin') })
  expect((await second.call('land_agent', { agent_id })).structured).toMatchObject({ landed: true })
  expect([readFileSync(join(moved, 'a.txt'), 'utf8'), existsSync(world.workspace)]).toEqual(['second\n', false])
  expect((await first.call('list_agents')).text).toContain(`was moved to ${moved}`)
})

test('reclaim brings agents to a copy, and takes none unforced from a folder that is still there', async () => {
  const world = await createWorld({ script: writing })
  const copy = join(world.root, 'copy')
  createRepository(world)
  const { agent_id } = await (await world.server()).call('subagent', { prompt: 'write b.txt new', worktree: true })
  cpSync(world.workspace, copy, { recursive: true })
  const cli = (...args: string[]) => world.cli(args, { cwd: copy })
  expect((await cli('reclaim', world.workspace)).stderr).toContain('--force')
  rmSync(world.workspace, { recursive: true })
  expect((await cli('ls')).stdout).toContain(`subagent-mcp reclaim '${world.workspace}'`)
  expect(JSON.parse((await cli('reclaim', '../work', '--json')).stdout)).toEqual({
    workspace: copy,
    reclaimed: [agent_id],
  })
  expect(await cli('land', agent_id)).toMatchObject({ code: 0 })
  expect(readFileSync(join(copy, 'b.txt'), 'utf8')).toBe('new\n')
})

test.runIf(process.platform === 'linux')('a folder that a container mounts at another path has not moved', async () => {
  const world = await createWorld({ script: () => 'done' })
  const inside = join(world.root, 'in a container')
  mkdirSync(inside)
  const { agent_id } = await (await world.server()).call('subagent', { prompt: 'work' })
  await world.cli(['runtime', 'stop'])
  const mounts = ['--dev-bind', '/', '/', '--bind', world.workspace, inside, '--tmpfs', world.workspace]
  const env = { ...world.env, SUBAGENT_RUNTIME: 'embedded' }
  const command = [...mounts, '--chdir', inside, process.execPath, SERVER, 'ls']
  const listed = spawnSync('bwrap', command, { env, encoding: 'utf8' })
  expect(listed, listed.stderr).toMatchObject({ status: 0, stdout: expect.stringContaining('No agents') })
  expect((await world.cli(['ls', '--json'])).stdout).toContain(agent_id)
  expect(world.events(agent_id).filter(({ type }) => type === 'moved')).toEqual([])
})

test('a rename during a command stops it, and leaves no placeholder in the new folder', async () => {
  const world = await createWorld({ script: () => running('touch began; sleep 600') })
  const moved = join(world.root, 'moved')
  createRepository(world)
  const exclude = readFileSync(join(world.workspace, '.git/info/exclude'), 'utf8')
  const reply = (await world.server()).call('subagent', { prompt: 'work' })
  await expect.poll(() => existsSync(join(world.workspace, 'began'))).toBe(true)
  renameSync(world.workspace, moved)
  expect((await reply).result.diagnostic).toContain(`was moved to ${moved}`)
  expect([existsSync(world.workspace), readdirSync(moved).sort()]).toEqual([false, ['.git', 'a.txt', 'began']])
  expect(readFileSync(join(moved, '.git/info/exclude'), 'utf8')).toBe(exclude)
})

test('each host learns which agents a deleted data directory took, and new work starts', async () => {
  const world = await createWorld({
    settings: { sandbox: 'full-access' },
    script: ({ input }) =>
      input === 'sleep' ? running('echo $$ > pid; exec sleep 600') : input === 'hang' ? never() : 'done',
  })
  const [host, other] = [await world.server(), await world.server()]
  const { agent_id: id } = await host.call('subagent', {
    prompt: 'sleep',
    description: 'Sleeper',
    run_in_background: true,
  })
  const pidFile = join(world.workspace, 'pid')
  await expect.poll(() => existsSync(pidFile) && readFileSync(pidFile, 'utf8')).toMatch(/\d\n/)
  const status = await runtimeStatus(world.dataDir)
  const pids = [Number(readFileSync(pidFile, 'utf8')), status.running ? status.pid : NaN]
  // A live server may write its lease meanwhile, and a user would then run it again.
  await expect.poll(() => spawnSync('rm', ['-rf', world.dataDir]).status).toBe(0)
  await expect.poll(() => alive(pids)).toEqual([])
  expect(existsSync(world.dataDir)).toBe(false)

  const lost = { stop_reason: 'error', diagnostic: expect.stringContaining(`${world.dataDir} was deleted`) }
  expect((await host.call('wait_agent')).notices).toMatchObject([{ ...lost, agent_id: id, label: 'Sleeper' }])
  expect((await host.call('wait_agent')).notices).toEqual([])
  expect((await host.call('wait_agent', { agent_ids: [id] })).notices).toMatchObject([lost])
  expect((await host.call('read_agent', { agent_id: id })).text).toMatch(/^NOT_RESUMABLE.*was deleted/)
  expect((await host.call('send_message', { agent_id: id, message: 'hi' })).text).toMatch(/^NOT_RESUMABLE.*was deleted/)

  // Now with one host in the middle of a wait, and one that asks for something else.
  const { reply } = await pending(host, 'subagent', { prompt: 'hang' })
  const { agent_id } = await other.call('subagent', { prompt: 'hang', run_in_background: true })
  renameSync(world.dataDir, join(world.root, 'trash'))
  expect((await reply).result).toMatchObject(lost)
  expect(await other.call('subagent', { prompt: 'new' })).toMatchObject({
    result: { stop_reason: 'completed' },
    notices: [{ ...lost, agent_id }],
  })
})

/** Its model renames the workspace and then asks for a write at the old path. Returns its next turn, from the new one. */
async function continuedAfterRename(backEnd: BackEnd) {
  const write = (folder: string) => calling(backEnd.writeFile!(join(folder, 'src/new.txt'), 'work\n'))
  const moved = (): string => join(world.root, 'moved')
  const { world, start, requestsFor } = await stage(backEnd, {
    first: [() => (renameSync(world.workspace, moved()), write(world.workspace)), 'done'],
    again: [() => write(moved()), 'done'],
  })
  const { agent_id, result } = await start('first')
  expect([result.diagnostic, existsSync(world.workspace)]).toEqual([expect.stringContaining('was moved'), false])
  const host = await world.server({ cwd: moved() })
  const reply = await host.call('send_message', { agent_id, message: cue('again'), wait: true })
  return { reply, requests: requestsFor('again'), hasWritten: existsSync(join(moved(), 'src/new.txt')) }
}

test.each([codex, claudeCode])('$provider is stopped by a rename, and goes on in the new folder', async (backEnd) => {
  const { reply, requests, hasWritten } = await continuedAfterRename(backEnd)
  expect([reply.result?.stop_reason, hasWritten], reply.text).toEqual(['completed', true])
  expect(wordsOf(requests[0])).toContain(cue('first'))
})

test('an ACP agent is stopped by a rename, and says why it cannot go on in the new folder', async () => {
  const { reply, requests } = await continuedAfterRename(gemini)
  expect([reply.result.diagnostic, requests]).toEqual([expect.stringMatching(/^NOT_RESUMABLE.*was moved to/), []])
})
