import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { WAKE_MESSAGE } from '../../src/cli/wake/waiter.ts'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { descendantsOf } from '../support/processes.ts'
import type { ModelRequest } from '../support/scripted-model.ts'
import { expectWaitLimit } from '../support/wait-limit.ts'
import { createWorld } from '../support/world.ts'
import { claudeProgram } from './claude-code.ts'
import { CHILD_KEY, HOSTS, isChild, isHost, setUp, toolResults, wiretap } from './hosts.ts'

test.each(Object.keys(HOSTS))(
  '%s, set up by setup alone, starts two children, waits and continues one',
  async (name) => {
    const { command, call } = HOSTS[name]
    const release = gate()
    const { world, start } = await setUp(name, [], {
      child: async ({ input }) => (await release.pass(), `answer to ${input}`),
      host(request) {
        const results = toolResults(request)
        if (results.length === 0)
          return { calls: ['alpha', 'beta'].map((prompt) => call('subagent', { prompt, run_in_background: true })) }
        release.open()
        if (results.length === 2) return { calls: [call('wait_agent', {})] }
        const agent_id = /sa_\w{10}/.exec(results[0])?.[0]
        if (results.length === 3) return { calls: [call('send_message', { agent_id, message: 'gamma', wait: true })] }
        return 'all heard'
      },
    })

    const { host, ended, output } = start(command())
    host.stdin.end()

    expect((await ended)[0]).toBe(0)
    expect(output()).toContain('all heard')
    const [, , waited, continued] = toolResults(world.model.requests.findLast(isHost))
    expect(waited).toContain('answer to alpha')
    expect(waited).toContain('answer to beta')
    expect(continued).toContain('answer to gamma')
    const children = world.model.requests.filter(isChild)
    expect(children.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill(`Bearer ${CHILD_KEY}`))
    expect(children.at(-1)).toMatchObject({ task: 'alpha', input: 'gamma' })
    expect(world.logs()).toHaveLength(2)
  },
)

test.each([
  ['claude-code', '2026-07-28', 1500],
  ['codex', '2026-07-28', 280],
  ['gemini', '2025-11-25', 570],
] as const)(
  '%s speaks revision %s, and may wait %i s for a child and its follow-up',
  async (name, revision, seconds) => {
    const { command, call, configFile } = HOSTS[name]
    const release = gate()
    const { world, start } = await setUp(name, [], {
      child: async ({ input }) => (await release.pass(), `answer to ${input}`),
      host(request) {
        const results = toolResults(request)
        if (results.length === 0) return { calls: [call('subagent', { prompt: 'alpha', run_in_background: true })] }
        release.open()
        if (results.length === 1) return { calls: [call('wait_agent', {})] }
        const agent_id = /sa_\w{10}/.exec(results[0])?.[0]
        if (results.length === 2) return { calls: [call('send_message', { agent_id, message: 'beta', wait: true })] }
        return 'all heard'
      },
    })
    await world.runtime()
    const { entry, revisions } = wiretap(world)
    const config = join(world.home, configFile)
    world.write(config, readFileSync(config, 'utf8').replace(SERVER, entry))

    await expectWaitLimit(seconds, async () => {
      const { host, ended } = start(command())
      host.stdin.end()
      expect((await ended)[0]).toBe(0)
    })

    expect(revisions()).toEqual([revision, revision, revision])
    const [, waited, continued] = toolResults(world.model.requests.findLast(isHost))
    expect(waited).toContain('answer to alpha')
    expect(continued).toContain('answer to beta')
  },
)

test.each([
  ['legacy', '2025-11-25'],
  ['modern', '2026-07-28'],
])('the Inspector in its %s era speaks revision %s, and may wait 45 s like any unknown host', async (era, revision) => {
  const release = gate()
  const world = await createWorld({ script: async ({ input }) => (await release.pass(), `answer to ${input}`) })
  await world.runtime()
  const { entry, revisions } = wiretap(world)
  const inspector = fileURLToPath(new URL('../../node_modules/.bin/mcp-inspector', import.meta.url))
  const variables = Object.entries(world.env).flatMap(([name, value]) => ['-e', `${name}=${value}`])
  async function call(name: string, input: object) {
    const connection = ['--cli', process.execPath, entry, ...variables, '--protocol-era', era, '--format', 'json']
    const request = ['--method', 'tools/call', '--tool-name', name, '--tool-args-json', JSON.stringify(input)]
    const options = { cwd: world.workspace, env: world.env }
    const { stdout } = await promisify(execFile)(process.execPath, [inspector, ...connection, ...request], options)
    return JSON.parse(stdout).result.structuredContent
  }

  const { agent_id } = await call('subagent', { prompt: 'alpha', run_in_background: true })
  release.open()
  await expectWaitLimit(45, async () => {
    expect((await call('wait_agent', {})).notices).toMatchObject([{ agent_id, output: 'answer to alpha' }])
    expect((await call('send_message', { agent_id, message: 'beta', wait: true })).result.output).toBe('answer to beta')
  })

  expect(revisions()).toEqual([revision, revision, revision])
})

test('Claude Code gives its roots to a server that starts in the home directory, and one child works there', async () => {
  const { command, call, configFile } = HOSTS['claude-code']
  const { world, start } = await setUp('claude-code', [], {
    child: ({ results }) =>
      results[0] ?? { calls: [{ name: 'write_file', input: { path: 'note.txt', content: 'here' } }] },
    host: (request) => (toolResults(request).length > 0 ? 'done' : { calls: [call('subagent', { prompt: 'write' })] }),
  })
  const { entry, revisions } = wiretap(world, { cwd: world.home })
  const config = join(world.home, configFile)
  world.write(config, readFileSync(config, 'utf8').replace(SERVER, entry))

  const { host, ended } = start(command())
  host.stdin.end()

  expect((await ended)[0]).toBe(0)
  // The one call, and its repetition with the roots.
  expect(revisions()).toEqual(['2026-07-28', '2026-07-28'])
  expect(readFileSync(join(world.workspace, 'note.txt'), 'utf8')).toBe('here')
  expect(world.logs()).toHaveLength(1)
})

test('the hook wakes an idle Claude Code once, with a pointer, and one hook waits however often it stops', async () => {
  const { call } = HOSTS['claude-code']
  const release = gate()
  const said = (request: ModelRequest, text: string) => JSON.stringify(request.body).includes(text)
  const { world, start } = await setUp('claude-code', ['--hook'], {
    child: async () => (await release.pass(), 'the late answer'),
    host(request) {
      const { length } = toolResults(request)
      if (length === 0) return { calls: [call('subagent', { prompt: 'alpha', run_in_background: true })] }
      if (length === 2) return 'FINISHED'
      return said(request, WAKE_MESSAGE) ? { calls: [call('wait_agent', { timeout_seconds: 0 })] } : 'IDLE'
    },
  })
  const line = `exec '${claudeProgram()}' --permission-mode default go`
  const { host } = start(['script', '--quiet', '--command', line, '/dev/null'], { TERM: 'xterm-256color' })
  const hooks = () =>
    descendantsOf(host.pid).flatMap(({ pid, command }) => (/server\.js wake/.test(command) ? [pid] : []))
  const asked = () => world.model.requests.filter(isHost)
  // Slow enough that `ps` leaves the programs some of the machine.
  const until = (value) => expect.poll(value, { interval: 250 })
  const turns = () => world.model.requests.filter(({ tools }) => tools.length > 0)
  async function type(text: string) {
    host.stdin.write(text)
    await until(() => (host.stdin.write('\r'), turns().some((request) => said(request, text)))).toBe(true)
  }

  await until(turns).not.toEqual([])
  // Interactive Claude Code answers a prompt without waiting for its servers to start.
  for (let attempt = 1; asked().length === 0; attempt++) await type(`attempt ${attempt}`)
  await until(asked).toHaveLength(2)
  await until(hooks).toHaveLength(1)
  const [first] = hooks()
  await type('anything new?')
  await until(() => hooks().map((pid) => pid === first)).toEqual([false])
  expect(asked()).toHaveLength(3)

  release.open()
  await until(asked).toHaveLength(5)
  const [woken, last] = asked().slice(3)
  expect(said(woken, WAKE_MESSAGE)).toBe(true)
  expect(said(woken, 'the late answer')).toBe(false)
  expect(toolResults(last).at(-1)).toContain('the late answer')
  await until(hooks).toEqual([])
  expect(asked()).toHaveLength(5)
})
