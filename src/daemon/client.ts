import { setTimeout } from 'node:timers/promises'
import {
  type Method,
  type Replies,
  type Request,
  type Service,
  serviceOf,
  takesEffect,
} from '../runtime/contract/api.ts'
import { asRefusal, Refusal, RuntimeClosing } from '../runtime/contract/errors.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { Link, LinkLost } from './link.ts'
import { dataDirRefusal, secretOf } from './run-directory.ts'
import type { Release } from './wire.ts'

/** How long a call keeps trying while runtimes come and go under it. */
const RETRY_FOR_MS = 30_000
const RETRY_EVERY_MS = 25
const IN_DOUBT =
  'The runtime stopped during this call, which may have taken effect: check with list_agents or read_agent before you repeat it.'

export interface ClientOptions {
  release: Release
  context(): Promise<Context>
  /** Starts a runtime and returns its release. If another process starts one first, that one serves as well. */
  launch(dataDir: string): Promise<Release | undefined>
}

/** The shared runtime as a `Service`. It is started, reconnected to and retried without the caller seeing it. */
export class RuntimeClient {
  readonly service: Service = serviceOf((method, request, signal) => this.call(method, request, signal))
  private linked?: Promise<Link>
  private configured?: { link: Link; context: Context; done: Promise<void> }
  private closed = false
  private release: Release

  constructor(private readonly options: ClientOptions) {
    this.release = options.release
  }

  close(): void {
    this.closed = true
    this.linked?.then((link) => link.close()).catch(() => {})
  }

  private async call<Name extends Method>(
    method: Name,
    request: Request<Name>,
    signal?: AbortSignal,
  ): Promise<Replies[Name]> {
    // An attempt that was cut off may have been accepted, and only asking again can tell.
    let inDoubt = false
    let answered = false
    try {
      return await this.retry(async () => {
        answered = false
        const link = await this.ready()
        try {
          return (await link.call(method, request, inDoubt ? undefined : signal)) as Replies[Name]
        } catch (error) {
          answered = !(error instanceof LinkLost)
          inDoubt ||= !answered && takesEffect(request)
          throw error
        }
      })
    } catch (error) {
      if (!inDoubt || answered) throw error
      const { code, detail } = asRefusal(error)
      throw new Refusal(code, `${IN_DOUBT} ${detail}`)
    }
  }

  private async retry<Result>(attempt: () => Promise<Result>): Promise<Result> {
    let spent = 0
    for (;;) {
      const began = performance.now()
      try {
        return await attempt()
      } catch (error) {
        const isTemporary = error instanceof LinkLost || error instanceof RuntimeClosing
        if (!isTemporary || this.closed) throw error
        await setTimeout(RETRY_EVERY_MS)
        // Capped, so that a long wait is not given up because the runtime restarted once during it.
        spent += Math.min(performance.now() - began, 1000)
        if (spent > RETRY_FOR_MS)
          throw new Refusal(
            'UNAVAILABLE',
            'The runtime keeps stopping. runtime.log in the data directory may say why; "subagent-mcp runtime start" runs it where you can watch.',
          )
      }
    }
  }

  private async ready(): Promise<Link> {
    const context = await this.options.context()
    // A link that was opened now would never be closed, and would keep the process alive.
    if (this.closed) throw new LinkLost()
    this.linked ??= this.link(context.dataDir).catch((error) => {
      this.linked = undefined
      throw error instanceof LinkLost ? error : dataDirRefusal(context.dataDir, error)
    })
    const link = await this.linked
    if (this.configured?.link !== link || this.configured.context !== context) {
      this.configured = { link, context, done: link.configure(context) }
    }
    await this.configured.done.catch((error) => {
      this.configured = undefined
      throw error
    })
    return link
  }

  private async link(dataDir: string): Promise<Link> {
    let link = await Link.open(dataDir, this.release)
    if (!link && !this.closed) {
      // Throws the cause at once if the data directory cannot be used.
      secretOf(dataDir)
      // After a downgrade on disk, this server would otherwise send away every runtime that it starts.
      this.release = (await this.options.launch(dataDir)) ?? this.release
      link = await Link.open(dataDir, this.release)
    }
    if (!link) throw new LinkLost()
    void link.closed.then((saidBye) => {
      this.linked = undefined
      // After a crash this server's children go on only if it is back soon, whether or not its host calls.
      if (!saidBye && !this.closed) this.retry(() => this.ready()).catch(() => {})
    })
    return link
  }
}
