import { setTimeout } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { type Method, type Replies, type Request, type Service, serviceOf } from '../runtime/contract/api.ts'
import { asRefusal, CLOSING, Refusal } from '../runtime/contract/errors.ts'
import { type Context, settings } from '../runtime/contract/settings.ts'
import { Link, LinkLost } from './link.ts'
import { secretOf, unusable } from './run-directory.ts'
import type { Release } from './wire.ts'

/** How long a call keeps trying while runtimes come and go under it. */
const PATIENCE_MS = 30_000
const RETRY_MS = 25
const IN_DOUBT =
  'The runtime stopped during this call, which may have taken effect: check with list_agents or read_agent before you repeat it.'

export interface ClientOptions {
  release: Release
  context(): Promise<Context>
  /** Tries to bring a runtime up. It may lose the race to another, which is as good. Says what release it ran. */
  launch(dataDir: string): Promise<Release | undefined>
}

function changedFrom<Value extends object>(defaults: Value, given: Value): Partial<Value> {
  const changed = Object.entries(given).filter(
    ([key, value]) => !isDeepStrictEqual(value, defaults[key as keyof Value]),
  )
  return Object.fromEntries(changed) as Partial<Value>
}

/** Leaves out the defaults, so that an older runtime refuses only the new settings that are really in use. */
function forTheWire(context: Context): unknown {
  const defaults = settings.parse({})
  const limits = changedFrom(defaults.limits, context.settings.limits)
  return { ...context, settings: { ...changedFrom(defaults, context.settings), limits } }
}

/** The shared runtime as a `Service`. It is started, reconnected to and retried without the caller seeing it. */
export class RuntimeClient {
  readonly service: Service = serviceOf((method, request, signal) => this.call(method, request, signal))
  private linked?: Promise<Link>
  private configured?: { link: Link; context: Context; done: Promise<unknown> }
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
      return await this.persist(async () => {
        answered = false
        const link = await this.ready()
        try {
          return (await link.call(method, request, inDoubt ? undefined : signal)) as Replies[Name]
        } catch (error) {
          answered = !(error instanceof LinkLost)
          inDoubt ||= !answered && 'callId' in request
          throw error
        }
      })
    } catch (error) {
      if (!inDoubt || answered) throw error
      const { code, detail } = asRefusal(error)
      throw new Refusal(code, `${IN_DOUBT} ${detail}`)
    }
  }

  private async persist<Result>(attempt: () => Promise<Result>): Promise<Result> {
    let spent = 0
    for (;;) {
      const began = performance.now()
      try {
        return await attempt()
      } catch (error) {
        const isPassing = error instanceof LinkLost || (error instanceof Refusal && error.detail === CLOSING)
        if (!isPassing || this.closed) throw error
        await setTimeout(RETRY_MS)
        // A long wait that is cut off once in a while is making headway.
        spent += Math.min(performance.now() - began, 1000)
        if (spent > PATIENCE_MS)
          throw new Refusal(
            'UNAVAILABLE',
            'The runtime keeps stopping. runtime.log in the data directory may say why; "subagent-mcp runtime start" runs it where you can watch.',
          )
      }
    }
  }

  private async ready(): Promise<Link> {
    const context = await this.options.context()
    this.linked ??= this.link(context.dataDir).catch((error) => {
      this.linked = undefined
      throw error instanceof LinkLost ? error : unusable(context.dataDir, error)
    })
    const link = await this.linked
    if (this.configured?.link !== link || this.configured.context !== context) {
      this.configured = { link, context, done: link.call('configure', forTheWire(context)) }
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
      // Fails at once, and with the cause, where the runtime could not start.
      secretOf(dataDir)
      // After a downgrade on disk, this server would otherwise send away every runtime that it starts.
      this.release = (await this.options.launch(dataDir)) ?? this.release
      link = await Link.open(dataDir, this.release)
    }
    if (!link) throw new LinkLost()
    void link.closed.then((saidBye) => {
      this.linked = undefined
      // After a crash this server's children go on only if it is back soon, whether or not its host calls.
      if (!saidBye && !this.closed) this.persist(() => this.ready()).catch(() => {})
    })
    return link
  }
}
