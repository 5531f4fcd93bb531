// The real programs as hosts of the built server.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { stripVTControlCharacters } from 'node:util'
import { expect, onTestFinished } from 'vitest'
import { SERVER } from '../support/mcp-host.ts'
import { alive, descendantsOf } from '../support/processes.ts'
import type { ModelRequest, Script } from '../support/scripted-model.ts'
import { createWorld, type World } from '../support/world.ts'
import { claudeProgram, KEY } from './claude-code.ts'
import { configure } from './codex.ts'
import { installed } from './installed.ts'
import { opencode } from './opencode.ts'

export const CHILD_KEY = 'dummy-key-of-the-children'

/** `prepare` only points a host at the scripted model and skips its onboarding. It returns variables for the host. */
export const HOSTS = {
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

/** With opencode, which only the tests of its plugin use as a host. */
export const ALL_HOSTS = {
  ...HOSTS,
  opencode: {
    call: (name, input) => ({ name: `subagent_${name}`, input }),
    prepare: (world: World) => opencode.setUp(world).env,
  },
}

export const isChild = ({ model }: ModelRequest) => model === 'child'
export const isHost = ({ tools }: ModelRequest) => tools.some((name) => /^(mcp_+)?subagent[_.]+wait_agent/.test(name))
export const toolResults = ({ messages }: ModelRequest) =>
  messages.filter(({ role }) => role === 'tool').map(({ text }) => text)

/** The host's shell has the children's key and URL. Our folders and the model reach its server through setup alone. */
export async function setUp(name: keyof typeof ALL_HOSTS, flags: string[], script: { host: Script; child: Script }) {
  const world = await createWorld({
    script: (request) => (isChild(request) ? script.child(request) : isHost(request) ? script.host(request) : 'aside'),
  })
  const { HOME, SUBAGENT_BASE_URL } = world.env
  const shell = { HOME, PATH: process.env.PATH, SUBAGENT_BASE_URL, SUBAGENT_API_KEY: CHILD_KEY }
  const env = { ...shell, ...ALL_HOSTS[name].prepare(world) }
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
  return { world, start, env }
}

/** A script to start in place of the server, which records what the host sends to it. With `isOld` it has only the handshake. */
export function wiretap(world: World, { cwd = world.workspace, isOld = false } = {}) {
  const record = world.write(join(world.root, 'sent.ndjson'), '')
  const entry = world.write(
    join(world.root, 'wiretap.mjs'),
    `import { spawn } from 'node:child_process'
    import { appendFileSync } from 'node:fs'
    import { createInterface } from 'node:readline'
    const options = { cwd: ${JSON.stringify(cwd)}, stdio: ['pipe', 'inherit', 'inherit'] }
    const server = spawn(process.execPath, [${JSON.stringify(SERVER)}], options)
    server.on('exit', () => process.exit())
    createInterface(process.stdin).on('close', () => server.stdin.end()).on('line', (line) => {
      appendFileSync(${JSON.stringify(record)}, line + '\\n')
      const { id, method } = JSON.parse(line)
      if (!${isOld} || method !== 'server/discover') return server.stdin.write(line + '\\n')
      console.log(JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32601, message: 'Method not found' } }))
    })`,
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
