import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, chmodSync, existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import type { Settlement } from '../../../src/index.ts'
import { calling, plays } from '../../rules/stage.ts'
import { type McpHost, SERVER } from '../../support/mcp-host.ts'
import { createRepository } from '../../support/repository.ts'
import { createWorld, type World } from '../../support/world.ts'

async function hear(host: McpHost, count: number, heard: unknown[] = []) {
  while (heard.length < count) heard.push(...((await host.call('wait_agent')).notices ?? []))
  return heard as Settlement[]
}

test('with 128 files, children that each keep a job, run a command and search all get their results', async () => {
  const steps = [
    calling('shell', { command: 'sleep 600', background: true }),
    calling('shell', { command: 'echo ran' }),
    calling('grep', { pattern: 'needle', files_only: true }),
  ]
  const world = await createWorld({ script: plays({ work: steps }) })
  const files = Array.from({ length: 20 }, (_, index) => `f${index + 10}`)
  for (const file of files) world.write(file, 'needle\n')
  const host = await world.server({ via: ['prlimit', '--nofile=128:128'] })

  const starts = await Promise.all(
    Array.from({ length: 12 }, () => host.call('subagent', { prompt: 'work', run_in_background: true })),
  )
  for (const { text, agent_id } of starts) expect(agent_id, text).toBeDefined()
  const settlements = await hear(
    host,
    12,
    starts.flatMap(({ notices }) => notices ?? []),
  )

  for (const { output, notes } of settlements) {
    expect(output).toMatch(new RegExp(`Job 1 is running[^]*\nran\\s+${files.join('\n')}$`))
    expect(notes).toBeUndefined()
  }
})

test('a sandbox that cannot start is in the notes, for a command and for a job', async () => {
  const steps = [calling('shell', { command: 'true' })]
  const job = [calling('shell', { command: 'true', background: true })]
  const world = await createWorld({ script: plays({ command: steps, job }) })
  chmodSync(world.write(join(world.root, 'bin/nsenter'), '#!/bin/sh\necho out of order >&2; exit 1'), 0o755)
  const host = await world.server({ env: { PATH: `${world.root}/bin:/usr/bin:/bin` } })

  for (const prompt of ['command', 'job']) {
    const { result } = await host.call('subagent', { prompt, run_in_background: false })
    expect(result.notes).toEqual([expect.stringMatching(/^Its shell tool failed, and not by.*out of order/)])
  }
})

/** A small tmpfs under the data directory, which only what runs `via` it sees. */
async function smallDisk(world: World) {
  mkdirSync(world.dataDir)
  const isRoot = process.getuid?.() === 0
  const script = 'mount -t tmpfs -o size=48m,mode=700 test "$0" && echo && read _'
  const holder = spawn('unshare', [
    '--mount',
    ...(isRoot ? [] : ['--map-root-user']),
    'sh',
    '-c',
    script,
    world.dataDir,
  ])
  await once(holder.stdout, 'data')
  const user = isRoot ? [] : ['--user', '--preserve-credentials']
  const via = ['nsenter', '-t', `${holder.pid}`, ...user, '--mount', `--wd=${world.workspace}`]
  const filler = `/proc/${holder.pid}/root${world.dataDir}/filler`
  const cli = (...args: string[]) =>
    execFileSync(via[0], [...via.slice(1), process.execPath, SERVER, ...args], { env: world.env, encoding: 'utf8' })
  const host = await world.server({ via })
  onTestFinished(async () => {
    await host.close()
    cli('runtime', 'stop')
    holder.stdin.end()
  })
  return {
    host,
    cli,
    fill: () => expect(() => appendFileSync(filler, Buffer.alloc(49 * 2 ** 20))).toThrow('ENOSPC'),
    free: () => rmSync(filler),
    isHeldUp: (id: string) =>
      expect
        .poll(async () => (await host.call('read_agent', { agent_id: id, view: 'status' })).text, { timeout: 20_000 })
        .toContain('held up by the disk'),
  }
}

/** A command that notes each run in `runs`, and waits for the file `go`. */
function heldCommand({ workspace }: World) {
  const command = `echo ran >> ${workspace}/../runs; until [ -e ${workspace}/../go ]; do sleep 0.05; done`
  const runs = join(workspace, '../runs')
  return {
    command,
    runs: () => (existsSync(runs) ? readFileSync(runs, 'utf8').split('\n').length - 1 : 0),
    go: () => appendFileSync(join(workspace, '../go'), ''),
  }
}

test('a turn sits out a full disk and keeps its result, and a new runtime starts on that disk', async () => {
  const world = await createWorld({ settings: { sandbox: 'full-access' } })
  const held = heldCommand(world)
  const long = calling('shell', { command: `${held.command}; seq 3000` })
  world.model.script = ({ input, results }) => (results.length === 0 ? long : `${input} ${results[0].slice(-40)}`)
  const disk = await smallDisk(world)
  const begin = async (prompt: string, runs: number) => {
    const { agent_id } = await disk.host.call('subagent', { prompt, run_in_background: true })
    await expect.poll(held.runs, { timeout: 20_000 }).toBe(runs)
    disk.fill()
    held.go()
    await disk.isHeldUp(agent_id)
    rmSync(join(world.root, 'go'))
  }

  await begin('first', 1)
  expect((await disk.host.call('subagent', { prompt: 'new' })).text).toMatch(/^UNAVAILABLE.*ENOSPC.*Free some space/)
  disk.free()
  expect(await hear(disk.host, 1)).toMatchObject([{ stop_reason: 'completed', output: expect.stringMatching(/3000/) }])

  await begin('second', 2)
  process.kill(JSON.parse(disk.cli('runtime', 'status', '--json')).pid, 'SIGKILL')
  expect((await disk.host.call('list_agents')).agents).toMatchObject([{ status: 'ready' }, { status: 'running' }])
  disk.free()
  expect(await hear(disk.host, 1)).toMatchObject([{ stop_reason: 'completed' }])
  expect(held.runs()).toBe(2)
})

test('a check and a landing that run out of room wait for it, and are not held against the child', async () => {
  const write = calling('write_file', { path: 'b.txt', content: 'second\n' })
  const world = await createWorld({ settings: { sandbox: 'full-access' }, script: plays({ work: [write] }) })
  const git = createRepository(world)
  const held = heldCommand(world)
  const disk = await smallDisk(world)
  const check = `${held.command}; head -c 100000 /dev/zero > report`
  const sitOut = async (id: string, runs: number) => {
    await expect.poll(held.runs, { timeout: 20_000 }).toBe(runs)
    disk.fill()
    held.go()
    await disk.isHeldUp(id)
    disk.free()
    const [settlement] = await hear(disk.host, 1)
    rmSync(join(world.root, 'go'))
    return settlement
  }

  const { agent_id } = await disk.host.call('subagent', {
    prompt: 'work',
    worktree: true,
    check,
    run_in_background: true,
  })
  expect(await sitOut(agent_id, 1)).toMatchObject({ check: { passed: true, rounds: 1 }, changed_files: ['b.txt'] })

  const landing = disk.host.call('land_agent', { agent_id })
  await expect.poll(held.runs, { timeout: 20_000 }).toBe(3)
  disk.fill()
  held.go()
  await disk.isHeldUp(agent_id)
  disk.free()

  expect((await landing).structured).toMatchObject({ landed: true })
  expect(git('ls-files')).toBe('a.txt\nb.txt')
})
