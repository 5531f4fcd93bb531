import type { Service } from '../contract/api.ts'
import type { RunnerProcess } from '../contract/runner.ts'
import type { Context } from '../contract/settings.ts'
import type { LifecycleEvents } from '../extensions/lifecycle.ts'
import type { Job, JobInput, JobResult, Runner } from '../jobs/jobs.ts'
import type { Seat } from '../jobs/seat.ts'
import { commonsUntil } from '../util/commons.ts'

/** What a runner's plugins may ask of the runtime. */
export interface RuntimeApi {
  rootService: (context: Context) => Service
  agentService: (context: Context, id: string) => Service
  warn: (error: unknown) => void
}

export interface RunnerApi extends Runner {
  load(context: Context, plugins: readonly string[]): Promise<void>
  emit<Name extends keyof LifecycleEvents>(name: Name, event: LifecycleEvents[Name]): Promise<void>
  /** Ends what its drivers share. */
  close(): Promise<void>
}

/** Which jobs share a process. */
export interface Placement {
  rights: string
  plugins: string[]
  /** For turns that are kept apart from the rest. */
  group?: string
}

/** A runner process, from its start to its end. */
export class RemoteRunner implements Runner {
  /** Those for which its plugins are loaded. */
  readonly workspaces = new Set<string>()
  /** The agent of each seat, until the runner has confirmed its closing. That is after `subagent/end`. */
  private readonly seated = new Map<Seat, string>()
  /** How many calls to it are under way. */
  private users = 0
  private usedAt = performance.now()
  private readonly api: Promise<RunnerApi>
  private loaded?: Promise<void>
  /** Those with which a plugin has called. It may do so while it loads, so their jobs must not wait for that. */
  private readonly pluginContexts = new WeakSet<Context>()

  constructor(
    readonly placement: Placement,
    private readonly process: Promise<RunnerProcess>,
    runtime: RuntimeApi,
  ) {
    const rootService: RuntimeApi['rootService'] = (context) => {
      this.pluginContexts.add(context)
      return runtime.rootService(context)
    }
    this.api = process.then(
      (started) => started.call({ ...runtime, rootService }, commonsUntil(started.ended)) as Promise<RunnerApi>,
    )
  }

  /** Zero while it is in use. */
  get idleMs(): number {
    return this.users + this.seated.size > 0 ? 0 : performance.now() - this.usedAt
  }

  runs(agentId: string): boolean {
    return [...this.seated.values()].includes(agentId)
  }

  /** Loads the plugins that it lacks, and tells them all of this connection. */
  load(context: Context): Promise<void> {
    this.workspaces.add(context.workspace)
    const loading = this.using(async () => (await this.api).load(context, this.placement.plugins))
    this.loaded = loading
    loading.catch(() => this.loaded === loading && this.workspaces.delete(context.workspace))
    return loading
  }

  run<Name extends Job>(name: Name, input: JobInput<Name>): Promise<JobResult<Name>> {
    return this.using<unknown>(async () => {
      const { context } = input
      if (context && this.placement.plugins.length > 0 && !this.pluginContexts.has(context))
        await (this.workspaces.has(context.workspace) ? this.loaded : this.load(context))
      const result = await (await this.api).run(name, input)
      return name === 'takeSeat' ? this.counted(result as Seat, input as JobInput<'takeSeat'>) : result
    }) as Promise<JobResult<Name>>
  }

  /** Never rejects: a runner that is gone has no listener. */
  emit: RunnerApi['emit'] = (name, event) => this.api.then((api) => api.emit(name, event)).catch(() => {})

  async closeDrivers(): Promise<void> {
    await (await this.api).close()
  }

  kill(): void {
    this.process.then((started) => started.kill()).catch(() => {})
  }

  private async using<Result>(work: () => Promise<Result>): Promise<Result> {
    this.users += 1
    try {
      return await work()
    } finally {
      this.users -= 1
      this.usedAt = performance.now()
    }
  }

  private counted(seat: Seat, { child }: JobInput<'takeSeat'>): Seat {
    this.seated.set(seat, child.id)
    return { ...seat, close: () => this.using(() => seat.close()).finally(() => this.seated.delete(seat)) }
  }
}
