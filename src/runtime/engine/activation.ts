import { setImmediate } from 'node:timers/promises'
import type { Service, WaitingFor } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Event, EventOf, Input } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import type { Report, Settlement } from '../contract/notice.ts'
import type { Child, Errand } from '../contract/provider.ts'
import { RunnerLost } from '../contract/runner.ts'
import type { Context } from '../contract/settings.ts'
import type { Lifecycle } from '../extensions/lifecycle.ts'
import { openRequests } from '../session/access.ts'
import { amendsTask, nextMessage, serverOf } from '../session/inbox.ts'
import { hasWork, openQuestion } from '../session/session.ts'
import { lostSettlementOf, settlementOf } from '../session/settlement.ts'
import type { Agent } from '../store/agent.ts'
import { deferred } from '../util/deferred.ts'
import { cutOffByRunner, whyGiveUp } from './blame.ts'
import type { Tree } from './budget.ts'
import type { Delivery } from './delivery.ts'
import { Finisher, type FinisherDeps } from './finisher.ts'
import type { LiveWork } from './live-work.ts'
import { NeededWrites } from './needed-writes.ts'
import { passOnQuestions, questionsOf, reminderOf } from './questions.ts'
import type { Spending } from './spending.ts'
import { newsFor, type Topics } from './topics.ts'
import { RunningTurn, type Stage } from './turn.ts'
import { endingOf, openingOf } from './turn-bounds.ts'
import type { TurnInbox } from './turn-inbox.ts'
import { type WorkerDeps, WorkerHolder } from './worker.ts'

export interface ActivationDeps extends WorkerDeps, FinisherDeps {
  lifecycle: Lifecycle
  spending: Spending
  topics: Topics
  delivery: Delivery
  closing: AbortSignal
  serviceFor: (activation: Activation) => Service
  /** Called whenever one finds that it cannot go on without a server. */
  onNeedsServer: (activation: Activation) => void
}

/** An agent from a message or a landing to its settlement: it runs turns until it has no work and no live child. */
export class Activation {
  readonly service: Service
  private readonly child: Child
  readonly children = new Set<Activation>()
  private readonly worker: WorkerHolder
  private readonly finisher: Finisher
  private readonly writes: NeededWrites
  private begun!: { agent: Agent; done: Promise<void> }
  private turn?: RunningTurn
  private settled?: Settlement
  private woken = deferred()

  /** `LiveAgents` makes these. It exists before its agent does, because a setup may veto the agent. */
  constructor(
    private readonly deps: ActivationDeps,
    private readonly opening: Pick<Child, 'id' | 'descriptor'> & { server?: string },
    readonly tree: Tree,
    readonly parent: Activation | undefined,
  ) {
    const { id, descriptor } = opening
    this.service = deps.serviceFor(this)
    this.child = { id, descriptor, service: this.service, context: () => this.context }
    this.writes = new NeededWrites(deps.closing, {
      onRefused: () => deps.topics.raise(id),
      onDamage: (damage) => {
        this.agent.abandonLog(damage)
        this.interrupt(`${damage.message}.`, true).catch(deps.warn)
      },
    })
    this.worker = new WorkerHolder(deps, {
      child: this.child,
      agent: () => this.agent,
      liveChildren: () => this.liveChildren,
      enterWorktree: (signal) => this.finisher.enter(signal, this.children.size === 0),
    })
    this.finisher = new Finisher(deps, {
      agent: () => this.agent,
      context: () => this.knownContext,
      parent: parent?.finisher,
      log: (event) => this.writes.retry(() => this.agent.append(event)),
      sync: () => this.writes.retry(() => this.agent.sync()),
      paused: (waiting) => this.turn?.paused(waiting) ?? waiting,
    })
  }

  get agent(): Agent {
    return this.begun.agent
  }

  /** Resolves when its parent has its settlement and nothing of it runs any more. */
  get done(): Promise<void> {
    return this.begun.done
  }

  /** Once this is set, the activation takes no more messages: the next message begins a new one. */
  get settlement(): Settlement | undefined {
    return this.settled
  }

  /** Set while the activation is stuck on a write that the disk refuses. */
  get fault(): Refusal | undefined {
    return this.writes.fault
  }

  /** False after a crash, until its server is back. */
  get hasContext(): boolean {
    return this.knownContext !== undefined
  }

  /** It has work that cannot run until a server brings keys and settings. */
  get needsServer(): boolean {
    if (this.settled || this.turn || this.hasContext) return false
    return this.hasWork() ? this.agent.session.turn?.stopped === undefined : this.finisher.needsServer
  }

  /** Nothing of it runs, or will, until a server comes. */
  get isWaitingForServer(): boolean {
    return this.needsServer || (this.status === 'idle' && [...this.children].every((child) => child.isWaitingForServer))
  }

  /** The first of its tree. */
  get top(): Activation {
    return this.parent?.top ?? this
  }

  /** That of the server for which it works now. */
  get context(): Context {
    const context = this.knownContext
    if (context) return context
    throw new Refusal(
      'UNAVAILABLE',
      `${this.child.id} is waiting for its server after a restart. Try again in a few seconds.`,
    )
  }

  get status(): 'idle' | 'running' {
    return this.children.size > 0 && !hasWork(this.agent.session) ? 'idle' : 'running'
  }

  get ownQuestion(): Report | undefined {
    return this.inbox?.isQuestionDropped ? undefined : openQuestion(this.agent.session)
  }

  /** What its parent's next message answers: its own question, or one that it has passed on. */
  get question(): Report | undefined {
    return questionsOf(this).at(0)?.notice
  }

  get waitingFor(): WaitingFor | undefined {
    if (this.question) return 'answer'
    if (openRequests(this.agent.session).length > 0) return 'approval'
    if (this.isWaitingForServer) return 'server'
    return this.turn?.isWaitingForModel ? 'model' : undefined
  }

  get work(): [turn: LiveWork | undefined, finishing: LiveWork] {
    return [this.turn?.live, this.finisher.live]
  }

  /** Present while a turn runs. */
  get inbox(): TurnInbox | undefined {
    return this.turn?.steers
  }

  get turnStage(): Stage | undefined {
    return this.turn?.stage
  }

  get liveChildren(): AgentId[] {
    return [...this.children].map(({ child }) => child.id)
  }

  hasJobs(): Promise<boolean> {
    return this.worker.hasJobs()
  }

  whyNot(errand: Errand): Promise<string | undefined> {
    return this.worker.whyNot(errand)
  }

  /** Installs the setups. Rejects if one of them vetoes the agent. */
  async prepare(): Promise<void> {
    await this.worker.seat(this.context)
  }

  /** Takes the setups back, unless it has begun. */
  discard(): void {
    if (!this.begun) this.worker.leaveSeats()
  }

  /** Starts the loop once the agent's `previous` activation is done. `onEnd` runs before any waiter is told. */
  begin(agent: Agent, previous: Activation | undefined, onEnd: () => void): void {
    // After a crash it may have settled already, with only the delivery left to do.
    if (!agent.session.live) this.settled = agent.session.lastSettlement
    this.parent?.children.add(this)
    agent.onHold = () => void this.writes.retry(() => agent.sync()).catch(this.deps.warn)
    this.begun = { agent, done: this.run(agent, previous?.done, onEnd) }
  }

  /** Logs a follow-up. With `interruption` it first stops the current turn. */
  accept(message: EventOf<'message'>, interruption: string | undefined): void {
    const stop: Event[] = interruption === undefined ? [] : [{ type: 'interrupted', diagnostic: interruption }]
    this.agent.append(...stop, message)
    this.wake()
  }

  /** Gives a server's current environment and settings to the work that this tree does for it. */
  resume(context: Context): void {
    this.tree.contexts.set(context)
    for (const activation of this.topDown()) activation.wake()
  }

  /** Wakes the loop so that it sees new events. */
  wake(): void {
    const stopped = this.agent.session.turn?.stopped
    if (stopped !== undefined) this.turn?.stop('aborted', stopped)
    this.finisher.wake()
    this.deps.topics.raise(newsFor(this.child.id))
    this.woken.resolve()
  }

  /** Signals at once, top-down. Resolves when that is on disk, not when the turns have stopped. */
  async interrupt(diagnostic: string, tree: boolean): Promise<void> {
    const targets = tree || this.child.descriptor.mode === 'one-shot' ? this.topDown() : [this]
    const signalled = targets.map(async (activation) => {
      if (activation.settled) return
      // The work must stop even where the disk is full. Its settlement will record that it did.
      activation.agent.appendOrRemember({ type: 'interrupted', diagnostic })
      activation.wake()
      await activation.agent.syncAppended()
    })
    await Promise.all(signalled)
  }

  /** Logs that the process of its open turn has died, and stops a turn that keeps killing it. */
  async cutOff(event: EventOf<'cut-off'>): Promise<void> {
    this.agent.record(event)
    const why = whyGiveUp(this.agent.session)
    if (why !== undefined) await this.interrupt(why, false)
  }

  /** Frees the current turn's slot and stops its clocks until `waiting` ends. */
  whileWaiting<Result>(waiting: Promise<Result>): Promise<Result> {
    return this.turn?.whileWaiting(waiting) ?? waiting
  }

  /** A call of its turn waits where another's would be refused for a full disk. It must be safe to repeat. */
  despiteDisk<Result>(call: () => Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
    return this.turn?.disk.despite(call, signal) ?? call()
  }

  /** Hands its notices so far to its parent, and waits out a disk that refuses. */
  async tellParent(): Promise<void> {
    const { agent } = this
    const { seq } = agent.session
    await this.writes.retry(() => agent.sync())
    await this.writes.retry(() => this.deps.delivery.deliver(agent, seq))
  }

  topDown(): Activation[] {
    return [this, ...[...this.children].flatMap((child) => child.topDown())]
  }

  private get knownContext(): Context | undefined {
    // The setups ask before the agent exists.
    return this.tree.contexts.of(this.begun ? serverOf(this.agent.session) : this.opening.server)
  }

  private async run(agent: Agent, previous: Promise<void> | undefined, onEnd: () => void): Promise<void> {
    const { lifecycle, topics, warn } = this.deps
    const { header, descriptor } = agent.session
    const event = { id: agent.id, parentId: agent.parentId, workspace: header.workspace, provider: descriptor.provider }
    try {
      await previous
      await this.writes.retry(() => agent.sync())
      lifecycle.emit('subagent/start', event)
      // The acknowledgement goes out before the turn begins.
      await setImmediate()
      while (!this.settled) await this.advance().catch((error) => this.outlive(error))
      await this.tellParent()
    } catch (error) {
      warn(error)
    }
    await this.worker.close()
    this.worker.leaveSeats()
    onEnd()
    this.parent?.children.delete(this)
    this.parent?.wake()
    if (this.settled) lifecycle.emit('subagent/end', { ...event, settlement: this.settled })
    topics.raise(agent.id)
  }

  private async advance(): Promise<void> {
    this.agent.checkOpen()
    const { finisher } = this
    const due = this.hasWork()
    this.woken = deferred()
    if (finisher.isCutOff) await finisher.recoverLanding()
    else if (due && (this.hasContext || this.agent.session.turn?.stopped)) await this.runTurn()
    else if (due || finisher.needsServer) await this.awaitServer()
    else if (this.children.size > 0) await this.idle()
    // The worker stays open for the turn that a failure starts.
    else if (finisher.isCheckDue) await finisher.check()
    else if (this.worker.isOpen) await this.worker.close()
    else if (finisher.isCommitDue) await finisher.commit()
    else if (finisher.isLandingDue) await finisher.land()
    else await this.writes.retry(() => this.settle())
  }

  /** A check, a commit or a landing whose runner has died is taken up again, as after a crash. */
  private async outlive(error: unknown): Promise<void> {
    if (!(error instanceof RunnerLost)) throw error
    if (this.finisher.countLoss(error)) await this.interrupt(error.detail, false)
  }

  private awaitServer(): Promise<void> {
    this.deps.onNeedsServer(this)
    return this.woken.promise
  }

  private async idle(): Promise<void> {
    const { promise: woken } = this.woken
    await this.writes.retry(() => passOnQuestions(this))
    if (this.question) {
      await this.tellParent()
      this.deps.topics.raise(this.agent.id)
    }
    await woken
  }

  private hasWork(): boolean {
    return !this.agent.damage && hasWork(this.agent.session)
  }

  private settle(): void {
    // A message or a child may have come while the disk was refusing.
    if (this.hasWork() || this.children.size > 0) return
    const { session, damage } = this.agent
    const notice = damage ? lostSettlementOf(session, damage.message) : settlementOf(session, this.finisher.committed)
    this.agent.append({ type: 'settled', notice, began: session.began })
    this.settled = notice
  }

  private async runTurn(): Promise<void> {
    const { agent, tree } = this
    const next = agent.session.turn ? undefined : nextMessage(agent.session)
    // A driver that is missing is reported by the turn.
    const traits = next && amendsTask(next) ? await this.worker.traits(this.context).catch(() => undefined) : undefined
    const input = agent.session.turn ? undefined : await this.writes.retry(() => this.startTurn(traits?.confirmsInput))
    if (!agent.session.turn) return
    this.finisher.turnStarted()
    const { stopped } = agent.session.turn
    let ended: EventOf<'turn-ended'> = { type: 'turn-ended', stopReason: 'aborted', diagnostic: stopped }
    let abandoned = false
    if (stopped === undefined) {
      if (!this.hasContext) return
      const { context, deps } = this
      const budget = { context, tree, slots: deps.slots, account: deps.spending.of(context) }
      this.turn = new RunningTurn(agent, budget, deps, input)
      const outcome = await this.turn.run(this.worker, this)
      abandoned = this.turn.abandoned
      this.turn = undefined
      if (outcome instanceof RunnerLost) {
        const event = await cutOffByRunner(outcome, agent.session)
        return this.writes.retry(() => this.cutOff(event))
      }
      ended = outcome
    }
    const ending = endingOf(agent.session, ended, input === undefined)
    await this.writes.retry(() => agent.append(...ending))
    await (abandoned ? this.worker.close() : this.worker.turnEnded(ended.stopReason))
  }

  /** Returns what the model reads. */
  private startTurn(confirmsInput: boolean | undefined): Input | undefined {
    if (!this.hasWork() || !this.hasContext) return undefined
    const chars = this.context.settings.limits.resultChars
    const { event, input } = openingOf(this.agent.session, { chars, reminder: reminderOf(this), confirmsInput })
    this.agent.append(event)
    return input
  }
}
