import { Refusal } from '../contract/errors.ts'
import { type Fault, type RunnerLauncher, RunnerLost } from '../contract/runner.ts'
import type { Context } from '../contract/settings.ts'
import type { LifecycleEvents } from '../extensions/lifecycle.ts'
import type { Job, JobInput, JobResult, Runner } from '../jobs/jobs.ts'
import { closeInTime } from './closing.ts'
import { PluginFaults } from './plugin-faults.ts'
import { type Placement, RemoteRunner, type RuntimeApi } from './remote-runner.ts'

const IDLE_MS = 60_000
const SWEEP_MS = 5000
const TRIES = 3

/** Tries again, on a new runner, where one dies under `job`. */
export async function retryingLost<Result>(job: () => Promise<Result>): Promise<Result> {
  for (let left = TRIES - 1; ; left--) {
    try {
      return await job()
    } catch (error) {
      if (!(error instanceof RunnerLost) || error.isFinal || left === 0) throw error
    }
  }
}

export interface RunnersDeps extends RuntimeApi {
  /** The runtime's own process. */
  own: Runner & { load(context: Context, plugins: readonly string[]): Promise<void> }
  launcher?: RunnerLauncher
  /** The contexts whose runners must stay although they have nothing to do. */
  keptContexts(): Context[]
}

/**
 * Finds the process in which a connection's jobs run. That is the runtime's own if it has the connection's rights and
 * no plugin is named, and otherwise a runner that the connections with those rights and plugins share.
 */
export class Runners {
  private readonly remotes = new Map<string, RemoteRunner>()
  /** By rights: a plugin that fails in one host's sandbox, or finds its port taken, may work well for another host. */
  private readonly faults = new Map<string | undefined, PluginFaults>()
  private sweeper?: NodeJS.Timeout
  private isClosed = false

  constructor(private readonly deps: RunnersDeps) {}

  /** Whether a turn can be given a process of its own. */
  get canIsolate(): boolean {
    const { launcher } = this.deps
    return launcher?.canStart(launcher.ownRights) ?? false
  }

  /** False for a server that is gone together with the last process that had its rights. */
  canServe(context: Context): boolean {
    const placement = this.placementOf(context)
    return !placement || this.remotes.has(keyOf(placement)) || !!this.deps.launcher?.canStart(placement.rights)
  }

  /** Starts it if need be. */
  of(context: Context | undefined, group?: string): Runner {
    const placement = context && this.placementOf(context, group)
    return placement ? this.remote(placement) : this.deps.own
  }

  /** Whether a runner has ended, or is about to. */
  isGone(runner: Runner): boolean {
    return runner instanceof RemoteRunner && this.remotes.get(keyOf(runner.placement)) !== runner
  }

  /** Runs a job that is harmless to repeat, where its input's `context` belongs. */
  run<Name extends Job>(name: Name, input: JobInput<Name>): Promise<JobResult<Name>> {
    return this.retrying(input.context, () => this.of(input.context).run(name, input))
  }

  /** Rejects if one of the connection's plugins cannot be loaded. */
  async load(context: Context): Promise<void> {
    if (context.settings.plugins.length === 0) return
    const before = this.notesFor(context)
    await this.retrying(context, async () => {
      const fault = this.notesFor(context).find((note) => !before.includes(note))
      if (fault !== undefined) throw new Refusal('BAD_CONFIG', fault)
      const placement = this.placementOf(context)
      if (!placement) return this.deps.own.load(context, this.soundOf(context))
      if (!this.remotes.has(keyOf(placement))) await this.retireReplacedBy(placement)
      return this.remote(placement).load(context)
    })
  }

  /** What results must say of the connection's plugins that have failed. */
  notesFor(context: Context): string[] {
    return this.faultsOf(context)?.notesFor(context) ?? []
  }

  /** Tells the plugins of that workspace, once for each list of them: where the agent runs, if it runs beside them. */
  emit<Name extends 'subagent/start' | 'subagent/end'>(name: Name, event: LifecycleEvents[Name]): void {
    const told = new Set([''])
    const all = [...this.remotes.values()]
    for (const remote of [...all.filter((each) => each.runs(event.id)), ...all]) {
      const plugins = remote.placement.plugins.join()
      if (told.has(plugins) || !remote.workspaces.has(event.workspace)) continue
      told.add(plugins)
      void remote.emit(name, event)
    }
  }

  /** The launcher ends the processes. */
  async close(): Promise<void> {
    this.isClosed = true
    clearInterval(this.sweeper)
    await Promise.all([...this.remotes.values()].map((remote) => this.closeDrivers(remote)))
  }

  private faultsOf(context: Context): PluginFaults | undefined {
    return this.faults.get(this.deps.launcher?.rightsOf(context))
  }

  private soundOf(context: Context): string[] {
    return this.faultsOf(context)?.soundOf(context) ?? context.settings.plugins
  }

  private blame({ rights, plugins }: Placement, fault: Fault | undefined): boolean {
    if (plugins.length === 0) return false
    const faults = this.faults.get(rights) ?? new PluginFaults()
    this.faults.set(rights, faults)
    return faults.blame(plugins, fault)
  }

  private placementOf(context: Context, group?: string): Placement | undefined {
    const { launcher } = this.deps
    if (!launcher) return undefined
    const rights = launcher.rightsOf(context)
    const plugins = this.soundOf(context)
    const isApart = (plugins.length > 0 || group !== undefined) && this.canIsolate
    return isApart || rights !== launcher.ownRights ? { rights, plugins, group } : undefined
  }

  private remote(placement: Placement): RemoteRunner {
    const { launcher, rootService, agentService, warn } = this.deps
    const known = this.remotes.get(keyOf(placement))
    if (known) return known
    const process = launcher && !this.isClosed ? launcher.start(placement.rights) : Promise.reject(new RunnerLost())
    const remote = new RemoteRunner(placement, process, { rootService, agentService, warn })
    this.remotes.set(keyOf(placement), remote)
    this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref()
    process.then(
      ({ ended }) => ended.then(({ lost, fault }) => this.ended(remote, lost, fault)),
      () => this.forget(remote),
    )
    return remote
  }

  /** False if it was gone already. */
  private forget(remote: RemoteRunner): boolean {
    const key = keyOf(remote.placement)
    return this.remotes.get(key) === remote && this.remotes.delete(key)
  }

  private ended(remote: RemoteRunner, lost: RunnerLost, fault: Fault | undefined): void {
    const wasRetired = !this.forget(remote)
    lost.isExplained = wasRetired || this.blame(remote.placement, fault)
    if (!wasRetired) this.deps.warn(`a runner ${fault ? `${fault.what}\n${fault.stack}` : 'died'}`)
  }

  private retrying<Result>(context: Context | undefined, job: () => Promise<Result>): Promise<Result> {
    return retryingLost(job).catch((error) => {
      const isMissing = error instanceof Refusal && ['NO_PROVIDER', 'NOT_RESUMABLE'].includes(error.code)
      const notes = isMissing && context ? this.notesFor(context) : []
      throw isMissing && notes.length > 0 ? new Refusal(error.code, [...notes, error.detail].join(' ')) : error
    })
  }

  private unused(): RemoteRunner[] {
    const needed = new Set(
      this.deps
        .keptContexts()
        .flatMap((context) => this.placementOf(context) ?? [])
        .map(keyOf),
    )
    return [...this.remotes].flatMap(([key, remote]) => (needed.has(key) || remote.idleMs === 0 ? [] : [remote]))
  }

  private sweep(): void {
    for (const remote of this.unused()) if (remote.idleMs > IDLE_MS) void this.retire(remote)
  }

  /** A plugin may hold a port or a lock, so it should not run twice merely because the list of plugins has changed. */
  private async retireReplacedBy({ plugins }: Placement): Promise<void> {
    const replaced = this.unused().filter(({ placement }) => placement.plugins.some((each) => plugins.includes(each)))
    await Promise.all(replaced.map((remote) => this.retire(remote)))
  }

  private async retire(remote: RemoteRunner): Promise<void> {
    await this.closeDrivers(remote)
    remote.kill()
  }

  private async closeDrivers(remote: RemoteRunner): Promise<void> {
    this.forget(remote)
    await closeInTime('A runner', () => remote.closeDrivers()).catch(this.deps.warn)
  }
}

function keyOf({ rights, plugins, group }: Placement): string {
  return JSON.stringify([rights, plugins, group])
}
