import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { CallToolResultSchema, ListToolsResultSchema } from '@modelcontextprotocol/sdk/types.js'
import { EXAMPLE_MODEL } from '../src/runtime/contract/example-model.ts'
import { rightsVariable } from '../src/runtime/contract/process-rights.ts'
import { runtimeStatus, stopRuntime } from '../src/daemon/control.ts'
import type { SettingsInput } from '../src/index.ts'
import { installed } from '../test/real/installed.ts'
import { startScriptedModel } from '../test/support/scripted-model.ts'
import { timed } from './figures.ts'

const { BENCH_SERVER } = process.env
if (!BENCH_SERVER) throw new Error('Run this with "npm run bench", which installs the server that it measures.')
export const SERVER = BENCH_SERVER

export const ANSWER = 'pelican'
const LONG = { timeout: 600_000 }

/** A server under the SDK's client. The same code drives ours and the peers. */
async function connect(command: string, args: string[], options: { cwd: string; env: Record<string, string> }) {
  const client = new Client({ name: 'bench', version: '1' })
  const transport = new StdioClientTransport({ command, args, ...options, stderr: 'ignore' })
  await client.connect(transport)
  await client.request({ method: 'tools/list' }, ListToolsResultSchema)
  const call = (name: string, input: object = {}) =>
    client.request({ method: 'tools/call', params: { name, arguments: { ...input } } }, CallToolResultSchema, LONG)
  return {
    pid: transport.pid as number,
    call,
    /** A call that must bring the model's answer back, or its time would mean nothing. */
    async ask(name: string, input: object) {
      const result = await call(name, input)
      const text = JSON.stringify(result.content)
      if (result.isError || !text.includes(ANSWER)) throw new Error(`${name} failed: ${text.slice(0, 500)}`)
      return result
    },
    close: () => client.close(),
  }
}

/** A temporary home, workspace and store, and a model that answers at once. */
export async function createRig(settings: SettingsInput = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'bench-')))
  const [home, cwd, dataDir] = ['home', 'work', 'data'].map((name) => join(root, name))
  for (const folder of [join(home, '.codex'), cwd, join(root, 'tmp')]) mkdirSync(folder, { recursive: true })
  const model = await startScriptedModel(() => ANSWER)
  // It would otherwise keep every request of a long run.
  model.requests.push = () => 0
  const codex = installed('codex/node_modules/.bin/codex')
  const env = {
    HOME: home,
    TMPDIR: join(root, 'tmp'),
    PATH: [dirname(process.execPath), dirname(codex), '/usr/bin', '/bin'].join(':'),
    ANTHROPIC_BASE_URL: model.url,
    ANTHROPIC_API_KEY: 'dummy-bench-key',
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    SUBAGENT_MODEL: EXAMPLE_MODEL,
    SUBAGENT_DATA_DIR: dataDir,
    SUBAGENT_CONFIG: join(home, 'config.json'),
  }
  writeFileSync(env.SUBAGENT_CONFIG, JSON.stringify(settings))
  writeFileSync(
    join(home, '.codex/config.toml'),
    `model = "gpt-5.5"
    model_provider = "scripted"
    check_for_update_on_startup = false
    analytics.enabled = false
    features = { plugins = false, apps = false, remote_plugin = false }
    model_providers.scripted = { name = "scripted", base_url = "${model.url}/v1", wire_api = "responses" }`,
  )
  const servers: { close(): Promise<void> }[] = []
  const start = async (command: string, args: string[], tool: string, input: object, more = {}) => {
    const server = await connect(command, args, { cwd, env: { ...env, ...more } })
    servers.push(server)
    return { ...server, delegate: (given: object = {}) => server.ask(tool, { ...input, ...given }) }
  }
  const task = { prompt: 'Name a bird.', description: 'bird' }

  return {
    root,
    cwd,
    env,
    dataDir,
    model,
    ours: (more: Record<string, string> = {}) => start(process.execPath, [SERVER], 'subagent', task, more),
    claude: () =>
      start(installed('claude-code/node_modules/.bin/claude'), ['mcp', 'serve'], 'Agent', {
        ...task,
        subagent_type: 'general-purpose',
      }),
    codexPeer: () =>
      start(installed('codex-mcp-server/node_modules/.bin/codex-mcp-server'), [], 'codex', { prompt: task.prompt }),
    /** A runtime under Node's `flags`, for the servers that follow. `lines` is its output. */
    async runtime(flags: string[], more: Record<string, string> = {}) {
      // Its flags would count as other rights, and send the work that is to be measured to a runner.
      Object.assign(env, rightsVariable())
      const args = [...flags, SERVER, 'runtime', 'start']
      const runtime = spawn(process.execPath, args, { env: { ...env, ...more }, stdio: ['ignore', 'pipe', 'inherit'] })
      const lines = createInterface(runtime.stdout)
      await once(lines, 'line')
      return { runtime, lines }
    },
    async runtimePid() {
      const status = await runtimeStatus(dataDir)
      if (!status.running) throw new Error('No runtime is running')
      return status.pid
    },
    async close() {
      await Promise.all(servers.map((server) => server.close()))
      await stopRuntime(dataDir)
      await model.close()
      rmSync(root, { recursive: true, force: true, maxRetries: 5 })
    },
  }
}

export type Rig = Awaited<ReturnType<typeof createRig>>
export type Subject = Awaited<ReturnType<Rig['ours']>>

export async function withRig<Result>(settings: SettingsInput, use: (rig: Rig) => Promise<Result>): Promise<Result> {
  const rig = await createRig(settings)
  try {
    return await use(rig)
  } finally {
    await rig.close()
  }
}

/** Times a new server up to the end of `use`. */
export const fresh = (begin: () => Promise<Subject>, use?: (server: Subject) => Promise<unknown>) => async () => {
  let server!: Subject
  const ms = await timed(async () => {
    server = await begin()
    await use?.(server)
  })
  await server.close()
  return ms
}

export const times = <Result>(count: number, make: () => Result) => Array.from({ length: count }, make)

/** Holds the model's answers until `count` requests are open, then calls `look`, then lets them go. */
export async function whileHeld<Seen>(
  rig: Rig,
  count: number,
  begin: () => Promise<unknown>,
  look: () => Promise<Seen>,
) {
  let release!: (answer: string) => void
  const released = new Promise<string>((resolve) => (release = resolve))
  let open = 0
  const allOpen = new Promise<void>((resolve) => {
    rig.model.script = () => (++open === count && resolve(), released)
  })
  const work = begin()
  await Promise.race([allOpen, work])
  const seen = await look()
  release(ANSWER)
  await work
  rig.model.script = () => ANSWER
  return seen
}
