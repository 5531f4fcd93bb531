import type { Event, EventOf, Worktree } from '../contract/events.ts'
import type { RunnerLost } from '../contract/runner.ts'
import { type Context, narrower } from '../contract/settings.ts'
import { allowsTool } from '../contract/tool-filter.ts'
import type { Ending, LandingInput } from '../jobs/landing.ts'
import type { CommitOutcome } from '../jobs/worktree.ts'
import type { Site } from '../jobs/worktree-setup.ts'
import { grantsOf } from '../session/access.ts'
import type { OpenLanding, Session } from '../session/state.ts'
import type { Committed } from '../session/settlement.ts'
import type { Agent } from '../store/agent.ts'
import { despiteFullDisk, type DiskWait, untilDiskHasRoom } from '../util/disk-room.ts'
import { LiveWork } from './live-work.ts'
import type { Runners } from './runners.ts'
import { type Slots, whileHolding } from './slots.ts'

const MAX_LOSSES = 10

export interface FinisherDeps {
  runners: Runners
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
  /** Stops the clocks of its turn, if one runs. */
  paused<Result>(waiting: Promise<Result>): Promise<Result>
}

/** What follows an activation's turns, on every driver: its check, the commit of its worktree, and a landing. */
export class Finisher {
  readonly live = new LiveWork()
  private losses = 0
  private outcome?: CommitOutcome
  private running?: { stop: AbortController; isStopped(): boolean }
  /** The start of a landing that a crash had cut off, once that has been looked into. */
  private recovered?: OpenLanding['started']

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
    return this.isLandingDue && this.session.landing?.started !== this.recovered
  }

  /** A command needs the settings and the environment of a connection. */
  get needsServer(): boolean {
    const isLandingLive = this.isLandingDue && this.session.landing?.stopped === undefined
    return !this.context && (this.isCheckDue || isLandingLive)
  }

  /** Stops a check or a landing if the log says that it was interrupted. */
  wake(): void {
    if (this.running?.isStopped()) this.running.stop.abort()
  }

  /** A runner has died under one of its steps. Returns whether that has happened too often to go on. */
  countLoss({ isExplained, isFinal }: RunnerLost): boolean {
    if (!isExplained) this.losses += isFinal ? MAX_LOSSES : 1
    return this.losses >= MAX_LOSSES
  }

  turnStarted(): void {
    this.losses = 0
    this.outcome = undefined
  }

  async enter(signal: AbortSignal, isIdle: boolean): Promise<string[]> {
    const { session, deps } = this
    const { worktree } = session
    const site = worktree && this.site(signal)
    const lacks = site
      ? await this.despiteDisk(signal, () => deps.runners.run('enterWorktree', { ...site, worktree, session, isIdle }))
      : []
    signal.throwIfAborted()
    for (const text of lacks) this.activation.agent().record({ type: 'note', text })
    return lacks
  }

  async check(): Promise<void> {
    const { session } = this
    const isStopped = (): boolean => session.parked !== undefined
    await this.stoppable(isStopped, async (site) => {
      if (!site) return
      const run = (): Promise<EventOf<'checked'> | undefined> => this.deps.runners.run('check', { ...site, session })
      const checked = await this.despiteDisk(site.signal, run, failureOfCheck).catch((error) =>
        site.signal.aborted ? undefined : Promise.reject(error),
      )
      if (checked && (checked.passed || !site.signal.aborted)) await this.activation.log(checked)
    })
  }

  async commit(): Promise<void> {
    const { worktree, landing, tally, landed } = this.session
    if (!worktree) return
    // After a crash just behind a landing's end, with no turn since.
    if (tally.landing && landed && !this.session.span && tally.turns.length === 0) {
      this.outcome = {}
      return
    }
    // An interrupt ends only a wait for room. What can be committed still is.
    const isStopped = (): boolean => (landing ? landing.stopped : this.session.parked) !== undefined
    await this.stoppable(isStopped, async (_, signal) => {
      const commit = (): Promise<CommitOutcome> => this.commitIn(worktree, landing !== undefined)
      this.outcome = await this.despiteDisk(signal, commit, ({ failure }) => failure)
    })
  }

  async land(): Promise<void> {
    const { landing } = this.session
    const isStopped = (): boolean => landing?.stopped !== undefined
    await this.live.during({ for: 'landing' }, () =>
      this.stoppable(isStopped, async (site, signal) => {
        const input = this.landingInput(site)
        if (input) await this.log(input, await this.despiteDisk(signal, () => this.advance(input), failureOfLanding))
      }),
    )
  }

  async recoverLanding(): Promise<void> {
    const input = this.landingInput(undefined)
    const started = input?.landing.started
    if (input && started) {
      const recover = (): Promise<Ending> => this.deps.runners.run('recoverLanding', { ...input, started })
      await this.stoppable(
        () => input.landing.stopped !== undefined,
        async (_, signal) => this.log(input, await this.despiteDisk(signal, recover, failureOfLanding)),
      )
    }
    this.recovered = started
  }

  /** A child's branch is to land in `checkout`. An agent that cannot commit its own edits there has that done for it. */
  async prepareForLanding(checkout: string): Promise<{ hasCommands: boolean }> {
    const { worktree, descriptor } = this.session
    const site = this.site(new AbortController().signal)
    const hasCommands =
      site !== undefined &&
      allowsTool(descriptor.toolFilter, 'shell') &&
      !(await this.deps.runners.run('whyNoCommands', { ...site, cwd: descriptor.cwd }))
    if (worktree?.path === checkout && !hasCommands) await this.commitIn(worktree, true)
    return { hasCommands }
  }

  private get session(): Session {
    return this.activation.agent().session
  }

  /** None once its runner has died too often. The runtime itself then commits the work. */
  private get context(): Context | undefined {
    return this.losses < MAX_LOSSES ? this.activation.context() : undefined
  }

  private get isSound(): boolean {
    return !this.activation.agent().damage
  }

  private site(signal: AbortSignal): Site | undefined {
    const context = this.context
    const { header, rights } = this.session
    return (
      context && {
        context,
        sandbox: narrower(context.settings.sandbox, rights.sandbox),
        grants: grantsOf(this.session, context.settings),
        depth: header.depth,
        signal,
        // A command has a time limit of its own, and may have to queue before that runs.
        during: (wait, work) => this.activation.paused(this.live.during(wait, work)),
        inSlot: (work) => {
          const slot = this.deps.slots.take('maxExternal', context)
          return this.live.during({ for: 'slot', cause: slot.cause }, () => whileHolding(slot, signal, work))
        },
      }
    )
  }

  /** A move that has run out of room is looked into first, like one that a crash has cut off. */
  private async advance(input: LandingInput): Promise<Ending> {
    const { runners } = this.deps
    const { started } = input.landing
    if (started && this.isCutOff) {
      const ending = await runners.run('recoverLanding', { ...input, site: undefined, started })
      if (ending) return ending
      this.recovered = started
    }
    // Not tried again blindly: the parent's files may have begun to move.
    return runners.of(input.context).run('advanceLanding', { ...input, committed: this.outcome ?? {} })
  }

  private landingInput(site: Site | undefined): LandingInput | undefined {
    const { session, activation } = this
    const { worktree, landing } = session
    if (!worktree || !landing) return undefined
    return {
      session,
      worktree,
      landing,
      context: this.context,
      site,
      inQueue: (work) =>
        whileHolding(this.deps.slots.takeLanding(worktree.repository), (site ?? new AbortController()).signal, work),
      log: (event) => activation.log(event),
      sync: () => activation.sync().then(() => this.isSound),
      prepareParent: async () =>
        (await activation.parent?.prepareForLanding(landing.asked.checkout)) ?? { hasCommands: false },
    }
  }

  private async log({ landing: { started } }: LandingInput, ending: Ending): Promise<void> {
    if (!ending) return
    await this.activation.log(ending)
    if (ending.outcome.discarded) this.outcome = { changed_files: [] }
    if (!ending.outcome.landed) return
    const files = started?.diff.files.flatMap(({ path, renamedFrom }) => [renamedFrom ?? [], path].flat())
    this.outcome = { changed_files: files, notes: this.outcome?.notes }
  }

  private async commitIn(worktree: Worktree, keep: boolean): Promise<CommitOutcome> {
    const { session } = this
    const site = this.site(new AbortController().signal)
    const outcome = await this.deps.runners.run('commitWork', { worktree, session, context: site?.context, site, keep })
    const { span } = outcome
    if (span && span.tip !== session.span?.tip) await this.activation.log({ type: 'committed', span })
    return outcome
  }

  private async stoppable(
    isStopped: () => boolean,
    work: (site: Site | undefined, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const stop = new AbortController()
    this.running = { stop, isStopped }
    this.wake()
    try {
      await work(this.site(stop.signal), stop.signal)
    } finally {
      this.running = undefined
    }
  }

  /**
   * Worktrees lie in the data directory, so work in one sits out a full disk there. A shutdown signals git and checks
   * too, so a failure during a suspension is held back until nothing can be logged, and the next runtime tries again.
   */
  private async despiteDisk<Result>(
    signal: AbortSignal,
    work: () => Promise<Result>,
    failureOf?: (result: Result) => string | undefined,
  ): Promise<Result> {
    const disk: DiskWait = {
      folder: this.activation.agent().dataDir,
      signal,
      during: (waiting, cause) => this.live.during({ for: 'disk', cause }, () => this.activation.paused(waiting)),
    }
    await untilDiskHasRoom(disk)
    const result = await despiteFullDisk(disk, work, { failureOf })
    if (failureOf?.(result) !== undefined) await this.deps.slots.unpaused()
    return result
  }
}

function failureOfCheck(checked: EventOf<'checked'> | undefined): string | undefined {
  return checked?.passed === false ? checked.output : undefined
}

function failureOfLanding(ending: Ending): string | undefined {
  const { reason, check } = ending?.outcome ?? {}
  return reason && `${reason} ${check?.output ?? ''}`
}
