import { statSync } from 'node:fs'
import { join, parse } from 'node:path'
import * as z from 'zod'
import { VERSION } from '../../runtime/util/version.ts'
import { orElse } from '../or-else.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import type { Command } from '../subprocess/program.ts'
import { connectRpc, type Rpc } from '../subprocess/rpc.ts'
import { spawnWatched, type Watched } from '../subprocess/spawn.ts'
import { withTimeout } from '../timing.ts'

const START_SECONDS = 30
/** How long a process with no child waits for the next one. */
const LINGER_MS = 5000
/** In Codex's home. It reads all or part of each only at its start. */
const READ_AT_START = ['auth.json', 'config.toml', '.env']

/** By default Codex keeps a thread loaded after we leave it, and locked against every other process. */
const ARGS = ['app-server', '-c', 'thread_unload_delay_secs=0']

/** Nobody is there to ask. Any other request is answered with an error. */
const REFUSALS = new Map<string, object>([
  ['item/commandExecution/requestApproval', { decision: 'decline' }],
  ['item/fileChange/requestApproval', { decision: 'decline' }],
  ['item/permissions/requestApproval', { permissions: {}, scope: 'turn' }],
  ['item/tool/requestUserInput', { answers: {} }],
  ['mcpServer/elicitation/request', { action: 'decline', content: null }],
])

const addressed = z.object({ threadId: z.string() })

export type Listener = (method: string, params: unknown) => void

/** The processes that have not ended yet. */
export type Pool = Set<AppServer>

/** One `codex app-server`, shared by the children whose command, environment and login are the same. */
export class AppServer {
  /** By thread id. */
  readonly listeners = new Map<string, Listener>()
  readonly rpc: Rpc
  readonly ready: Promise<void>
  private readonly program: Watched
  private users = 0
  private lingering?: NodeJS.Timeout

  private constructor(
    { path, args, env }: Command,
    /** Absent once no child may join it. */
    private key: string | undefined,
  ) {
    // Outside any repository, whose configuration it would otherwise take up.
    this.program = spawnWatched(path, [...args, ...ARGS], { cwd: parse(path).root, env })
    this.rpc = connectRpc('Codex', this.program, {
      notification: (method, params) =>
        this.listeners.get(addressed.safeParse(params).data?.threadId ?? '')?.(method, params),
      request: (method) => REFUSALS.get(method),
    })
    // At once, so that no child joins it while its tree is being cleared.
    this.program.process.on('exit', () => this.retire()).on('error', () => this.retire())
    this.ready = this.greet()
    this.ready.catch(() => this.kill())
  }

  static join(pool: Pool, command: Command): AppServer {
    const key = keyOf(command)
    let server = [...pool].find((each) => each.key === key)
    if (!server) {
      const started = new AppServer(command, key)
      pool.add(started)
      void started.rpc.ended.then(() => pool.delete(started))
      server = started
    }
    server.wake()
    server.users += 1
    return server
  }

  /** `unload` frees the leaver's thread where the process stays: for others, or with `linger` for the next child. */
  async leave(unload: () => Promise<void>, linger = false): Promise<void> {
    if (this.users > 1 || linger) await unload()
    if (--this.users > 0) return
    if (!linger || this.key === undefined) return this.close()
    this.program.hold(false)
    this.lingering = setTimeout(() => void this.close(), LINGER_MS).unref()
  }

  async close(): Promise<void> {
    this.retire()
    await this.program.close()
  }

  /** The other children in it end their turns as errors, and can be continued. */
  async kill(): Promise<void> {
    this.retire()
    await this.program.kill()
  }

  private wake(): void {
    clearTimeout(this.lingering)
    this.program.hold(true)
  }

  private retire(): void {
    this.key = undefined
    this.wake()
  }

  private async greet(): Promise<void> {
    const hello = this.rpc.request('initialize', {
      clientInfo: { name: 'subagent-mcp', title: 'subagent-mcp', version: VERSION },
      // For permission profiles, and for ending the commands of an interrupted turn.
      capabilities: { experimentalApi: true },
    })
    if ((await withTimeout(START_SECONDS * 1000, hello)) === undefined)
      throw new Error(`Codex did not answer within ${START_SECONDS} s of its start.`)
    this.rpc.notify('initialized')
  }
}

/** Differs whenever a new process could differ from one that runs. */
function keyOf({ path, args, env }: Command): string {
  const home = env.CODEX_HOME || join(homeOf(env), '.codex')
  const stamps = [path, ...READ_AT_START.map((name) => join(home, name))].map((file) => {
    const stats = orElse(undefined, () => statSync(file))
    return [stats?.ino, stats?.size, stats?.ctimeMs]
  })
  return JSON.stringify([path, args, env, stamps])
}
