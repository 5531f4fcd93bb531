import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { onTestFinished } from 'vitest'
import { exitOf, stopRuntime } from '../../src/daemon/control.ts'
import { createRuntime, type RuntimeOptions, type SettingsInput } from '../../src/index.ts'
import type { Logged } from '../../src/runtime/contract/events.ts'
import { SERVER, startServer } from './mcp-host.ts'
import { type Script, startScriptedModel } from './scripted-model.ts'
import { isReusable, sharedFolders } from './shared-runtime.ts'
import { userEnvironment, WINDOWS } from './system.ts'

/** A user's machine in a temporary folder: home, workspace, data directory and a scripted model. It ends with the test. */
export async function createWorld(options: { script?: Script; settings?: SettingsInput; dataDirName?: string } = {}) {
  const root = realpathSync.native(mkdtempSync(join(tmpdir(), 'sa-')))
  const workspace = join(root, 'work')
  const own = { home: join(root, 'home'), dataDir: join(root, options.dataDirName ?? 'data') }
  const { home, dataDir } = sharedFolders() ?? own
  const settingsFile = join(home, 'config.json')
  const model = await startScriptedModel(options.script)
  const env: Record<string, string> = {
    ...userEnvironment(home),
    SUBAGENT_DATA_DIR: dataDir,
    SUBAGENT_CONFIG: settingsFile,
    SUBAGENT_MODEL: 'compatible/scripted',
    SUBAGENT_BASE_URL: `${model.url}/v1`,
    SUBAGENT_API_KEY: 'dummy-key-for-tests',
    // So that a child has a shell, as on the other systems.
    ...(WINDOWS && { SUBAGENT_WINDOWS_COMMANDS: 'true' }),
  }
  const closers: (() => Promise<unknown>)[] = []

  const world = {
    root,
    home,
    workspace,
    dataDir,
    settingsFile,
    env,
    model,
    /** Relative to the workspace. */
    write(path: string, content: string | Buffer) {
      const file = [root, home].some((folder) => path.startsWith(folder)) ? path : join(workspace, path)
      mkdirSync(dirname(file), { recursive: true })
      writeFileSync(file, content)
      return file
    },
    setSettings: (settings: SettingsInput) => void world.write(settingsFile, JSON.stringify(settings)),
    /** The built server, as a host runs it. */
    async server(given: Partial<Parameters<typeof startServer>[0]> = {}) {
      const host = await startServer({ cwd: workspace, ...given, env: { ...env, ...given.env } })
      closers.push(host.close)
      // A server keeps its build just after it has listed its tools, and a test must not race that.
      await host.client.ping()
      return host
    },
    /** The library, from source, in this process. Servers started after it connect to it. */
    async runtime(given: RuntimeOptions = {}) {
      const runtime = await createRuntime({ workspace, ...given, env: { ...env, ...given.env } })
      closers.unshift(() => runtime.close())
      return runtime
    },
    /** Runs the built bin. */
    cli(args: string[], given: { env?: Record<string, string>; cwd?: string } = {}) {
      return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
        const how = { cwd: given.cwd ?? workspace, env: { ...env, ...given.env }, maxBuffer: Infinity }
        const child = execFile(process.execPath, [SERVER, ...args], how, (_, stdout, stderr) =>
          resolve({ code: child.exitCode, stdout, stderr }),
        )
        child.stdin?.end()
      })
    },
    /** Every session's file. */
    logs(): string[] {
      // Not from the root: placeholders come and go in the workspace while a command runs.
      const names = existsSync(dataDir) ? readdirSync(dataDir, { recursive: true, encoding: 'utf8' }) : []
      return names.filter((name) => name.endsWith('.jsonl')).map((name) => join(dataDir, name))
    },
    logOf: (id: string) => world.logs().find((path) => path.endsWith(`${id}.jsonl`)) as string,
    events(id: string): Logged[] {
      const lines = readFileSync(world.logOf(id), 'utf8').split('\n').slice(0, -1)
      return lines.map((line) => JSON.parse(line))
    },
  }
  mkdirSync(workspace)
  world.setSettings(options.settings ?? {})

  onTestFinished(async () => {
    for (const close of closers.toReversed()) await close()
    const stopped = (await isReusable(dataDir)) ? undefined : await stopRuntime(dataDir)
    if (process.platform === 'win32' && stopped && !stopped.embedded) await exitOf(stopped.pid)
    await model.close()
    // On Windows a process that is ending still holds its folder.
    for (const folder of [home, root]) await rm(folder, { recursive: true, force: true, maxRetries: WINDOWS ? 10 : 0 })
  })
  return world
}

export type World = Awaited<ReturnType<typeof createWorld>>
