import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify, stripVTControlCharacters } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { WAKE_MESSAGE } from '../../src/cli/wake.ts'
import { gate } from '../support/gate.ts'
import { SERVER } from '../support/mcp-host.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import type { ModelRequest, Script } from '../support/scripted-model.ts'
import { expectWaitLimit } from '../support/wait-limit.ts'
import { createWorld, type World } from '../support/world.ts'
import { claudeProgram, KEY } from './claude-code.ts'
import { configure } from './codex.ts'
import { installed } from './installed.ts'

const CHILD_KEY = 'dummy-key-of-the-children'

/** `prepare` only points a host at the scripted model and skips its onboarding. It returns variables for the host. */
const HOSTS = {
  'claude-code': {
    configFile: '.claude.json',
    command: () => [claudeProgram(), '-p', 'go', '--permission-mode', 'default'],
    call: (name, input) => ({ name: `mcp__subagent__${name}`, input }),
    prepare(world: World) {
      const onboarded = {
        hasCompletedOnboarding: true,
        customApiKeyResponses: { approved: [KEY.slice(-20)], rejected: [] },
        projects: { [world.workspace]: { hasTrustDialogAccepted: true } },
      }
      world.write(join(world.home, '.claude.json'), JSON.stringify(onboarded, null, 2))
      const quiet = { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1', DISABLE_AUTOUPDATER: '1' }
      return { ANTHROPIC_BASE_URL: world.model.url, ANTHROPIC_API_KEY: KEY, ...quiet }
    },
  },
  codex: {
    configFile: '.codex/config.toml',
    command: () => [installed('codex/node_modules/.bin/codex'), 'exec', '--skip-git-repo-check', 'go'],
    call: (name, input) => ({ namespace: 'mcp__subagent', name, input }),
    prepare(world: World) {
      configure(world)
      return { SCRIPTED_KEY: 'dummy-codex-key' }
    },
  },
  gemini: {
    configFile: '.gemini/settings.json',
    command: () => [installed('gemini/node_modules/.bin/gemini'), '-m', 'gemini-2.5-flash', '-p', 'go'],
    call: (name, input) => ({ name: `mcp_subagent_${name}`, input }),
    prepare(world: World) {
      const login = {
        security: { auth: { selectedType: 'gemini-api-key' } },
        privacy: { usageStatisticsEnabled: false },
      }
      world.write(join(world.home, '.gemini/settings.json'), JSON.stringify(login, null, 2))
      world.write(
        join(world.home, '.gemini/trustedFolders.json'),
        JSON.stringify({ [world.workspace]: 'TRUST_FOLDER' }),
      )
      return { GEMINI_API_KEY: 'dummy-gemini-key', GOOGLE_GEMINI_BASE_URL: world.model.url }
    },
  },
}

const isChild = ({ model }: ModelRequest) => model === 'child'
const isHost = ({ tools }: ModelRequest) => tools.some((name) => /mcp_+subagent[_.]+wait_agent/.test(name))
const toolResults = ({ messages }: ModelRequest) =>
  messages.filter(({ role }) => role === 'tool').map(({ text }) => text)

/** The host's shell has the children's key and URL. Our folders and the model reach its server through setup alone. */
async function setUp(name: keyof typeof HOSTS, flags: string[], script: { host: Script; child: Script }) {
  const world = await createWorld({
    script: (request) => (isChild(request) ? script.child(request) : isHost(request) ? script.host(request) : 'aside'),
  })
  const { HOME, SUBAGENT_BASE_URL } = world.env
  const shell = { HOME, PATH: process.env.PATH, SUBAGENT_BASE_URL, SUBAGENT_API_KEY: CHILD_KEY }
  const env = { ...shell, ...HOSTS[name].prepare(world) }
  const setup = await world.cli(['setup', name, '--write', '--model', 'compatible/child', ...flags], {
    env: { SUBAGENT_MODEL: '' },
  })
  expect(setup).toMatchObject({ code: 0, stderr: '' })

  function start([command, ...args]: string[], more = {}) {
    const host = spawn(command, args, { cwd: world.workspace, env: { ...env, ...more } })
    let output = ''
    for (const stream of [host.stdout, host.stderr]) stream.on('data', (chunk) => (output += chunk))
    const ended = once(host, 'exit')
    onTestFinished(async ({ task }) => {
      if (task.result?.state === 'fail') console.error(stripVTControlCharacters(output).slice(-4000))
      if (host.exitCode !== null) return
      const pids = [host.pid, ...descendantsOf(host.pid).map(({ pid }) => pid)]
      for (const pid of alive(pids)) process.kill(pid, 'SIGKILL')
      await ended
    })
    return { host, ended, output: () => output }
  }
  return { world, start }
}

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

/** A script to start in place of the server, which records what the host sends to it. */
function wiretap(world: World, cwd = world.workspace) {
  const record = world.write(join(world.root, 'sent.ndjson'), '')
  const entry = world.write(
    join(world.root, 'wiretap.mjs'),
    `import { spawn } from 'node:child_process'
    import { appendFileSync } from 'node:fs'
    const options = { cwd: ${JSON.stringify(cwd)}, stdio: ['pipe', 'inherit', 'inherit'] }
    const server = spawn(process.execPath, [${JSON.stringify(SERVER)}], options)
    server.on('exit', () => process.exit())
    process.stdin.on('data', (chunk) => appendFileSync(${JSON.stringify(record)}, chunk)).pipe(server.stdin)`,
  )
  /** The revision of each tool call: the one that it names, or else that of the handshake before it. */
  function revisions() {
    const messages = readFileSync(record, 'utf8')
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line))
    const handshake = messages.findLast(({ method }) => method === 'initialize')?.params.protocolVersion
    return messages
      .filter(({ method }) => method === 'tools/call')
      .map(({ params }) => params._meta?.['io.modelcontextprotocol/protocolVersion'] ?? handshake)
  }
  return { entry, revisions }
}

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
  const { entry, revisions } = wiretap(world, world.home)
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
