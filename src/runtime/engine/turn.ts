import { setMaxListeners } from 'node:events'
import * as z from 'zod'
import { safeDiagnostic, withoutSecrets } from '../contract/diagnostic.ts'
import { messageOf, Refusal } from '../contract/errors.ts'
import { asksForValue, type EventOf, type Fact, fact, type Input, textOf } from '../contract/events.ts'
import { type StopReason, stopReason } from '../contract/notice.ts'
import type { Outcome, Turn } from '../contract/provider.ts'
import type { Resumption } from '../contract/resumption.ts'
import { RunnerLost } from '../contract/runner.ts'
import { type Context, describeLimit, type Limits } from '../contract/settings.ts'
import { compileSchema } from '../jobs/output-schema.ts'
import type { Traits } from '../jobs/traits.ts'
import type { TurnPort } from '../jobs/turn-port.ts'
import { openRequests } from '../session/access.ts'
import { openQuestion } from '../session/session.ts'
import { turnIdOf } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import { DamagedLog } from '../store/format.ts'
import { boundTo } from '../util/bound-to.ts'
import { deferred } from '../util/deferred.ts'
import { accessRequester } from './access.ts'
import type { Tree } from './budget.ts'
import { Clocks } from './clocks.ts'
import { DiskWaits } from './disk-waits.ts'
import { LiveWork } from './live-work.ts'
import { Meter } from './meter.ts'
import { resumptionOf } from './resumption.ts'
import type { Slot, Slots } from './slots.ts'
import type { Account } from './spending.ts'
import { TurnInbox } from './turn-inbox.ts'
import { TurnOutput } from './turn-output.ts'
import type { TurnSite } from './turn-site.ts'
import type { WorkerHolder } from './worker.ts'
import { driveRun } from './workflow-run.ts'
import type { WorkflowSite } from './workflow-steps.ts'

/** How long a worker may take to return after an abort before the turn ends without it. */
const STOP_MS = 10_000

const WORK_IS_KEPT = 'Its work so far is kept: send a message to go on, or raise the limit.'

const FEW_FILES = 'The limit on open files or processes leaves no room for another program'

const NO_ANSWER = 'A turn ended with an empty response, so its work may be unfinished. Check its transcript.'

const outcome = z.object({ stopReason, output: z.string().optional(), diagnostic: z.string().optional() })

/** The outcome of a child whose folder has gone. */
const parking = z.object({ parks: z.literal(true), diagnostic: z.string() })

const DEFAULT_DIAGNOSTIC: Record<StopReason, string | undefined> = {
  completed: undefined,
  aborted: 'The provider stopped the turn. Send a message to go on.',
  error: 'The provider failed and gave no cause. Its transcript may show one.',
  'max-tokens': 'The answer was cut off at the output limit of the model. Send a message to go on.',
  refusal: 'The model declined the task. Rephrase it, or use another model.',
  limit: 'The provider reached a limit of its own. Send a message to go on.',
}

/**
 * What a restart would cost now: nothing if `resting`, a model request if `asking`, perhaps a tool call if `acting`.
 * What is `unmovable` should end where it runs.
 */
export type Stage = 'resting' | 'asking' | 'acting' | 'unmovable'

/** The runtime's side of one turn: its budgets, its slot and its record. */
export class RunningTurn {
  readonly steers: TurnInbox
  readonly disk: DiskWaits
  readonly live = new LiveWork()
  isWaitingForModel = false
  /** Set if the worker ignored an abort and was left behind. */
  abandoned = false
  private readonly controller = new AbortController()
  readonly signal: AbortSignal = this.controller.signal
  private readonly ending = new AbortController()
  private readonly stopped = deferred()
  private readonly overdue = deferred<Outcome>()
  private stopTimer?: NodeJS.Timeout
  private readonly clocks: Clocks
  private readonly site: TurnSite
  private stopOutcome?: Outcome
  private external?: Slot
  private model?: string
  private meter?: Meter
  private isExternal = false
  private canResume = false
  private requests = 0
  private waits = 0
  private steps = 0
  private readonly sent = new TurnOutput((diagnostic) => this.stop('limit', diagnostic))
  private lastTool?: string
  /** Its model's last response was text, not a tool call. */
  private answered = false

  constructor(
    private readonly agent: Agent,
    private readonly budget: { context: Context; tree: Tree; slots: Slots; account: Account },
    { topics, runners }: Pick<TurnSite, 'topics' | 'runners'>,
    private readonly input: Input | undefined,
  ) {
    this.model = agent.session.descriptor.model
    // Not 0, which Node 20 cannot read back, so that a fetch with this signal fails.
    setMaxListeners(Infinity, this.signal)
    this.clocks = new Clocks(budget.context.settings.limits, (limit) => this.exceed(limit))
    this.site = { topics, runners, agent, context: budget.context, turn: this, ending: this.ending.signal }
    this.disk = new DiskWaits(agent, this, this.stopped.promise)
    this.steers = new TurnInbox(this.site, () => this.steered())
  }

  get stage(): Stage {
    const { session } = this.agent
    const { callCount, wait } = this.live
    const asksPerson = openRequests(session).length > 0
    const isOnlyWaiting = this.waits > 0 && this.waits >= callCount
    if (this.isExternal)
      return isOnlyWaiting && (openQuestion(session) || (asksPerson && this.canResume)) ? 'resting' : 'unmovable'
    // The calls behind a request for access have not begun.
    if (isOnlyWaiting || asksPerson || wait?.for === 'slot' || wait?.for === 'model') return 'resting'
    return this.requests > 0 ? 'asking' : 'acting'
  }

  /** Never rejects: every failure is a stop reason, but for the death of its runner, after which it is run again. */
  async run(holder: WorkerHolder, owner: WorkflowSite): Promise<EventOf<'turn-ended'> | RunnerLost> {
    let lost: RunnerLost | undefined
    const work = this.work(holder, owner).catch((error): Outcome => {
      if (error instanceof RunnerLost && !error.isFinal) lost = error
      const cause =
        error instanceof DamagedLog ? `NOT_RESUMABLE: ${error.message}. Start a new agent.` : messageOf(error)
      return { stopReason: 'error', diagnostic: cause }
    })
    const given = await Promise.race([work, this.overdue.promise])
    // A shutdown signals the program too. If the runtime is being suspended, the turn must stay open for the next one.
    if (this.isExternal && given.stopReason !== 'completed') await this.budget.slots.unpaused()
    this.ending.abort(new Refusal('UNAUTHORIZED', 'The turn ended before the answer came.'))
    clearTimeout(this.stopTimer)
    this.clocks.stop()
    this.external?.release()
    if (lost && !this.stopOutcome) return lost
    const { stopReason: reason, diagnostic = DEFAULT_DIAGNOSTIC[reason] } = this.stopOutcome ?? given
    const logged = this.agent.session.turn?.output ?? ''
    const output = this.sent.ending(this.outputOf(given))
    return {
      type: 'turn-ended',
      stopReason: reason,
      ...(output !== logged && { output }),
      ...(diagnostic !== undefined && { diagnostic: safeDiagnostic(diagnostic, this.budget.context) }),
      ...(this.model !== this.agent.session.descriptor.model && { model: this.model }),
    }
  }

  stop(reason: 'aborted' | 'limit', diagnostic: string): void {
    if (this.stopOutcome || this.ended) return
    const stop = { stopReason: reason, diagnostic }
    this.stopOutcome = stop
    this.stopped.resolve()
    this.stopTimer = setTimeout(() => {
      this.abandoned = true
      this.overdue.resolve(stop)
    }, STOP_MS)
    this.controller.abort(new Error(diagnostic))
  }

  /** While it waits on its children, its parent or a person, a turn holds no slot and its clocks stand still. */
  async whileWaiting<Result>(waiting: Promise<Result>): Promise<Result> {
    this.waits += 1
    this.external?.release()
    try {
      return await this.clocks.paused(waiting)
    } finally {
      if (--this.waits === 0 && this.external && !this.ended) await this.takeExternalSlot()
    }
  }

  paused<Result>(waiting: Promise<Result>): Promise<Result> {
    return this.clocks.paused(waiting)
  }

  record(given: Fact): void {
    if (this.ended) return
    // A plugin's driver is not ours to trust with the format of the log.
    const parsed = this.sent.admit(fact.parse(given))
    if (!parsed) return
    // A note may quote an API's error, as a diagnostic does.
    if (parsed.type === 'note') parsed.text = withoutSecrets(parsed.text, this.budget.context)
    const checked = parsed.type === 'usage' && this.meter ? this.meter.charge(parsed, this.model) : parsed
    this.agent.record(checked)
    this.live.logged(checked)
    this.clocks.signOfLife()
    if (checked.type === 'usage') this.budget.tree.spend(checked.usage)
    if (checked.type === 'assistant') {
      this.lastTool = checked.parts.findLast((part) => part.type === 'tool-call')?.name
      this.answered = this.lastTool === undefined && (this.answered || textOf(checked.parts).trim() !== '')
    }
    if (checked.type === 'tool-result') this.lastTool = undefined
    // Another program's requests cannot be held back, but a result means that one is next.
    if (checked.type === 'tool-result' && this.isExternal) this.checkCost()
  }

  sync(): Promise<void> {
    return this.disk.synced()
  }

  progress(text = ''): void {
    this.clocks.signOfLife()
    this.sent.stream(text)
    this.live.text(text)
  }

  runsOn(model: string): void {
    if (model === this.model) return
    this.model = z.string().parse(model)
    this.checkCost()
  }

  async waitForModel<Result>(waiting: Promise<Result>, why?: { cause?: string; retryAt?: number }): Promise<Result> {
    this.isWaitingForModel = true
    this.live.dropText()
    try {
      return await this.live.during({ for: 'model', cause: why?.cause, retry_at: why?.retryAt }, () =>
        this.clocks.paused(waiting),
      )
    } finally {
      this.isWaitingForModel = false
    }
  }

  step(): void {
    this.sent.stepped(this.isExternal)
    const { maxSteps = Infinity } = this.agent.session.rights
    if (++this.steps > this.budget.context.settings.limits.maxStepsPerTurn) this.exceed('maxStepsPerTurn')
    if (this.steps > maxSteps)
      this.stop('limit', `The turn reached the ${maxSteps} steps that its agent file allows. ${WORK_IS_KEPT}`)
    this.checkBudgets()
  }

  async queued<Result>(request: () => Promise<Result>): Promise<Result> {
    // No more is paid for while a crash would lose it.
    if (this.agent.heldUp) await this.disk.written()
    const slot = this.budget.slots.take('maxConcurrent', this.budget.context)
    let release: (() => void) | undefined
    try {
      await this.granted(slot)
      if (this.meter) release = await this.clocks.paused(this.meter.reserve(this.model, this.signal))
      // Others may have spent the budget meanwhile.
      this.checkBudgets()
      this.signal.throwIfAborted()
      this.requests += 1
      return await request().finally(() => (this.requests -= 1))
    } finally {
      slot.release()
      release?.()
    }
  }

  private get ended(): boolean {
    return this.ending.signal.aborted
  }

  private async work(holder: WorkerHolder, owner: WorkflowSite): Promise<Outcome> {
    const { context } = this.budget
    const driver = await holder.traits(context)
    for (const text of this.site.runners.notesFor(context)) this.record({ type: 'note', text })
    this.isExternal = !driver.inProcess
    this.canResume = driver.canResume ?? false
    this.steers.canSteer = driver.canSteer ?? false
    const isCutOff = this.isExternal && this.input === undefined
    if (isCutOff && !driver.canResume) return this.endCutOff()
    const resumed = isCutOff ? await resumptionOf(this.site, this.steers, () => holder.children()) : undefined
    if (this.isExternal) {
      // An external program's side effects are not logged, so a crash must never run this message again.
      await this.sync()
      // Its configuration is written to the data directory.
      await this.disk.room()
      await this.takeExternalSlot()
    }
    const port = { ...(await this.portFor(driver, resumed)), workflow: this.runPort(owner) }
    const meter = await Meter.open(this.agent, driver, this.budget)
    this.meter = meter
    this.checkBudgets()
    this.signal.throwIfAborted()
    const worker = await this.live.during({ for: 'start' }, () => holder.open(context, driver, this.signal))
    this.signal.throwIfAborted()
    const given = await worker.run(port)
    const known = outcome.safeParse(given).data
    const parked = parking.safeParse(given).data
    if (parked) this.agent.appendOrRemember({ type: 'interrupted', diagnostic: parked.diagnostic })
    if (known?.stopReason === 'completed' && this.lacksAnswer(known)) this.record({ type: 'note', text: NO_ANSWER })
    if (known?.stopReason === 'completed' && meter.note) this.record({ type: 'note', text: meter.note })
    return (
      known ?? {
        ...outcome.pick({ output: true }).safeParse(given).data,
        stopReason: 'error',
        diagnostic: `The provider ended the turn in an unknown way: ${JSON.stringify(given)}`,
      }
    )
  }

  /** The turn as its driver is handed it. */
  private async portFor(driver: Traits, resumed: Resumption | undefined): Promise<TurnPort> {
    const { input, steers, live } = this
    const { turn, task } = this.agent.session
    const opening = input ?? resumed?.opening
    const hasMessage = opening !== undefined && opening.prefaceChars !== opening.text.length
    return {
      id: turnIdOf(turn),
      messageId: hasMessage ? task?.messageId : undefined,
      resumed,
      input: input?.text,
      prefaceChars: input?.prefaceChars,
      amends: resumed ? turn?.amends : input?.amends,
      files: input?.files,
      signal: this.signal,
      output: await this.output(),
      requestAccess: driver.canGrant ? accessRequester(this.site) : undefined,
      steers: boundTo(steers, 'waiting', 'onArrival', 'delivered'),
      live: boundTo(live, 'text', 'dropText', 'output', 'callWith', 'retrying'),
      ...boundTo(this, 'record', 'sync', 'progress', 'runsOn', 'step', 'queued'),
      waitForModel: (waiting, why) => this.waitForModel(waiting(), why),
      waitForRoom: (waiting) => this.live.during({ for: 'slot', cause: FEW_FILES }, () => this.whileWaiting(waiting())),
      priceBy: (model, source) => void driver.priceSources.set(model, source),
    }
  }

  private runPort(owner: WorkflowSite): Turn['workflow'] {
    const { run } = this.agent.session
    if (!run) return undefined
    const signal = AbortSignal.any([this.signal, this.ending.signal])
    const turn = { account: this.budget.account, signal, sync: () => this.sync() }
    return {
      source: run.message.text,
      args: run.message.workflow?.args,
      drive: (script) =>
        this.live.during({ for: 'children' }, () => this.whileWaiting(driveRun(owner, run, turn, script))),
    }
  }

  private async output(): Promise<Turn['output']> {
    const asked = this.agent.session.turn?.task.outputSchema
    if (!asked) return undefined
    const schema = { type: 'object', ...asked }
    const check = await compileSchema(schema)
    return { schema, isOptional: !asksForValue(asked), submit: (value) => check(value) ?? this.logValue(value) }
  }

  /** What the model said before a steer does not answer it. */
  private steered(): void {
    this.sent.streamed = ''
    this.answered = false
    this.clocks.signOfLife()
  }

  /** For a driver that cannot resume a turn. A question of its own stays open, and the answer begins the next. */
  private async endCutOff(): Promise<Outcome> {
    if (!this.agent.session.question) {
      const diagnostic = 'The runtime stopped during this turn, which cut it off. Send a message to go on.'
      return { stopReason: 'error', diagnostic }
    }
    await this.steers.answer(this.signal)
    return { stopReason: 'aborted', diagnostic: 'The runtime stopped while this turn waited for an answer.' }
  }

  /** Keeps text that the model wrote before a tool call from passing for its final answer. */
  private lacksAnswer(given: Outcome): boolean {
    const { outputSchema, structured } = this.agent.session.turn?.task ?? {}
    const owesOnlyValue = this.agent.session.run !== undefined || asksForValue(outputSchema) || structured !== undefined
    // A resumed turn may have answered before the crash.
    if (this.answered || owesOnlyValue || (this.input === undefined && this.steps === 0)) return false
    return this.outputOf(given) === (this.agent.session.turn?.output ?? '')
  }

  /** What its driver gives, else the last text that it logged, else what it streamed. */
  private outputOf({ output }: Outcome): string {
    return output?.trim() ? output : this.agent.session.turn?.output || this.sent.streamed
  }

  private logValue(value: unknown): undefined {
    if (!this.ended) this.agent.record({ type: 'structured', value })
  }

  private takeExternalSlot(): Promise<unknown> {
    this.external = this.budget.slots.take('maxExternal', this.budget.context)
    return this.granted(this.external)
  }

  private granted(slot: Slot): Promise<unknown> {
    const queuing = this.clocks.paused(Promise.race([slot.granted, this.stopped.promise]))
    return this.live.during({ for: 'slot', cause: slot.cause }, () => queuing)
  }

  private checkBudgets(): void {
    if (!this.budget.tree.hasTokensLeft(this.budget.context)) this.exceed('maxTokensPerTree')
    this.checkCost()
  }

  private checkCost(): void {
    const why = this.meter?.whyNoMore(this.model)
    if (why !== undefined) this.stop('limit', `${why} Its work so far is kept, and a message continues it.`)
  }

  private exceed(limit: keyof Limits): void {
    const doing = limit.endsWith('Seconds')
      ? ` while waiting for ${this.lastTool === undefined ? 'its model' : `the tool ${this.lastTool}`}`
      : ''
    const setting = describeLimit(limit, this.budget.context)
    this.stop('limit', `The turn reached ${setting}${doing}. ${WORK_IS_KEPT}`)
  }
}
