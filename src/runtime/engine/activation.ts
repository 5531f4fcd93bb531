import { setImmediate, setTimeout } from 'node:timers/promises'
import type { Agent } from '../store/agent.ts'
import type { Service } from '../contract/api.ts'
import type { Tree } from './budget.ts'
import type { Caller, Core } from './core.ts'
import { deferred } from '../util/deferred.ts'
import { asRefusal, Refusal } from '../contract/errors.ts'
import type { EventOf, Worktree } from '../contract/events.ts'
import { inputOf } from '../session/history.ts'
import { fitNotices, type Notice, renderNotice, type Settlement } from '../contract/notice.ts'
import { deliver } from './delivery.ts'
import type { Capability, Child } from '../contract/provider.ts'
import { hasWork } from '../session/session.ts'
import type { Context } from '../contract/settings.ts'
import { lostSettlementOf, settlementOf } from '../session/settlement.ts'
import type { Installed } from '../extensions/setups.ts'
import { DamagedLog } from '../store/format.ts'
import { RunningTurn } from './turn.ts'
import { WorkerHolder } from './worker.ts'
import { type Committed, commitWorktree } from '../git/worktree.ts'

const DISK_RETRY_MS = 500

/** One stay of an agent in memory: it runs turns until it is quiet and owns no live child, then settles. */
export class Activation implements Caller {
  readonly children = new Set<Activation>()
  readonly activation = this
  readonly service: Service
  readonly child: Child
  agent!: Agent
  done!: Promise<void>
  turn?: RunningTurn
  /** Once set it takes no more messages: the next one begins a new activation. */
  settlement?: Settlement
  /** Set while the disk refuses what must be written for it to go on. */
  fault?: Refusal
  private installed?: Installed
  private readonly worker: WorkerHolder
  private committed?: Committed
  private nudged = deferred()

  private constructor(
    private readonly core: Core,
    readonly tree: Tree,
    private readonly parent: Activation | undefined,
    { id, descriptor }: Pick<Child, 'id' | 'descriptor'>,
  ) {
    this.service = core.serviceFor(this)
    this.child = { id, descriptor, service: this.service, context: () => this.context }
    this.worker = new WorkerHolder(core, this)
  }

  /** Installs the setups, then lets `write` log the message. If either throws, nothing is left behind. */
  static publish(core: Core, caller: Caller, child: Pick<Child, 'id' | 'descriptor'>, write: () => Agent): Activation {
    const tree = caller.activation?.tree ?? { context: caller.context, agents: 0, tokens: 0 }
    const activation = new Activation(core, tree, caller.activation, child)
    activation.installed = core.setups.install(activation.child)
    try {
      return activation.begin(write())
    } catch (error) {
      activation.installed.dispose()
      throw error
    }
  }

  /** For an agent that was live when the last runtime died. It runs nothing until `resume`. */
  static recover(core: Core, agent: Agent, parent: Activation | undefined): Activation {
    const child = { id: agent.id, descriptor: agent.session.descriptor }
    return new Activation(core, parent?.tree ?? { agents: 0, tokens: 0 }, parent, child).begin(agent)
  }

  get context(): Context {
    if (this.tree.context) return this.tree.context
    throw new Refusal(
      'UNAVAILABLE',
      `${this.agent.id} is waiting for its server after a restart. Try again in a few seconds.`,
    )
  }

  get isIdle(): boolean {
    return this.children.size > 0 && !hasWork(this.agent.session)
  }

  /** What the setups have added. A recovered activation gets them late, since they need its connection. */
  capabilities(): ReadonlySet<Capability> {
    this.installed ??= this.core.setups.install(this.child)
    return this.installed.capabilities
  }

  /** Gives the whole tree a connection's current environment and settings. */
  resume(context: Context): void {
    this.tree.context = context
    for (const activation of this.topDown()) activation.nudge()
  }

  /** Has it look at its session again. */
  nudge(): void {
    const stopped = this.agent.session.turn?.stopped
    if (stopped !== undefined) this.turn?.stop('aborted', stopped)
    this.nudged.resolve()
  }

  /** Signals at once, top-down. Resolves when that is on disk, not when the turns have stopped. */
  async interrupt(diagnostic: string, tree: boolean): Promise<void> {
    const reach = tree || this.agent.session.descriptor.mode === 'one-shot' ? this.topDown() : [this]
    const signalled = reach.map(async (activation) => {
      if (activation.settlement) return
      // The work must stop even where the disk is full. Its settlement will record that it did.
      activation.agent.note({ type: 'interrupted', diagnostic })
      activation.nudge()
      await activation.agent.sync()
    })
    await Promise.all(signalled)
  }

  private topDown(): Activation[] {
    return [this, ...[...this.children].flatMap((child) => child.topDown())]
  }

  private begin(agent: Agent): this {
    const previous = this.core.live.get(agent.id)
    this.agent = agent
    this.core.live.set(agent.id, this)
    this.parent?.children.add(this)
    this.done = this.stay(previous?.done)
    return this
  }

  private async stay(previous: Promise<void> | undefined): Promise<void> {
    const { agent, core } = this
    const { header, descriptor } = agent.session
    const event = { id: agent.id, parentId: agent.parentId, workspace: header.workspace, provider: descriptor.provider }
    try {
      await previous
      await this.retryWrite(() => agent.sync())
      core.lifecycle.emit('subagent/start', event)
      // The acknowledgement goes out before the turn begins.
      await setImmediate()
      await this.work()
      const { seq } = agent.session
      await this.retryWrite(() => agent.sync())
      await this.retryWrite(() => deliver(core, agent, seq))
    } catch (error) {
      core.warn(error)
    }
    await this.worker.close()
    this.installed?.dispose()
    if (core.live.get(agent.id) === this) core.live.delete(agent.id)
    this.parent?.children.delete(this)
    this.parent?.nudge()
    if (this.settlement) core.lifecycle.emit('subagent/end', { ...event, settlement: this.settlement })
    core.topics.raise(agent.id)
  }

  private async work(): Promise<void> {
    const { worktree } = this.agent.session.descriptor
    while (!this.settlement) {
      const due = this.hasWork()
      this.nudged = deferred()
      if (due && (this.tree.context || this.agent.session.turn?.stopped)) await this.runTurn()
      else if (due || this.children.size > 0) await this.nudged.promise
      else if (this.worker.isOpen) await this.worker.close()
      else if (worktree && !this.committed) this.committed = await this.commit(worktree)
      else await this.retryWrite(() => this.settle())
    }
  }

  private hasWork(): boolean {
    return !(this.agent.log instanceof DamagedLog) && hasWork(this.agent.session)
  }

  private commit(worktree: Worktree): Promise<Committed> {
    const { descriptor, written } = this.agent.session
    // A tree whose server never came back has no environment, and its work must be committed all the same.
    return commitWorktree(worktree, { label: descriptor.label, written }, this.tree.context?.env ?? process.env)
  }

  private settle(): void {
    // A message or a child may have come while the disk was refusing.
    if (this.hasWork() || this.children.size > 0) return
    const { session, log } = this.agent
    const notice =
      log instanceof DamagedLog ? lostSettlementOf(session, log.message) : settlementOf(session, this.committed)
    this.agent.append({ type: 'settled', notice })
    this.settlement = notice
  }

  private async runTurn(): Promise<void> {
    const { agent, core } = this
    const input = agent.session.turn ? undefined : await this.retryWrite(() => this.startTurn())
    if (!agent.session.turn) return
    this.committed = undefined
    const { stopped } = agent.session.turn
    let ended: EventOf<'turn-ended'> = { type: 'turn-ended', stopReason: 'aborted', diagnostic: stopped }
    let abandoned = false
    if (stopped === undefined) {
      this.turn = new RunningTurn(agent, { context: this.context, tree: this.tree, slots: core.slots }, input)
      ended = await this.turn.run(this.worker)
      abandoned = this.turn.abandoned
      this.turn = undefined
    }
    await this.retryWrite(() => agent.append(ended))
    await (abandoned ? this.worker.close() : this.worker.turnEnded(ended.stopReason))
  }

  /** Takes the next message, and the unread notices that fit, and returns the text that the model reads. */
  private startTurn(): string | undefined {
    if (!this.hasWork()) return undefined
    const { inbox, unread } = this.agent.session
    const chars = this.context.settings.limits.resultChars
    const render = (notices: Notice[]): string => notices.map(renderNotice).join('\n\n')
    const pending = unread.map(({ notice }) => notice)
    const notices = fitNotices(pending, { chars, required: 1, fits: (some) => render(some).length <= chars })
    const preface = notices.length > 0 ? render(notices) : undefined
    const [message] = inbox
    const heard = preface === undefined ? {} : { preface, notices: notices.map((notice) => notice.notice_id) }
    this.agent.append({ type: 'turn-started', messageId: message?.id, ...heard })
    return inputOf(preface, message?.text)
  }

  /** Retries a write that the activation cannot do without. Gives up only when the runtime closes. */
  private async retryWrite<Result>(write: () => Result | Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        const result = await write()
        this.fault = undefined
        return result
      } catch (error) {
        if (error instanceof DamagedLog) {
          this.agent.log = error
          this.interrupt(`${error.message}.`, true).catch(this.core.warn)
          continue
        }
        if (this.core.closing.aborted) throw error
        this.fault = asRefusal(error)
        this.core.topics.raise(this.agent.id)
        await setTimeout(DISK_RETRY_MS)
      }
    }
  }
}
