import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { describe, expect, onTestFinished, test } from 'vitest'
import { calling } from '../rules/stage.ts'
import { SERVER } from '../support/mcp-host.ts'
import { createWorld } from '../support/world.ts'

const script = ({ input, results }) => {
  const steps = {
    ask: [calling('report', { output: 'Which?\u001b[2J', wait: true })],
    lead: [calling('subagent', { prompt: 'reach' })],
    reach: [calling('request_access', { domain: 'example.org', reason: 'docs' })],
  }[input as string]
  if (steps) return steps[results.length] ?? results.join()
  if (input.startsWith('hang')) return { text: 'half', after: 'hang' as const }
  return input.startsWith('fail') ? { status: 401 } : `re: ${input}`
}

const IN_PTY = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))'

function followed(child: ChildProcessWithoutNullStreams) {
  onTestFinished(() => void child.kill('SIGKILL'))
  const seen = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const) child[name].on('data', (chunk) => (seen[name] += chunk))
  child.stdin.on('error', () => {})
  return { stdin: child.stdin, seen, ended: once(child, 'close').then(([code]) => ({ code, ...seen })) }
}

async function terminal() {
  const world = await createWorld({ script, settings: { approvals: 'ask' } })
  const runtime = await world.runtime()
  const how = { cwd: world.workspace, env: world.env }
  return {
    world,
    runtime,
    json: async (args: string[], cwd?: string) => JSON.parse((await world.cli([...args, '--json'], { cwd })).stdout),
    /** `$SA` is the command. */
    bash: (line: string) =>
      promisify(execFile)('bash', ['-c', line], { ...how, env: { ...how.env, SA: `${process.execPath} ${SERVER}` } }),
    begin: (...args: string[]) => followed(spawn(process.execPath, [SERVER, ...args], how)),
    /** All that it prints is then on stdout. */
    onTerminal: (...args: string[]) =>
      followed(spawn('python3', ['-c', IN_PTY, process.execPath, SERVER, ...args], how)),
  }
}

describe('piped input', () => {
  test('follows the text of run and send, in UTF-8 or UTF-16, and stays out of the label', async () => {
    const { begin, runtime } = await terminal()
    const run = begin('run', 'review')
    run.stdin.end('\ufeffZoë\n')
    expect((await run.ended).stdout).toBe('re: review\n\n[Piped input]\nZoë\n[End of the input]\n')
    const [row] = await runtime.listChildren()
    expect(row).toMatchObject({ label: 'review' })

    const send = begin('send', row.agent_id, 'more', '--wait')
    send.stdin.end(Buffer.from('\ufeffÅsa\r\n', 'utf16le'))
    expect((await send.ended).stdout).toContain('more\n\n[Piped input]\nÅsa\n')
  })

  test('is given up with a note while it is open and silent, unless --stdin insists', async () => {
    const { begin } = await terminal()
    const [silent, patient] = [begin('run', 'one'), begin('run', 'two', '--stdin')]

    expect(await silent.ended).toMatchObject({
      code: 0,
      stdout: 're: one\n',
      stderr: expect.stringContaining('--stdin'),
    })
    await expect.poll(() => patient.seen.stderr).toContain('Waiting for stdin')
    patient.stdin.end('late')
    expect((await patient.ended).stdout).toContain('late')
  })

  test.each(['', 'timeout 600'])("is waited for from a slow command in a shell's pipeline: %s", async (wrapper) => {
    const { bash } = await terminal()
    const slow = `(until grep -qs Note log; do sleep 0.1; done; echo late) | ${wrapper} $SA run x 2>log`

    expect((await bash(slow)).stdout).toContain('late')
  })

  test('is left to a script that has it too, unless --stdin asks for it', async () => {
    const { bash } = await terminal()
    const loop = (flag = '') => `while read n; do $SA run $n ${flag}; done`

    for (const line of [`seq 2 | ${loop()}`, `seq 2 >list; ${loop()} <list`])
      expect(await bash(line)).toMatchObject({ stdout: 're: 1\nre: 2\n', stderr: expect.stringContaining('--stdin') })
    expect((await bash(`seq 2 | ${loop('--stdin')}`)).stdout).toContain('re: 1\n\n[Piped input]\n2\n')
  })

  test('is read from a file, and not with --no-stdin or under nohup', async () => {
    const { bash } = await terminal()

    expect((await bash('echo text >file; $SA run x <file')).stdout).toContain('[Piped input]\ntext\n')
    expect((await bash('$SA run x --no-stdin <file; $SA run y 0>/dev/null')).stdout).toBe('re: x\nre: y\n')
  })

  test('that is binary or endless is refused, and starts nothing', async () => {
    const { bash, world } = await terminal()

    await expect(bash('head -c 9 /dev/zero | $SA run x')).rejects.toThrow(/stdin is not text/)
    await expect(bash('yes | $SA run x')).rejects.toThrow(/stdin is over 4 MB/)
    expect(world.logs()).toEqual([])
  })
})

test('--timeout stops the agent of run and keeps its partial work, but leaves that of send working', async () => {
  const { world, runtime, json } = await terminal()

  // A slow machine needs longer before there is any work to keep.
  let run = await world.cli(['run', 'hang', '--timeout', '2'])
  if (run.stdout === '') run = await world.cli(['run', 'hang', '--timeout', '60'])
  expect(run).toMatchObject({ code: 124, stdout: 'half\n', stderr: expect.stringContaining('--timeout passed') })
  const { agent_id } = (await runtime.listChildren()).at(-1)!
  expect((await world.cli(['send', agent_id, 'quick', '--timeout', '600'])).stdout).toBe('re: quick\n')
  const send = await world.cli(['send', agent_id, 'hang', '--timeout', '1', '--json'])

  expect([send.code, JSON.parse(send.stdout)]).toMatchObject([124, { status: 'running', timed_out: true }])
  expect((await runtime.listChildren()).at(-1)).toMatchObject({ status: 'running' })
  expect((await json(['run', 'x', '-b', '--timeout', '1'])).error.message).toContain('--background')
})

describe('an agent that needs its person', () => {
  test('has run, and a wait that came later, name the command that answers its question', async () => {
    const { begin, json, world } = await terminal()
    const run = begin('run', 'ask', '--no-stdin', '--json')
    await expect.poll(() => run.seen.stderr).toMatch(/> Which\?\\u001b.*\nTo answer: subagent-mcp send sa_\w+ "..."/)
    const [{ agent_id }] = (await json(['ls', '--waiting'])).agents

    const late = await world.cli(['wait', '--timeout', '0', '-C', '.'])
    expect(late.stderr).toContain(`send ${agent_id} "..." -C '${world.workspace}'`)
    expect(await json(['send', agent_id, 'blue'])).toMatchObject({ delivery: 'answer' })

    const { code, stdout, stderr } = await run.ended
    expect([code, JSON.parse(stdout).result.output]).toEqual([0, expect.stringContaining('blue')])
    expect(stderr.match(/To answer/g)).toHaveLength(1)
  })

  test('takes an answer that is typed at a terminal', async () => {
    const { onTerminal } = await terminal()
    const run = onTerminal('run', 'ask')
    await expect.poll(() => run.seen.stdout).toContain('Your answer to')

    run.stdin.write('green\n')

    expect(await run.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/says .*green/) })
  })

  test('is approved at any depth only by a yes that is typed after the prompt', async () => {
    const { onTerminal, runtime, world } = await terminal()
    const run = onTerminal('run', 'lead')
    const prompts = () => run.seen.stdout.match(/yes or no/g)?.length
    run.stdin.write('yes\n')
    await expect.poll(prompts).toBe(1)
    run.stdin.write('maybe\n')
    await expect.poll(prompts).toBe(2)
    const [{ agent_id, request_id }] = await runtime.approvals()
    expect(run.seen.stdout).toContain(`subagent-mcp approve ${request_id}`)

    run.stdin.write('y\n')

    expect((await run.ended).code).toBe(0)
    expect(world.events(agent_id)).toContainEqual(expect.objectContaining({ granted: true, by: 'command' }))
  })
})

test('send says how a message is delivered, and withdraw takes back one that is queued', async () => {
  const { world, json } = await terminal()
  const { agent_id } = await json(['run', '-b', 'hang'])
  await expect.poll(() => world.model.requests).toHaveLength(1)

  const [, undo = ''] =
    /take it back: subagent-mcp (.*)/.exec((await world.cli(['send', agent_id, 'retracted'])).stderr) ?? []
  expect(await json(undo.split(' '))).toMatchObject({ agent_id, withdrawn: true })
  expect(await json(['send', agent_id, 'turn left', '--steer'])).toMatchObject({ delivery: 'steer', ahead: 0 })
  await json(['send', agent_id, 'last', '--interrupt', '--wait'])

  expect(JSON.stringify(world.model.requests)).not.toContain('retracted')
  expect((await json(['withdraw', agent_id, 'msg_0'])).error.message).toContain('has no message')
})

test('ls filters and orders its rows', async () => {
  const { world, runtime, json } = await terminal()
  const start = async (prompt: string, parent?: string) => (await runtime.startContinuable({ prompt, parent })).id
  await runtime.wait([await start('good'), await start('fail')])
  const parent = await start('hang')
  await runtime.wait([await start('first', parent), await start('second', parent)], { parent })
  const labels = async (...flags: string[]) => (await json(['ls', ...flags])).agents.map(({ label }) => label).join()

  expect(await labels('--order', 'newest', '--limit', '4')).toBe('hang,second,first,fail')
  expect(await labels('--failed', '--since', '1h', '--provider', 'spawn')).toBe('fail')
  expect(await labels('--status', 'running,error')).toBe('fail,hang')
  expect(await labels('--since', '2999-01-01')).toBe('')
  expect((await world.cli(['ls', '-q', 'SECOND'])).stdout).toMatch(
    /LABEL\nsa_\w+ .* \d{4}-\d\d-\d\d \d\d:\d\d .*second\n$/,
  )
  expect((await json(['ls', '--since', '2026-02-30'])).error.code).toBe('INVALID_ARGUMENT')
})

test('commands find the workspace from a subfolder, unless that has agents or a repository of its own', async () => {
  const { world, json } = await terminal()
  const [plain, own, repository] = ['plain/deep', 'own', 'other'].map((name) => join(world.workspace, name))
  for (const path of ['plain/deep/file', 'own/file', 'other/.git/HEAD']) world.write(path, '')
  const { agent_id } = await json(['run', 'top'])
  await json(['run', 'inner'], own)

  expect(await json(['ls'], plain)).toMatchObject({ workspace: world.workspace, agents: [{ agent_id }] })
  expect((await json(['cost'], plain)).workspace).toBe(world.workspace)
  expect((await json(['prune', '--older-than', '0'], plain)).removed).toEqual([])
  expect(await json(['ls'], own)).toMatchObject({ workspace: own, agents: [{ label: 'inner' }] })
  expect((await world.cli(['ls'], { cwd: repository })).stdout).toContain(`${world.workspace} has agents too`)
  expect((await json(['send', agent_id.slice(3, 9), 'more', '--wait'], own)).result.output).toBe('re: more')
  expect((await json(['rm', agent_id.slice(3, 9)], repository)).error.code).toBe('UNKNOWN_AGENT')
  expect(await json(['show', agent_id], repository)).toMatchObject({ agent_id })
  expect((await json(['ls', '-C', plain])).agents).toEqual([])
})
