import type { Descriptor } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import type { StopReason } from '../contract/notice.ts'
import type { Child, Errand } from '../contract/provider.ts'
import { type Context, narrower } from '../contract/settings.ts'
import type { Runner } from '../jobs/jobs.ts'
import type { OpenWorker, Seat } from '../jobs/seat.ts'
import type { Traits } from '../jobs/traits.ts'
import { grantsOf } from '../session/access.ts'
import { historyOf, seedOf } from '../session/history.ts'
import type { Agent } from '../store/agent.ts'
import { groupOf } from './blame.ts'
import { closeInTime } from './closing.ts'
import type { Runners } from './runners.ts'

export interface WorkerDeps {
  runners: Runners
  warn: (error: unknown) => void
}

/** What a worker is told of its activation. */
interface ActivationView {
  child: Child
  agent(): Agent
  liveChildren(): AgentId[]
  /** Makes its worktree ready, if it has one. Returns what that lacks. */
  enterWorktree(signal: AbortSignal): Promise<string[]>
}

/** An activation's worker: opened within a turn, and kept for the next one where that is safe. */
export class WorkerHolder {
  /** Messages of several hosts may take it through several runners. */
  private readonly seats = new Map<Runner, Seat>()
  private held?: {
    opened: Promise<OpenWorker>
    runner: Runner
    context: Context
    descriptor: Descriptor
    inProcess: boolean
  }

  constructor(
    private readonly deps: WorkerDeps,
    private readonly activation: ActivationView,
  ) {}

  get isOpen(): boolean {
    return this.held !== undefined
  }

  traits(context: Context): Promise<Traits> {
    return this.deps.runners.run('traits', { context, descriptor: this.activation.agent().session.descriptor })
  }

  /** Installs the setups where this connection's turns run, unless they are there. Rejects if one of them throws. */
  async seat(context: Context, runner = this.deps.runners.of(context)): Promise<Seat> {
    const seat = this.seats.get(runner) ?? (await runner.run('takeSeat', { context, child: this.activation.child }))
    this.seats.set(runner, seat)
    return seat
  }

  /** Takes the setups back. */
  leaveSeats(): void {
    for (const seat of this.seats.values()) seat.close().catch(this.deps.warn)
    this.seats.clear()
  }

  async open(context: Context, { inProcess = false }: Traits, signal: AbortSignal): Promise<OpenWorker> {
    // A new key or a lower ceiling applies from the next turn. An external one-shot may not survive being reopened.
    const { runners } = this.deps
    const { session } = this.activation.agent()
    const { descriptor } = session
    const runner = runners.of(context, groupOf(session))
    const canReopen = this.held?.inProcess || descriptor.mode === 'continuable'
    const isCurrent =
      this.held?.context === context && this.held.descriptor === descriptor && this.held.runner === runner
    if (this.held && ((!isCurrent && canReopen) || runners.isGone(this.held.runner))) await this.close()
    signal.throwIfAborted()
    // Stored before it resolves, so that a worker which opens after its turn has ended is still closed.
    const held = (this.held ??= {
      opened: this.launch(context, runner, signal),
      runner,
      context,
      descriptor,
      inProcess,
    })
    try {
      return await held.opened
    } catch (error) {
      if (this.held === held) this.held = undefined
      throw error
    }
  }

  children(): string[] {
    const { activation } = this
    return [...new Set([...activation.agent().session.heardFrom, ...activation.liveChildren()])]
  }

  async whyNot(errand: Errand): Promise<string | undefined> {
    return (await this.held?.opened)?.whyNot(errand)
  }

  /** One that is still opening has none, and is not waited for. */
  async hasJobs(): Promise<boolean> {
    const worker = await Promise.race([this.held?.opened, Promise.resolve(undefined)]).catch(() => undefined)
    return (await worker?.hasJobs().catch(() => false)) ?? false
  }

  /** Closes the worker after a failed turn. Its memory may lack that turn, so the next one starts from the log. */
  async turnEnded(reason: StopReason): Promise<void> {
    if (reason === 'error' || (reason !== 'completed' && this.held?.inProcess)) await this.close()
  }

  /** Never rejects and never hangs: the parent must learn how the child ended, whatever a driver does. */
  async close(): Promise<void> {
    const { held } = this
    if (!held) return
    this.held = undefined
    const close = async (): Promise<void> => (await held.opened).close()
    await closeInTime(`The worker of ${this.activation.child.id}`, close).catch(this.deps.warn)
  }

  private async launch(context: Context, runner: Runner, signal: AbortSignal): Promise<OpenWorker> {
    const { activation } = this
    const agent = activation.agent()
    const { header, descriptor, rights, state } = agent.session
    const lacks = await activation.enterWorktree(signal)
    signal.throwIfAborted()
    const seat = await this.seat(context, runner)
    return seat.open({
      id: agent.id,
      depth: header.depth,
      descriptor,
      sandbox: narrower(activation.child.context().settings.sandbox, rights.sandbox),
      context,
      state,
      seed: descriptor.fork && (() => seedOf(agent.events())),
      lacks,
      signal,
      grants: () => grantsOf(agent.session, context.settings),
      history: () => historyOf(agent.events()),
      children: () => this.children(),
    })
  }
}
