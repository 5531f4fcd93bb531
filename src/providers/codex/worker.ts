// Runs one child's turns as a thread of a Codex app server.

import { once } from 'node:events'
import { mkdtemp, realpath, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as z from 'zod'
import { describeIssues, messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { ChildToolServer, Errand, Launch, Outcome, Turn, Worker } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { finishingRule } from '../in-process/structured-output.ts'
import { ChildTools } from '../subprocess/child-tools.ts'
import { LentShell } from '../subprocess/lent-shell.ts'
import { recordDenied, whyRulesWouldBeLost } from '../subprocess/lost-rules.ts'
import { commandOf, leastRights, storedProgram } from '../subprocess/program.ts'
import { RpcError } from '../subprocess/rpc.ts'
import { appendedSystemPrompt } from '../subprocess/system-prompt.ts'
import { checkVersion } from '../subprocess/version.ts'
import { startWatcher } from '../subprocess/watcher.ts'
import { withTimeout } from '../timing.ts'
import { AppServer, type AppServerPool } from './app-server.ts'
import { levelOf } from './models.ts'
import { CODEX, MIN_VERSION } from './product.ts'
import { TurnRecorder } from './recorder.ts'
import { commandVariables, isProviderManaged, profileOf, threadSettings } from './thread-settings.ts'
import { readUserConfig, type UserConfig } from './user-config.ts'

/** Shorter than the time that the runtime gives a worker after an abort. */
const INTERRUPT_MS = 7000
/** Short enough that the process can still be killed in the time that the runtime gives a worker to close. */
const UNLOAD_MS = 12_000
/** The longest message that `turn/start` accepts. A longer one is injected into the thread's history instead. */
const MAX_INPUT_CHARS = 2 ** 20

const NO_SHELL_NOTE =
  "allowedDomains does not reach it: it would need our shell, which cannot keep the deny rules in Codex's configuration."

/**
 * `begun` is true once Codex has taken a message, so that there is a history to lose. `total` is the thread's usage
 * that our log already has.
 */
const state = z.object({ threadId: z.string(), begun: z.boolean(), total: z.string().optional() })
const loadedThread = z.object({
  thread: z.object({ id: z.string() }),
  model: z.string(),
  activePermissionProfile: z.object({ id: z.string() }).nullish(),
})

export async function openWorker(launch: Launch, pool: AppServerPool, toolServer: ChildToolServer): Promise<Worker> {
  if (launch.state && !state.safeParse(launch.state).success)
    throw new Refusal('NOT_RESUMABLE', 'Its log names no thread of Codex. Start a new agent.')
  // Depth and sandbox are set per thread, so children that differ in them can share a process.
  const command = commandOf(storedProgram(launch.descriptor, launch.context), CODEX, leastRights(launch))
  await checkVersion(command, CODEX, MIN_VERSION)
  const shell = isProviderManaged(launch) ? undefined : new LentShell(launch)
  const worker = new CodexWorker(
    launch,
    AppServer.join(pool, command),
    new ChildTools(launch, toolServer, shell?.tools),
  )
  if (!shell) return worker
  return {
    run: (turn) => shell.during(turn, () => worker.run(turn)),
    whyNot: (errand) => worker.whyNot(errand),
    async close() {
      await Promise.all([worker.close(), shell.close()])
    },
  }
}

/** One child's thread in an app server. */
class CodexWorker implements Worker {
  private state?: z.infer<typeof state>
  private loading?: Promise<string>
  private threadId?: string
  private model?: string
  /** The effort, in the model's own terms. */
  private level?: string
  private userConfig?: UserConfig
  private turn?: Turn
  private completed = false
  private recorder?: TurnRecorder
  private readonly unloaded = deferred()
  private readonly cleanups: (() => Promise<void>)[] = []

  constructor(
    private readonly launch: Launch,
    private readonly server: AppServer,
    private readonly tools: ChildTools,
  ) {
    this.state = state.safeParse(launch.state).data
  }

  async run(turn: Turn): Promise<Outcome> {
    this.turn = turn
    this.tools.beginTurn(turn)
    this.completed = false
    const aborted = once(turn.signal, 'abort').then(() => undefined)
    try {
      if (this.model !== undefined) turn.runsOn(this.model)
      turn.step()
      if (turn.signal.aborted) return { stopReason: 'aborted' }
      // The thread loads within a turn: Codex lists our tools only once, and only a turn knows whether it needs
      // `structured_output`.
      const threadId = await Promise.race([(this.loading ??= this.load(turn)), aborted])
      if (threadId === undefined) return { stopReason: 'aborted' }
      if (this.state?.threadId !== threadId) this.saveState(turn, { threadId, begun: false })
      await turn.sync()
      if (turn.signal.aborted) return { stopReason: 'aborted' }
      const recorder = new TurnRecorder(turn, this.launch, this.state?.total, () => {
        if (!this.state?.begun) this.saveState(turn, { threadId, begun: true })
      })
      const outcome = await this.runTurn(turn, threadId, recorder, aborted).finally(() => {
        if (recorder.total !== this.state?.total) this.saveState(turn, { threadId, begun: true, total: recorder.total })
      })
      this.completed = outcome.stopReason === 'completed'
      return this.tools.endTurn(outcome, recorder.answer)
    } catch (error) {
      return { stopReason: 'error', diagnostic: diagnosticOf(error) }
    }
  }

  /** Only Codex can tell which files its patterns cover, so any denied path refuses them all. */
  whyNot(errand: Errand): string | undefined {
    const { userConfig, turn } = this
    if (!userConfig || !turn) return undefined
    const deniesPaths = Object.keys(userConfig.deniedPaths).length > 0
    if (!(errand.kind === 'check' ? userConfig.hasDenyRules : deniesPaths)) return undefined
    recordDenied(turn, errand)
    const rule = `The user's Codex configuration denies some ${deniesPaths ? 'paths' : 'commands'}`
    return whyRulesWouldBeLost(errand, rule, this.launch.descriptor)
  }

  async close(): Promise<void> {
    // Keep the process for the next child only if its last turn worked, and if its login is in a file, where we would
    // notice a change.
    await this.server.leave(
      () => this.stopOrKill(UNLOAD_MS, this.unload()),
      this.completed && this.userConfig?.loginInFile === true,
    )
    // The process or the thread is gone by now, so this does not wait long.
    await this.loading?.catch(() => {})
    await Promise.all(this.cleanups.map((cleanup) => cleanup()))
  }

  private async runTurn(
    turn: Turn,
    threadId: string,
    recorder: TurnRecorder,
    aborted: Promise<undefined>,
  ): Promise<Outcome> {
    const { rpc } = this.server
    this.recorder = recorder
    const ended = this.startTurn(turn, threadId).then(() =>
      Promise.race([recorder.ended.promise, rpc.ended.then((cause) => Promise.reject(cause))]),
    )
    const failedOutcome = recorder.failed.promise.then(
      (cause): Outcome => ({ stopReason: 'error', diagnostic: diagnosticOf(cause) }),
    )

    const outcome = await Promise.race([ended, aborted.then(() => undefined), failedOutcome.then(() => undefined)])
    if (outcome) return outcome
    // Codex rejects the interrupt if the turn has just ended by itself.
    recorder.started.promise.then((turnId) => rpc.request('turn/interrupt', { threadId, turnId })).catch(() => {})
    // An interrupt leaves the turn's commands running.
    const clean = (): Promise<unknown> => rpc.request('thread/backgroundTerminals/clean', { threadId })
    await this.stopOrKill(INTERRUPT_MS, ended.then(clean, clean))
    return turn.signal.aborted ? { stopReason: 'aborted' } : failedOutcome
  }

  private async startTurn(turn: Turn, threadId: string): Promise<void> {
    const { rpc } = this.server
    const rule = finishingRule(turn.output)
    const texts = [turn.input ?? '', ...(rule === undefined ? [] : [`\n\n${rule}`])]
    const images = (turn.files ?? []).map(({ mediaType, data }) => ({
      type: 'image',
      url: `data:${mediaType};base64,${data}`,
    }))
    let input = texts.map((text) => ({ type: 'text', text, text_elements: [] }))
    if (texts.join('').length > MAX_INPUT_CHARS) {
      const content = texts.map((text) => ({ type: 'input_text', text }))
      await rpc.request('thread/inject_items', { threadId, items: [{ type: 'message', role: 'user', content }] })
      this.saveState(turn, { ...this.state, threadId, begun: true })
      input = []
    }
    await rpc.request('turn/start', { threadId, input: [...input, ...images], effort: this.level })
  }

  /** Waits for `stopping`, and kills the whole process if that fails or takes too long. */
  private async stopOrKill(ms: number, stopping: Promise<unknown>): Promise<void> {
    const stopped = stopping.then(
      () => true,
      () => false,
    )
    if (!(await withTimeout(ms, stopped))) await this.server.kill()
  }

  private saveState(turn: Turn, next: z.infer<typeof state>): void {
    turn.record({ type: 'state', state: next })
    this.state = next
  }

  private async load(turn: Turn): Promise<string> {
    const { rpc, listeners } = this.server
    // Not awaited yet, so that Codex answers while the rest is prepared.
    const reading = readUserConfig(this.server)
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
    // Named now, in case the thread cannot be started.
    if (!this.state && !descriptor.model && userConfig.model) turn.runsOn(userConfig.model)
    this.userConfig = userConfig
    // Our shell would be a way round the user's rules.
    const lostShell = userConfig.hasDenyRules && this.tools.withdrawLent()
    if (lostShell && context.settings.allowedDomains.length > 0) turn.record({ type: 'note', text: NO_SHELL_NOTE })

    const settings = await threadSettings(this.launch, {
      toolServer,
      userConfig,
      tempFolder,
      variables: commandVariables(this.launch, tempFolder),
      instructions,
      marker: watcher.marker,
    })
    const { thread, model, activePermissionProfile } = loadedThread.parse(
      (await this.resume(settings)) ?? (await rpc.request('thread/start', settings)),
    )
    this.threadId = thread.id
    listeners.set(thread.id, (method, params) =>
      method === 'thread/closed' ? this.unloaded.resolve() : this.recorder?.handle(method, params),
    )
    this.model = model
    turn.runsOn(model)
    this.level = descriptor.effort && (await levelOf(this.server, model, descriptor.effort, turn))
    const profile = profileOf(this.launch, userConfig)
    if (profile === undefined || profile === activePermissionProfile?.id) return thread.id
    throw new Refusal(
      'BAD_CONFIG',
      `Codex did not take the permission profile "${profile}", so the sandbox would not hold. To run on Codex's own, the user sets providers.${descriptor.provider}.sandbox to "provider-managed" in ${context.settingsFile}.`,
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
