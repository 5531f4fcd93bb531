// One child's thread in an app server: loading it with our settings, and what our log keeps of it.

import { mkdtemp, realpath } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import * as z from 'zod'
import { Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { MessageId } from '../../runtime/contract/ids.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { rm } from '../../runtime/util/busy-files.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import type { ChildTools } from '../subprocess/child-tools.ts'
import { childMarker } from '../subprocess/leftovers.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { appendedSystemPrompt } from '../subprocess/system-prompt.ts'
import { startWatcher } from '../subprocess/watcher.ts'
import type { AppServer, ThreadListener } from './app-server.ts'
import { seedThread } from './fork/seed.ts'
import { messagesInHistory } from './history.ts'
import { levelOf } from './models.ts'
import { commandVariables, isConfined, profileOf, type ThreadInputs, threadSettings } from './thread-settings.ts'
import { readUserConfig, type UserConfig } from './user-config.ts'
import { checkWindowsSandbox } from './windows-sandbox.ts'

/** Short enough that the process can still be killed in the time that the runtime gives a worker to close. */
const UNLOAD_MS = 12_000

/** The app server of a runtime that was killed holds its threads until it has exited, within seconds. */
const HELD_BY_ANOTHER = /already has an active writer/
const HELD_MS = 15_000
const HELD_RETRY_MS = 100

const NO_SHELL_NOTE =
  "allowedDomains does not reach it: it would need our shell, which cannot keep the deny rules in Codex's configuration."

export const threadState = z.object({
  threadId: z.string(),
  /** Codex has taken a message, so there is a history to lose. */
  begun: z.boolean(),
  /** The thread's usage that our log already has. */
  total: z.string().optional(),
  /** The messages that were sent to Codex, and of which we have no receipt. */
  offered: z.array(z.string()).optional(),
  /** The ids of the latest prompt that was too long for a turn's input. Codex keeps none with such a one. */
  injected: z.array(z.string()).optional(),
})
type State = z.infer<typeof threadState>

const loadedThread = z.object({
  thread: z.object({ id: z.string() }),
  model: z.string(),
  activePermissionProfile: z.object({ id: z.string() }).nullish(),
})

export class Thread {
  state?: State
  model?: string
  /** The effort, in the model's own terms. */
  level?: string
  userConfig?: UserConfig
  /** Hears what Codex says of this thread. */
  listener?: ThreadListener
  private inputs?: ThreadInputs
  private loading?: Promise<string>
  private loaded?: { id: string; closed: Promise<void> }
  /** The granted folders with which it was loaded. */
  private folders: string[] = []
  /** What Codex was found to have: messages whose receipt a crash kept from us, and the prompts of a resumed turn. */
  private taken = new Set<string>()
  private readonly cleanups: (() => Promise<void>)[] = []

  constructor(
    private readonly launch: Launch,
    readonly server: AppServer,
    private readonly tools: ChildTools,
  ) {
    this.state = threadState.safeParse(launch.state).data
  }

  /** A folder has been granted since. Codex takes a new sandbox only when it loads a thread. */
  get isStale(): boolean {
    return !isDeepStrictEqual(this.folders, this.launch.grants().write)
  }

  /** Resolves with its id. It loads within a turn, since only that knows whether it needs `structured_output`. */
  load(turn: Turn): Promise<string> {
    if (this.loading && !this.isStale) return this.loading
    this.folders = [...this.launch.grants().write]
    this.loading = this.loading ? this.unload().then(() => this.open(turn)) : this.open(turn)
    return this.loading
  }

  save(turn: Turn, changes: Partial<State>): void {
    const next = threadState.parse({ ...this.state, ...changes })
    if (JSON.stringify(next) === JSON.stringify(this.state)) return
    turn.record({ type: 'state', state: next })
    this.state = next
  }

  /** Call it before sending these messages, so that after a crash we know to look for them in the history. */
  offer(turn: Turn, ids: MessageId[]): void {
    if (ids.length > 0) this.save(turn, { offered: [...new Set([...(this.state?.offered ?? []), ...ids])] })
  }

  /** Logs that these messages are in its history. */
  confirm(turn: Turn, ids: MessageId[]): void {
    for (const id of ids) turn.steers.delivered(id)
    if (ids.some((id) => id !== turn.messageId)) this.tools.onSteered()
    const wasBegun = this.state?.begun
    this.save(turn, { begun: true, offered: this.offeredWhere((id) => !ids.some((each) => each === id)) })
    // After a power failure, a thread that is gone must not pass for one that never began. A later sync reports a failure.
    if (!wasBegun) turn.sync().catch(() => {})
  }

  hasTaken(id: string): boolean {
    return this.taken.has(id)
  }

  async endCommands(): Promise<void> {
    await this.server.rpc.request('thread/backgroundTerminals/clean', { threadId: this.loaded?.id })
  }

  async unload(): Promise<void> {
    await this.server.stopOrKill(
      UNLOAD_MS,
      Promise.allSettled([this.loading]).then(() => this.leave()),
    )
  }

  /** Call it once the process or the thread is gone, so that it does not wait long. */
  async cleanUp(): Promise<void> {
    await this.loading?.catch(() => {})
    await Promise.all(this.cleanups.map((cleanup) => cleanup()))
  }

  private offeredWhere(isKept: (id: string) => boolean): string[] | undefined {
    const offered = this.state?.offered?.filter(isKept)
    return offered?.length ? offered : undefined
  }

  private async leave(): Promise<void> {
    const { rpc, listeners } = this.server
    if (!this.loaded) return
    const { id: threadId, closed } = this.loaded
    try {
      await this.endCommands()
      await rpc.request('thread/unsubscribe', { threadId })
      await Promise.race([closed, rpc.ended])
    } finally {
      this.loaded = undefined
      listeners.delete(threadId)
    }
  }

  private async prepare(turn: Turn): Promise<ThreadInputs> {
    // Not awaited yet, so that Codex answers while the rest is prepared.
    const reading = readUserConfig(this.server, this.launch.context)
    reading.catch(() => {})
    const toolServer = await this.tools.serve()
    this.cleanups.push(() => this.tools.close())
    const tempFolder = await realpath(await mkdtemp(join(tmpdir(), 'subagent-codex-')))
    // Codex does not track what a command leaves running in the background, and its process outlives this child. So a
    // watcher kills those.
    const watcher = startWatcher()
    this.cleanups.push(() => watcher.end().then(() => rm(tempFolder, { recursive: true, force: true })))
    const instructions = await appendedSystemPrompt(this.launch, turn)
    const userConfig = await reading
    const { descriptor, context } = this.launch
    if (isConfined(this.launch)) await checkWindowsSandbox(this.server.rpc, descriptor.provider, context)
    // Named now, in case the thread cannot be started.
    if (!this.state && !descriptor.model && userConfig.model) turn.runsOn(userConfig.model)
    this.userConfig = userConfig
    // Our shell would be a way round the user's rules.
    const lostShell = userConfig.hasDenyRules && this.tools.withdrawLent()
    if (lostShell && context.settings.allowedDomains.length > 0) turn.record({ type: 'note', text: NO_SHELL_NOTE })
    const variables = commandVariables(this.launch, tempFolder)
    const marker = { ...watcher.marker, ...childMarker(this.launch) }
    return { toolServer, userConfig, tempFolder, variables, instructions, marker }
  }

  private async open(turn: Turn): Promise<string> {
    const { rpc, listeners } = this.server
    const { descriptor, context } = this.launch
    const inputs = (this.inputs ??= await this.prepare(turn))
    const settings = await threadSettings(this.launch, inputs)
    const resumed = await this.resume(turn, settings)
    const { thread, model, activePermissionProfile } = loadedThread.parse(
      resumed ?? (await rpc.request('thread/start', settings)),
    )
    const closed = deferred()
    this.loaded = { id: thread.id, closed: closed.promise }
    listeners.set(thread.id, {
      notification: (method, params) =>
        method === 'thread/closed' ? closed.resolve() : this.listener?.notification(method, params),
      request: (method, params) => this.listener?.request(method, params),
    })
    this.model = model
    turn.runsOn(model)
    this.level ??= descriptor.effort && (await levelOf(this.server, model, descriptor.effort, turn))
    const profile = profileOf(this.launch, inputs.userConfig)
    if (profile !== undefined && profile !== activePermissionProfile?.id) {
      throw new Refusal(
        'BAD_CONFIG',
        `Codex did not take the permission profile "${profile}", so the sandbox would not hold. To run on Codex's own, the user sets providers.${descriptor.provider}.sandbox to "provider-managed" in ${context.settingsFile}.`,
      )
    }
    // Before its id is logged, so that a thread which is resumed has the whole seed, and has it once.
    await (resumed ? this.findTaken(turn, thread.id) : seedThread(this.server, thread.id, this.launch, turn))
    return thread.id
  }

  private async resume(turn: Turn, settings: JsonObject): Promise<unknown> {
    if (!this.state) return undefined
    const { threadId, begun } = this.state
    for (const deadline = Date.now() + HELD_MS; ; await setTimeout(HELD_RETRY_MS, 0, { signal: turn.signal })) {
      try {
        return await this.server.rpc.request('thread/resume', { ...settings, threadId, excludeTurns: true })
      } catch (error) {
        if (!(error instanceof RpcError)) throw error
        const isHeld = HELD_BY_ANOTHER.test(error.message)
        if (isHeld && Date.now() < deadline) continue
        if (!begun && !isHeld) return undefined
        throw new Refusal(
          'NOT_RESUMABLE',
          `Codex could not restore its thread ${threadId}. Mend the cause and send again, or start a new agent. Codex says: ${error.message}`,
        )
      }
    }
  }

  private async findTaken(turn: Turn, threadId: string): Promise<void> {
    const { offered = [], injected = [] } = this.state ?? {}
    const delivered = turn.resumed?.delivered.map(({ id }) => id)
    const sought = new Set([...offered, ...(delivered ? [turn.id, ...delivered] : [])])
    try {
      const found = await messagesInHistory(this.server.rpc, threadId, [...sought])
      this.taken = new Set([...found, ...injected])
    } catch (error) {
      if (!(error instanceof RpcError)) throw error
      const text = `Codex could not say whether it had taken a message before it was cut off, so it may read that twice. Codex says: ${error.message}`
      turn.record({ type: 'note', text })
    }
    this.save(turn, { offered: this.offeredWhere((id) => this.taken.has(id)) })
  }
}
