import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createWorld, type World } from '../support/world.ts'

async function worldWith(script) {
  const world = await createWorld({ script })
  const runtime = await world.runtime()
  const json = async (...args: string[]) => JSON.parse((await world.cli([...args, '--json'])).stdout)
  return { world, runtime, json }
}

function begin(world: World, args: string[]) {
  const child = spawn(process.execPath, [SERVER, ...args], { cwd: world.workspace, env: world.env })
  onTestFinished(() => void child.kill('SIGKILL'))
  const seen = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const) child[name].on('data', (chunk) => (seen[name] += chunk))
  return { child, seen, ended: once(child, 'close').then(([code]) => code) }
}

const delegating = ({ task, results }) => {
  if (task === 'leaf') return 'leaf done'
  return results.length > 0 ? 'top done' : { calls: [{ name: 'subagent', input: { prompt: 'leaf' } }] }
}

test('run shows the whole tree at work on stderr, and only the answer on stdout', async () => {
  const { world, json } = await worldWith(delegating)

  const { code, stdout, stderr } = await world.cli(['run', 'top', '--description', 'the top'])

  expect({ code, stdout }).toEqual({ code: 0, stdout: 'top done\n' })
  expect(stderr).toMatch(/calls subagent.*says leaf done.*"the top" ended: completed/s)
  expect((await world.cli(['ls'])).stdout).toMatch(
    /\nsa_\w+ +ready \(completed\) +spawn +30 .*the top\n└─ sa_\w+ .* 15 .*leaf\n$/,
  )
  expect(await json('wait')).toEqual({ running: [], timed_out: false, notices: [] })
})

test('an agent is started, waited for, continued and read by a shortened id', async () => {
  const { world, json } = await worldWith(({ input }) => `re: ${input}`)
  const { agent_id } = await json('run', '--background', 'one')
  const short = agent_id.slice(3, 7)

  expect((await json('wait')).notices).toMatchObject([{ agent_id, output: 're: one' }])
  const piped = begin(world, ['send', short, '-', '--wait', '--json'])
  piped.child.stdin.end('-two')
  expect(await piped.ended).toBe(0)
  expect(JSON.parse(piped.seen.stdout)).toMatchObject({ agent_id, status: 'ready', result: { output: 're: -two' } })
  expect((await json('show', short)).text).toMatch(/> one.*> re: -two/s)
  expect((await world.cli(['watch', short])).stdout).toMatch(/is asked one.*ends completed.*says re: -two/s)
})

test('a failure exits non-zero with its cause, as text and as JSON', async () => {
  const { world, json } = await worldWith(() => ({ status: 401 }))

  expect(await world.cli(['run', 'x'])).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('401') })
  expect(await world.cli(['stop', 'sa_'])).toMatchObject({ code: 1, stderr: expect.stringContaining('blank') })
  expect(await json('show', 'sa_zzzzzz')).toMatchObject({ error: { code: 'UNKNOWN_AGENT' } })
})

test('Ctrl-C stops the agent of run and shows its partial work, but only ends a wait', async () => {
  const { world, runtime, json } = await worldWith(() => ({ text: 'half', after: 'hang' }))
  const run = begin(world, ['run', 'slow', '--no-stdin'])
  await expect.poll(() => world.model.requests).toHaveLength(1)
  const watch = begin(world, ['watch'])
  await expect.poll(() => watch.seen.stderr).toContain('Watching')
  const [{ agent_id }] = await runtime.listChildren()
  expect(await json('wait', agent_id, agent_id.slice(3, 8), '--any', '--timeout', '0')).toMatchObject({
    timed_out: true,
    running: [expect.any(String)],
  })

  watch.child.kill('SIGINT')
  expect(await watch.ended).toBe(130)
  expect(await runtime.listChildren()).toMatchObject([{ status: 'running' }])
  run.child.kill('SIGINT')

  expect(await run.ended).toBe(130)
  expect(run.seen).toMatchObject({ stdout: 'half\n', stderr: expect.stringContaining('ended: aborted') })
})

test.each([
  ['file', '{ broken'],
  ['plugin', '{ "plugins": ["gone.mjs"] }'],
])('agents can be seen, stopped and removed past a broken %s, and keep their own settings', async (_, broken) => {
  const held = gate()
  const { world, json } = await worldWith(async ({ input, results }) => {
    if (input === 'hang') return { after: 'hang' }
    await held.pass()
    return input === 'write'
      ? (results[0] ?? { calls: [{ name: 'write_file', input: { path: 'a', content: '' } }] })
      : 'ok'
  })
  const [kept, stopped] = [(await json('run', '-b', 'first')).agent_id, (await json('run', '-b', 'hang')).agent_id]
  // Narrower than the default, which must not take its place.
  world.setSettings({ sandbox: 'read-only' })
  await json('send', kept, 'write')
  world.write(world.settingsFile, broken)

  expect((await json('ls')).agents).toMatchObject([{ status: 'running' }, { status: 'running' }])
  expect((await json('show', kept)).text).toContain('first')
  expect(await json('stop', stopped)).toMatchObject({ accepted: true })
  expect((await world.cli(['watch', stopped])).stdout).toContain('ends aborted')
  expect((await json('rm', stopped)).removed).toEqual([stopped])
  for (const args of [['run', 'more'], ['send', kept, 'more'], ['wait']])
    expect((await json(...args)).error.code).toBe('BAD_CONFIG')
  held.open()

  expect((await world.cli(['watch', kept])).stdout).toMatch(/calls write_file.*tool error.*ends completed/s)
  expect(existsSync(join(world.workspace, 'a'))).toBe(false)
})

test('escape codes in a label or an answer show as text, and a closed pipe is no error', async () => {
  const evil = '\u001b]0;title\u0007\u009b2J\u202e'
  const { world, json } = await worldWith(() => evil + 'line\n'.repeat(100_000))

  const run = await world.cli(['run', evil, '--description', evil])
  const [{ agent_id }] = (await json('ls')).agents
  const show = begin(world, ['show', agent_id])
  show.child.stdout.once('data', () => show.child.stdout.destroy())

  expect(await show.ended).toBe(0)
  expect(show.seen.stderr).toBe('')
  const printed = [run.stdout, run.stderr, show.seen.stdout, (await world.cli(['ls'])).stdout].join()
  expect(printed.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u)
  expect(run.stdout).toContain('\\u001b]0;title')
  expect((await json('show', agent_id, '--view', 'answer')).text).toContain(evil)
})

test('rm and prune keep a running agent, unmerged work and an unread outcome unless they are forced', async () => {
  const held = gate()
  const { world, runtime, json } = await worldWith(async ({ task, results }) => {
    if (task === 'slow') await held.pass()
    return task === 'edit' && results.length === 0
      ? { calls: [{ name: 'write_file', input: { path: 'a', content: 'new' } }] }
      : 'ok'
  })
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...args], {
      cwd: world.workspace,
      env: world.env,
    }).toString()
  git('init', '-q')
  git('commit', '-qm', 'first', '--allow-empty')
  const start = async (prompt: string, worktree = false) => (await runtime.startContinuable({ prompt, worktree })).id
  const [plain, merged, unmerged] = [await start('plain'), await start('edit', true), await start('edit', true)]
  await runtime.wait([plain, merged, unmerged])
  await runtime.followup(unmerged, 'more')
  await runtime.wait([unmerged])
  git('merge', '-q', `subagent/${merged}`)
  world.write(join(world.dataDir, 'worktrees', unmerged, 'by-hand'), 'mine')
  const [unread, slow] = [await start('unread'), await start('slow')]
  await expect.poll(() => world.events(unread).at(-1)?.type).toBe('settled')

  expect((await json('show', merged, '--view', 'diff')).text).toContain('+new')
  expect((await json('prune')).removed).toEqual([])
  expect(await json('prune', '--older-than', '0')).toMatchObject({
    removed: [plain, merged],
    kept: [{ agent_id: unmerged }, { agent_id: unread }],
  })
  expect((await json('rm', slow)).error.message).toContain('is running')
  expect((await json('rm', unmerged)).error.message).toContain('unmerged')
  expect((await json('prune', '--older-than', '0', '--force')).removed).toEqual([unmerged, unread])
  expect((await json('rm', slow, '--force')).removed).toEqual([slow])

  expect(world.logs()).toEqual([])
  expect(await runtime.wait()).toEqual([])
  expect(git('branch', '--list', 'subagent/*')).toBe('')
  expect(existsSync(join(world.dataDir, 'worktrees', unmerged))).toBe(false)
})
