// Starts `codex app-server` processes, and shares them between children.

import { statSync } from 'node:fs'
import { join, parse } from 'node:path'
import * as z from 'zod'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { VERSION } from '../../runtime/util/version.ts'
import type { Command } from '../subprocess/program.ts'
import { connectRpc, type Rpc } from '../subprocess/rpc.ts'
import { spawnWatched, type WatchedProcess } from '../subprocess/spawn.ts'
import { codexHome } from './product.ts'

const START_SECONDS = 30
/** How long a process without children is kept for the next one. */
const LINGER_MS = 5000
/** Files in Codex's home that it reads, wholly or in part, only when it starts. */
const READ_AT_START = ['auth.json', 'config.toml', '.env']

/** By default Codex keeps a thread loaded after we leave it, and locked against every other process. */
const ARGS = ['app-server', '-c', 'thread_unload_delay_secs=0']

/** Our answers to Codex's requests for approval or input, where its thread gives none. Any other gets an error. */
const DECLINING_REPLIES = new Map<string, object>([
  ['item/commandExecution/requestApproval', { decision: 'decline' }],
  ['item/fileChange/requestApproval', { decision: 'decline' }],
  ['item/permissions/requestApproval', { permissions: {}, scope: 'turn' }],
  ['item/tool/requestUserInput', { answers: {} }],
  ['mcpServer/elicitation/request', { action: 'decline', content: null }],
])

const withThreadId = z.object({ threadId: z.string() })

export interface ThreadListener {
  notification(method: string, params: unknown): void
  /** Without a reply, the request is declined. */
  request(method: string, params: unknown): Promise<object | undefined> | undefined
}

/** The processes that have not ended yet. */
export type AppServerPool = Set<AppServer>

/** One `codex app-server`, shared by the children whose command, environment and login are the same. */
export class AppServer {
  /** By thread id. */
  readonly listeners = new Map<string, ThreadListener>()
  readonly rpc: Rpc
  readonly ready: Promise<void>
  /** The folder of the user's configuration. */
  readonly home: string
  private readonly program: WatchedProcess
  private users = 0
  private lingerTimer?: NodeJS.Timeout

  private constructor(
    { path, args, env }: Command,
    /** What a child's `keyOf` must equal for it to join. Absent once no child may join. */
    private key: string | undefined,
  ) {
    this.home = codexHome(env)
    // Started outside any repository, whose configuration it would otherwise load.
    this.program = spawnWatched(path, [...args, ...ARGS], { cwd: parse(path).root, env })
    const listenerOf = (params: unknown): ThreadListener | undefined =>
      this.listeners.get(withThreadId.safeParse(params).data?.threadId ?? '')
    this.rpc = connectRpc('Codex', this.program, {
      notification: (method, params) => listenerOf(params)?.notification(method, params),
      request: async (method, params) =>
        (await listenerOf(params)?.request(method, params)) ?? DECLINING_REPLIES.get(method),
    })
    // Retire it as soon as it exits, so that no child joins while its process tree is being killed.
    this.program.process.on('exit', () => this.retire()).on('error', () => this.retire())
    this.ready = this.initialize()
    this.ready.catch(() => this.kill())
  }

  static join(pool: AppServerPool, command: Command): AppServer {
    const key = keyOf(command)
    let server = [...pool].find((each) => each.key === key)
    if (!server) {
      const started = new AppServer(command, key)
      pool.add(started)
      void started.rpc.ended.then(() => pool.delete(started))
      server = started
    }
    server.cancelLinger()
    server.users += 1
    return server
  }

  /**
   * Ends one child's use of the process. `unload` frees that child's thread if the process stays up: for other
   * children, or with `linger` for the next one.
   */
  async leave(unload: () => Promise<void>, linger = false): Promise<void> {
    if (this.users > 1 || linger) await unload()
    if (--this.users > 0) return
    if (!linger || this.key === undefined) return this.close()
    this.program.keepAlive(false)
    this.lingerTimer = setTimeout(() => void this.close(), LINGER_MS).unref()
  }

  async close(): Promise<void> {
    this.retire()
    await this.program.close()
  }

  /** The turns of the other children in this process end as errors. Those children can be continued. */
  async kill(): Promise<void> {
    this.retire()
    await this.program.kill()
  }

  /** Waits for `stopping`, and kills the whole process if that fails or takes too long. */
  async stopOrKill(ms: number, stopping: Promise<unknown>): Promise<void> {
    const stopped = stopping.then(
      () => true,
      () => false,
    )
    if (!(await withTimeout(ms, stopped))) await this.kill()
  }

  private cancelLinger(): void {
    clearTimeout(this.lingerTimer)
    this.program.keepAlive(true)
  }

  private retire(): void {
    this.key = undefined
    this.cancelLinger()
  }

  private async initialize(): Promise<void> {
    const initialized = this.rpc.request('initialize', {
      clientInfo: { name: 'subagent-mcp', title: 'subagent-mcp', version: VERSION },
      // For permission profiles, and for ending the commands of an interrupted turn.
      capabilities: { experimentalApi: true },
    })
    if ((await withTimeout(START_SECONDS * 1000, initialized)) === undefined)
      throw new Error(`Codex did not answer within ${START_SECONDS} s of its start.`)
    this.rpc.notify('initialized')
  }
}

/** The key changes whenever a new process could behave differently from one that is already running. */
function keyOf({ path, args, env }: Command): string {
  const home = codexHome(env)
  const stamps = [path, ...READ_AT_START.map((name) => join(home, name))].map((file) => {
    const stats = orElse(undefined, () => statSync(file))
    return [stats?.ino, stats?.size, stats?.ctimeMs]
  })
  return JSON.stringify([path, args, env, stamps])
}
