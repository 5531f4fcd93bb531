import { messageOf } from '../contract/errors.ts'
import type { Event, Worktree } from '../contract/events.ts'
import type { Sandboxes } from '../contract/sandbox.ts'
import { type Context, narrower } from '../contract/settings.ts'
import { tidyClone } from '../git/clone.ts'
import type { Environment } from '../git/git.ts'
import { removeFolders } from '../git/worktree.ts'
import type { OpenLanding, Session } from '../session/session.ts'
import { type Committed, endingOf } from '../session/settlement.ts'
import type { Agent } from '../store/agent.ts'
import { checkedEvent, runCheck } from './check.ts'
import { discard, ended, type LandingJob, recoverLanding, tryLanding } from './landing.ts'
import { asideOf, notLanded } from './landing-merge.ts'
import { type Slots, whileHolding } from './slots.ts'
import { type CommitOutcome, commitWork, enterWorktree } from './worktree.ts'
import type { CommandSite } from './worktree-setup.ts'

export interface FinisherDeps {
  sandboxes: Sandboxes
  slots: Slots
}

/** What a finisher is told of its activation. */
interface ActivationView {
  agent(): Agent
  /** Absent after a crash, until its server is back. */
  context(): Context | undefined
  parent: Finisher | undefined
  /** Both wait out a disk that refuses. */
  log(event: Event): Promise<void>
  sync(): Promise<void>
}

const NEVER = new AbortController().signal

/** What follows an activation's turns, on every driver: its check, the commit of its worktree, and a landing. */
export class Finisher {
  private outcome?: CommitOutcome
  private running?: { stop: AbortController; isStopped(): boolean }
  /** The start of a landing that a crash cut off, once it is known not to have happened. */
  private undone?: OpenLanding['started']

  constructor(
    private readonly deps: FinisherDeps,
    private readonly activation: ActivationView,
  ) {}

  get committed(): Committed | undefined {
    return this.outcome
  }

  get isCheckDue(): boolean {
    return this.isSound && this.session.tally.check.isDue && this.session.parked === undefined
  }

  get isCommitDue(): boolean {
    return this.session.worktree !== undefined && this.outcome === undefined
  }

  get isLandingDue(): boolean {
    return this.isSound && this.session.landing !== undefined
  }

  /** The parent's files may be half moved, so this comes before anything else. */
  get isCutOff(): boolean {
    return this.isLandingDue && this.session.landing?.started !== this.undone
  }

  /** A command needs the settings and the environment of a connection. */
  get needsServer(): boolean {
    const isLandingLive = this.isLandingDue && this.session.landing?.stopped === undefined
    return !this.activation.context() && (this.isCheckDue || isLandingLive)
  }

  /** Stops a check or a landing if the log says that it was interrupted. */
  wake(): void {
    if (this.running?.isStopped()) this.running.stop.abort()
  }

  turnStarted(): void {
    this.outcome = undefined
  }

  async enter(signal: AbortSignal, isIdle: boolean): Promise<string[]> {
    const { session } = this
    const site = this.site(signal)
    const lacks = session.worktree && site ? await enterWorktree(session.worktree, session, site, isIdle) : []
    signal.throwIfAborted()
    for (const text of lacks) this.activation.agent().append({ type: 'note', text })
    return lacks
  }

  async check(): Promise<void> {
    const { session } = this
    const { check: command = '', cwd } = session.descriptor
    await this.stoppable(
      () => session.parked !== undefined,
      async (site) => {
        const outcome = await runCheck(command, cwd, site, this.deps.slots).catch((error) =>
          site.signal.aborted ? undefined : { passed: false, output: `It could not run: ${messageOf(error)}` },
        )
        if (outcome)
          await this.activation.log(
            checkedEvent(session, command, outcome, site.context.settings.limits.maxCheckRounds),
          )
      },
    )
  }

  async commit(): Promise<void> {
    const { worktree, landing, tally, landed } = this.session
    if (!worktree) return
    // After a crash just behind a landing's end, with no turn since.
    if (tally.landing && landed && !this.session.span && tally.turns.length === 0) {
      this.outcome = {}
      return
    }
    if (landing) tidyClone(worktree.path, { locks: true })
    this.outcome = await this.commitIn(worktree, landing !== undefined)
  }

  async land(): Promise<void> {
    const { session, outcome = {} } = this
    const job = this.job()
    if (!job) return
    const { landing, worktree } = job
    const refuse = (reason: string): Promise<void> => {
      const { conflicts, check } = landing.returns.at(-1)?.outcome ?? {}
      return this.end(job, ended(notLanded(reason, { conflicts, check })))
    }
    const { span, failure } = outcome
    const { stop_reason, diagnostic } = endingOf(session, outcome)
    if (landing.stopped !== undefined) return refuse(`The landing was stopped. ${landing.stopped} Land again.`)
    if (landing.returns.length > 0 && stop_reason !== 'completed')
      return refuse(`The agent was to mend what kept it from landing, and ended with ${stop_reason}. ${diagnostic}`)
    const isDiscard = landing.asked.how === 'discard'
    if (!isDiscard && (failure !== undefined || !span)) return refuse(failure ?? 'Its branch is gone.')
    await this.stoppable(
      () => landing.stopped !== undefined,
      async (site) => {
        try {
          const ending = await whileHolding(this.deps.slots.takeLanding(worktree.repository), site.signal, async () => {
            if (isDiscard || !span) return discard(job, outcome)
            await this.activation.parent?.commitOwnWork(landing.asked.checkout)
            return tryLanding(job, { ...outcome, span }, site, this.deps.slots)
          })
          if (ending) await this.end(job, ending)
        } catch (error) {
          if (site.signal.aborted && landing.started === this.undone) return
          await refuse(`The landing failed: ${messageOf(error)}. Mend the cause, and land again.`)
        }
      },
    )
  }

  async recoverLanding(): Promise<void> {
    const job = this.job()
    const started = job?.landing.started
    if (!job || !started) return
    const ending = await whileHolding(this.deps.slots.takeLanding(job.worktree.repository), NEVER, () =>
      recoverLanding(job, started),
    ).catch((error) =>
      ended(
        notLanded(
          `The runtime stopped during the landing, and ${job.landing.asked.checkout} cannot be read now (${messageOf(error)}). Check it with git status.`,
        ),
      ),
    )
    this.undone = started
    if (ending) await this.end(job, ending)
  }

  /** A child's branch lands in this agent's worktree. Its own edits there are committed first, as they would be later. */
  async commitOwnWork(checkout: string): Promise<void> {
    const { worktree } = this.session
    if (worktree?.path === checkout) await this.commitIn(worktree, true)
  }

  private get session(): Session {
    return this.activation.agent().session
  }

  private get isSound(): boolean {
    return !this.activation.agent().damage
  }

  /** A tree whose server never came back has no environment, and its work must be committed all the same. */
  private get env(): Environment {
    return this.activation.context()?.env ?? process.env
  }

  private site(signal: AbortSignal): CommandSite | undefined {
    const context = this.activation.context()
    const { header, rights } = this.session
    const { sandboxes } = this.deps
    return (
      context && {
        sandboxes,
        context,
        sandbox: narrower(context.settings.sandbox, rights.sandbox),
        depth: header.depth,
        signal,
      }
    )
  }

  private job(): LandingJob | undefined {
    const { session, env, activation } = this
    const { worktree, landing } = session
    const sync = (): Promise<boolean> => activation.sync().then(() => this.isSound)
    return worktree && landing && { session, worktree, landing, env, log: (event) => activation.log(event), sync }
  }

  private async commitIn(worktree: Worktree, keep: boolean): Promise<CommitOutcome> {
    const { session, env } = this
    const outcome = await commitWork(worktree, session, { env, site: this.site(NEVER), keep })
    const { span } = outcome
    if (span && span.tip !== session.span?.tip) await this.activation.log({ type: 'committed', span })
    return outcome
  }

  private async end({ worktree, landing }: LandingJob, ending: Event): Promise<void> {
    // A crash may have left the tree in which it was merged.
    await removeFolders(asideOf(worktree)).catch((error) =>
      this.activation.log({ type: 'note', text: messageOf(error) }),
    )
    await this.activation.log(ending)
    const { started } = landing
    if (ending.type !== 'landing-ended' || !started || !(ending.outcome.landed || ending.outcome.discarded)) return
    const files = ending.outcome.landed
      ? started.diff.files.flatMap(({ path, renamedFrom }) => [renamedFrom ?? [], path].flat())
      : []
    this.outcome = { changed_files: files, notes: ending.outcome.landed ? this.outcome?.notes : [] }
  }

  private async stoppable(isStopped: () => boolean, work: (site: CommandSite) => Promise<void>): Promise<void> {
    const stop = new AbortController()
    const site = this.site(stop.signal)
    this.running = { stop, isStopped }
    try {
      if (site) await work(site)
    } finally {
      this.running = undefined
    }
  }
}
