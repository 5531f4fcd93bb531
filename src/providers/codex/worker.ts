import { once } from 'node:events'
import { mkdtemp, realpath, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as z from 'zod'
import { deferred } from '../../runtime/util/deferred.ts'
import { describeIssues, messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch, Outcome, Turn, ChildToolServer, Worker } from '../../runtime/contract/provider.ts'
import { FINISH_WITH_OUTPUT } from '../in-process/structured-output.ts'
import { briefingOf } from '../subprocess/briefing.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { commandOf, placeOf, storedProgram } from '../subprocess/program.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { withTimeout } from '../timing.ts'
import { checkVersion } from '../subprocess/version.ts'
import { startWatcher } from '../subprocess/watcher.ts'
import { AppServer, type Pool } from './app-server.ts'
import { CODEX, LEAST_VERSION } from './product.ts'
import { readSetup } from './setup.ts'
import { profileOf, threadSettings } from './thread-settings.ts'
import { TurnFollower } from './turn.ts'

/** Less than the runtime allows a worker after an abort. */
const INTERRUPT_MS = 7000
/** Leaves time to kill the process within what the runtime allows a worker to close. */
const UNLOAD_MS = 12_000
/** The most that `turn/start` takes. A longer message goes straight into the history. */
const MAX_INPUT_CHARS = 2 ** 20

/** `begun`: Codex has taken a message, so there is a history to lose. `total`: the usage that is in our log. */
const state = z.object({ threadId: z.string(), begun: z.boolean(), total: z.string().optional() })
const loaded = z.object({
  thread: z.object({ id: z.string() }),
  activePermissionProfile: z.object({ id: z.string() }).nullish(),
})

export async function openWorker(launch: Launch, pool: Pool, toolServer: ChildToolServer): Promise<Worker> {
  if (launch.state && !state.safeParse(launch.state).success)
    throw new Refusal('NOT_RESUMABLE', 'Its log names no thread of Codex. Start a new agent.')
  // Depth and sandbox are set for each thread, so that they need no process of their own.
  const command = commandOf(storedProgram(launch.descriptor, launch.context), CODEX, placeOf(launch))
  await checkVersion(command, CODEX, LEAST_VERSION)
  return new CodexWorker(launch, AppServer.join(pool, command), new ChildTools(launch, toolServer))
}

/** One child's thread in an app server. */
class CodexWorker implements Worker {
  private state?: z.infer<typeof state>
  private loading?: Promise<string>
  private threadId?: string
  private loginInFile = false
  private completed = false
  private follower?: TurnFollower
  private readonly unloaded = deferred()
  private readonly releases: (() => Promise<void>)[] = []

  constructor(
    private readonly launch: Launch,
    private readonly server: AppServer,
    private readonly tools: ChildTools,
  ) {
    this.state = state.safeParse(launch.state).data
  }

  async run(turn: Turn): Promise<Outcome> {
    this.tools.begin(turn)
    this.completed = false
    const aborted = once(turn.signal, 'abort').then(() => undefined)
    try {
      turn.step()
      if (turn.signal.aborted) return { stopReason: 'aborted' }
      // Within a turn, because Codex lists our tools once, and only a turn knows whether it needs a value.
      const threadId = await Promise.race([(this.loading ??= this.load(turn)), aborted])
      if (threadId === undefined) return { stopReason: 'aborted' }
      if (this.state?.threadId !== threadId) this.remember(turn, { threadId, begun: false })
      await turn.sync()
      if (turn.signal.aborted) return { stopReason: 'aborted' }
      const follower = new TurnFollower(turn, this.launch, this.state?.total, () => {
        if (!this.state?.begun) this.remember(turn, { threadId, begun: true })
      })
      const outcome = await this.converse(turn, threadId, follower, aborted).finally(() => {
        if (follower.total !== this.state?.total) this.remember(turn, { threadId, begun: true, total: follower.total })
      })
      this.completed = outcome.stopReason === 'completed'
      return this.tools.conclude(outcome, follower.answer)
    } catch (error) {
      return { stopReason: 'error', diagnostic: diagnosticOf(error) }
    }
  }

  async close(): Promise<void> {
    // A process is kept only if it has just worked, and if a change of its login would show.
    await this.server.leave(() => this.retryWrite(UNLOAD_MS, this.unload()), this.completed && this.loginInFile)
    // With the process or the thread gone, this ends at once.
    await this.loading?.catch(() => {})
    await Promise.all(this.releases.map((release) => release()))
  }

  private async converse(
    turn: Turn,
    threadId: string,
    follower: TurnFollower,
    aborted: Promise<undefined>,
  ): Promise<Outcome> {
    const { rpc } = this.server
    this.follower = follower
    const ended = this.startTurn(turn, threadId).then(() =>
      Promise.race([follower.ended.promise, rpc.ended.then((cause) => Promise.reject(cause))]),
    )
    const fault = follower.failed.promise.then(
      (cause): Outcome => ({ stopReason: 'error', diagnostic: diagnosticOf(cause) }),
    )

    const outcome = await Promise.race([ended, aborted.then(() => undefined), fault.then(() => undefined)])
    if (outcome) return outcome
    // It is rejected if the turn has just ended by itself.
    follower.started.promise.then((turnId) => rpc.request('turn/interrupt', { threadId, turnId })).catch(() => {})
    // An interrupt leaves the turn's commands running.
    const clean = (): Promise<unknown> => rpc.request('thread/backgroundTerminals/clean', { threadId })
    await this.retryWrite(INTERRUPT_MS, ended.then(clean, clean))
    return turn.signal.aborted ? { stopReason: 'aborted' } : fault
  }

  private async startTurn(turn: Turn, threadId: string): Promise<void> {
    const { rpc } = this.server
    const texts = [turn.input ?? '', ...(turn.output ? [`\n\n${FINISH_WITH_OUTPUT}`] : [])]
    let input = texts.map((text) => ({ type: 'text', text, text_elements: [] }))
    if (texts.join('').length > MAX_INPUT_CHARS) {
      const content = texts.map((text) => ({ type: 'input_text', text }))
      await rpc.request('thread/inject_items', { threadId, items: [{ type: 'message', role: 'user', content }] })
      this.remember(turn, { ...this.state, threadId, begun: true })
      input = []
    }
    await rpc.request('turn/start', { threadId, input })
  }

  /** A thread that Codex will not stop goes with its process. */
  private async retryWrite(ms: number, stopping: Promise<unknown>): Promise<void> {
    const stopped = stopping.then(
      () => true,
      () => false,
    )
    if (!(await withTimeout(ms, stopped))) await this.server.kill()
  }

  private remember(turn: Turn, next: z.infer<typeof state>): void {
    turn.record({ type: 'state', state: next })
    this.state = next
  }

  private async load(turn: Turn): Promise<string> {
    const { rpc, listeners } = this.server
    // Codex answers while the rest is prepared.
    const setup = readSetup(this.server)
    setup.catch(() => {})
    const toolServer = await this.tools.serve()
    this.releases.push(() => this.tools.close())
    const temp = await realpath(await mkdtemp(join(tmpdir(), 'subagent-codex-')))
    // Codex forgets what a command leaves running in the background, and its process outlasts this child.
    const commands = startWatcher()
    this.releases.push(() => commands.end().then(() => rm(temp, { recursive: true, force: true })))
    const briefing = await briefingOf(this.launch, turn)
    const { inherited, loginInFile } = await setup
    this.loginInFile = loginInFile

    const settings = threadSettings(this.launch, { toolServer, inherited, temp, briefing, mark: commands.mark })
    const { thread, activePermissionProfile } = loaded.parse(
      (await this.resume(settings)) ?? (await rpc.request('thread/start', settings)),
    )
    this.threadId = thread.id
    listeners.set(thread.id, (method, params) =>
      method === 'thread/closed' ? this.unloaded.resolve() : this.follower?.hear(method, params),
    )
    const profile = profileOf(this.launch)
    if (profile === undefined || profile === activePermissionProfile?.id) return thread.id
    throw new Refusal(
      'BAD_CONFIG',
      `Codex did not take the permission profile "${profile}", so the sandbox would not hold. To run on Codex's own, the user sets providers.${this.launch.descriptor.provider}.sandbox to "provider-managed" in ${this.launch.context.settingsFile}.`,
    )
  }

  private async resume(settings: JsonObject): Promise<unknown> {
    if (!this.state) return undefined
    const { threadId, begun } = this.state
    try {
      return await this.server.rpc.request('thread/resume', { ...settings, threadId, excludeTurns: true })
    } catch (error) {
      if (!(error instanceof RpcError)) throw error
      if (!begun) return undefined
      throw new Refusal(
        'NOT_RESUMABLE',
        `Codex could not restore its thread ${threadId}. Mend the cause and send again, or start a new agent. Codex says: ${error.message}`,
      )
    }
  }

  private async unload(): Promise<void> {
    const { rpc, listeners } = this.server
    await this.loading?.catch(() => {})
    const { threadId } = this
    if (threadId === undefined) return
    try {
      await rpc.request('thread/backgroundTerminals/clean', { threadId })
      await rpc.request('thread/unsubscribe', { threadId })
      await Promise.race([this.unloaded.promise, rpc.ended])
    } finally {
      listeners.delete(threadId)
    }
  }
}

function diagnosticOf(error: unknown): string {
  if (error instanceof Refusal) return error.message
  if (error instanceof RpcError) return `Mend the cause, then send a message to go on. Codex refused: ${error.message}`
  if (error instanceof z.ZodError)
    return `Codex sent what this release cannot read (${describeIssues(error)}). Update both subagent-mcp and Codex.`
  return `${messageOf(error)} Send a message to go on; if this repeats, check that "codex" works in a terminal.`
}
