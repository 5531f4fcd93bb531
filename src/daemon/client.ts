import { existsSync } from 'node:fs'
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
import { inForm } from '../runtime/contract/extension-form.ts'
import type { Context } from '../runtime/contract/settings.ts'
import { Link, LinkLost } from './link.ts'
import { runtimeDirOf, separateRuntimeNote } from './no-sockets.ts'
import { dataDirRefusal, secretOf } from './run-directory.ts'
import { RuntimeSilent } from './silent-owner.ts'
import { effectOf, lateNote } from './unanswered.ts'
import { type Patience, Watchdog } from './watchdog.ts'
import type { Release } from './wire.ts'

/** How long a call keeps trying while runtimes come and go under it. */
const RETRY_FOR_MS = 30_000
const RETRY_EVERY_MS = 25
const IN_DOUBT =
  'The runtime stopped during this call, which may have taken effect: check with list_agents or read_agent before you repeat it.'

export interface ClientOptions {
  release: Release
  /** The bin from which an older runtime can launch this release. */
  entry?(): string
  context(): Promise<Context>
  /** Starts a runtime and returns its release. If another process starts one first, that one serves as well. */
  launch(dataDir: string): Promise<Release | undefined>
  /** Hears what the user should know, and no call's answer says. */
  onNote?(note: string): void
  patience?: Patience
}

/** One call, over all its attempts. */
interface Attempts {
  cancel: AbortController
  wasSent: boolean
  /** An attempt that was cut off may have been accepted, and only asking again can tell. */
  inDoubt: boolean
  isGivenUp: boolean
}

function keepsStopping({ dataDir, env }: Context): Refusal {
  const field = inForm(env, 'data_folder')
  const fix = field
    ? `Restart the application, or start afresh with another ${field}`
    : '"subagent-mcp runtime start" runs it where you can watch'
  return new Refusal('UNAVAILABLE', `The runtime keeps stopping. runtime.log in ${dataDir} may say why. ${fix}.`)
}

/** The shared runtime as a `Service`. It is started, reconnected to and retried without the caller seeing it. */
export class RuntimeClient {
  readonly service: Service = serviceOf((method, request, signal) => this.call(method, request, signal))
  private linked?: Promise<Link>
  private configured?: { link: Link; context: Context; done: Promise<void> }
  /** Also before its welcome. */
  private dialled?: Link
  private closed = false
  private release: Release
  private readonly watchdog: Watchdog

  constructor(private readonly options: ClientOptions) {
    this.release = options.release
    this.watchdog = new Watchdog(options.patience)
  }

  close(): void {
    this.closed = true
    this.dialled?.close()
  }

  private async call<Name extends Method>(
    method: Name,
    request: Request<Name>,
    signal?: AbortSignal,
  ): Promise<Replies[Name]> {
    const attempts = { cancel: new AbortController(), wasSent: false, inDoubt: false, isGivenUp: false }
    const cancel = (): void => {
      if (!attempts.inDoubt) attempts.cancel.abort(signal?.reason)
    }
    if (signal?.aborted) cancel()
    signal?.addEventListener('abort', cancel)
    const deadline = 'deadline' in request && typeof request.deadline === 'number' ? request.deadline : Infinity
    const reply = this.deliver(method, request, attempts)
    try {
      return await this.watchdog.guard(reply, () => signal?.aborted === true || Date.now() >= deadline)
    } catch (error) {
      if (!(error instanceof RuntimeSilent)) throw error
      // The runtime reads the cancel right after the call, so that it mostly does not begin what was given up.
      attempts.isGivenUp = true
      attempts.cancel.abort()
      void reply.then((late) => this.note(lateNote(method, late))).catch(() => {})
      throw new RuntimeSilent(`${error.detail} ${effectOf(method, request, attempts.wasSent)}`)
    } finally {
      signal?.removeEventListener('abort', cancel)
    }
  }

  private async deliver<Name extends Method>(
    method: Name,
    request: Request<Name>,
    attempts: Attempts,
  ): Promise<Replies[Name]> {
    let answered = false
    try {
      return await this.retry(async () => {
        answered = false
        if (attempts.isGivenUp) attempts.cancel.signal.throwIfAborted()
        const link = await this.ready()
        // Work is not sent to a runtime that is silent already, so its caller can be told that nothing was done.
        if (takesEffect(request)) await link.ping()
        attempts.wasSent ||= !attempts.cancel.signal.aborted
        try {
          return (await link.call(method, request, attempts.cancel.signal)) as Replies[Name]
        } catch (error) {
          answered = !(error instanceof LinkLost)
          if (answered || !takesEffect(request) || attempts.isGivenUp) throw error
          attempts.inDoubt = true
          attempts.cancel = new AbortController()
          throw error
        }
      })
    } catch (error) {
      if (!attempts.inDoubt || answered || error instanceof RuntimeSilent) throw error
      const { code, detail } = asRefusal(error)
      throw new Refusal(code, `${IN_DOUBT} ${detail}`)
    }
  }

  private note(note: string | undefined): void {
    if (note !== undefined) this.options.onNote?.(note)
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
        if (spent > RETRY_FOR_MS) throw keepsStopping(await this.options.context())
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
    const runtimeDir = await runtimeDirOf(dataDir)
    if (!this.dialled) this.note(await separateRuntimeNote())
    const watch = (dialled: Link): void => {
      this.dialled = dialled
      this.watchdog.watch(runtimeDir, dialled)
      if (this.closed) dialled.close()
    }
    this.watchdog.watch(runtimeDir)
    const open = (): Promise<Link | undefined> =>
      Link.open(dataDir, { entry: this.options.entry?.(), ...this.release }, watch)
    let link = await open()
    if (!link && !this.closed) {
      // Throws the cause at once if the data directory cannot be used.
      secretOf(dataDir)
      // After a downgrade on disk, this server would otherwise send away every runtime that it starts.
      this.release = (await this.options.launch(dataDir)) ?? this.release
      link = await open()
    }
    if (!link) throw new LinkLost()
    void link.closed.then((saidBye) => {
      this.linked = undefined
      // After a crash this server's children go on only if it is back soon, whether or not its host calls.
      // A data directory that the user has deleted is made again only for a call.
      if (!saidBye && !this.closed && existsSync(dataDir)) this.retry(() => this.ready()).catch(() => {})
    })
    return link
  }
}
