import type { Socket } from 'node:net'
import { isDeepStrictEqual } from 'node:util'
import * as z from 'zod'
import { HINTS, type StartOptions, takesEffect } from '../runtime/contract/api.ts'
import { PARENT } from '../runtime/contract/conversation.ts'
import { errorCode, Refusal, RuntimeClosing } from '../runtime/contract/errors.ts'
import { type Context, type Sandbox, settings } from '../runtime/contract/settings.ts'
import { deferred } from '../runtime/util/deferred.ts'
import { noCaseLeft } from '../runtime/util/exhaustive.ts'
import { onLines, parseJson } from '../runtime/util/lines.ts'
import { encodeCall } from './encode-call.ts'
import { connectToOwner } from './lock.ts'
import { runtimeDirOf } from './no-sockets.ts'
import { fromProtocol1, VOCABULARY_1, withSandboxNamed } from './protocol-1.ts'
import { secretOf } from './run-directory.ts'
import { launchRunner } from './runner/launch.ts'
import { type Shape, shapeAt, splitByShape, type Vocabulary } from './vocabulary.ts'
import { Watchdog } from './watchdog.ts'
import {
  PROTOCOL,
  type Release,
  type RuntimeFrame,
  runtimeFrame,
  type Welcome,
  withKnownCode,
  writeFrame,
} from './wire.ts'

/** Far above the longest diff or answer, and below the longest string. */
const MAX_REPLY_CHARS = 256 * 1024 * 1024

/** A runtime that lacks this setting forks no host, so it holds nothing up. */
const FORK_HOST = 'settings.forkHost'
const DEFAULT_SANDBOX = 'settings.defaultSandbox'

/** Arguments that a caller gives under another name. */
const IN_WORDS: Record<string, string> = { digests: "the library's callId, and its one-shots" }

const addressed = z.object({ id: z.int() })

/** The connection ended before the reply. The call may or may not have taken effect. */
export class LinkLost extends Error {
  override readonly message = 'The connection to the runtime was lost'
}

function changedFrom(defaults: object, given: object): object {
  const usual = new Map(Object.entries(defaults))
  return Object.fromEntries(Object.entries(given).filter(([key, value]) => !isDeepStrictEqual(value, usual.get(key))))
}

/** A setting that an older runtime lacks holds work up only if the user has really set it. */
function withoutDefaults(context: Context): object {
  const defaults = settings.parse({})
  const limits = changedFrom(defaults.limits, context.settings.limits)
  return { ...context, settings: { ...changedFrom(defaults, context.settings), limits } }
}

function withoutUnknownHints(request: object, method: string, shape: Shape): object {
  const { unknown } = splitByShape(request, shape)
  const left = HINTS[method]?.filter((name) => unknown.includes(name)) ?? []
  return Object.fromEntries(Object.entries(request).filter(([name]) => !left.includes(name)))
}

function forksCaller({ forkFrom, provider }: StartOptions): boolean {
  return forkFrom === undefined ? provider === 'fork' : forkFrom.trim() === PARENT
}

/** A client's end of one connection. */
export class Link {
  /** Resolves true if the runtime said goodbye first. */
  readonly closed: Promise<boolean>
  welcome!: Welcome
  /** By call id. The wait for the welcome has none. */
  private readonly pending = new Map<
    number | undefined,
    { resolve: (value: unknown) => void; reject: (error: Error) => void }
  >()
  private nextId = 0
  private saidBye = false
  private speaksProtocol1 = false
  private unknownSettings: string[] = []
  /** The user's `defaultSandbox`, if the runtime does not know that setting. */
  private unknownDefault?: Sandbox

  private constructor(
    private readonly socket: Socket,
    private readonly runtimeDir: string,
  ) {
    const closed = deferred<boolean>()
    this.closed = closed.promise
    socket.on('close', () => {
      closed.resolve(this.saidBye)
      for (const { reject } of this.pending.values()) reject(new LinkLost())
    })
    onLines(socket, {
      maxChars: () => MAX_REPLY_CHARS,
      line: (text) => this.readLine(text),
      tooLong: () =>
        this.rejectPending(new Refusal('LIMIT_EXCEEDED', "The runtime's answer is over 256 MB. Ask for less.")),
    })
  }

  /**
   * Undefined if no runtime holds the lock. Rejects with `LinkLost` if the one that did has just left, and with
   * `RuntimeSilent` if it sends no welcome. A caller that gives `watch` bounds that wait itself.
   */
  static async open(dataDir: string, release?: Release, watch?: (link: Link) => void): Promise<Link | undefined> {
    const runtimeDir = await runtimeDirOf(dataDir)
    const socket = await connectToOwner(runtimeDir)
    if (!socket) return undefined
    const link = new Link(socket, runtimeDir)
    try {
      writeFrame(socket, { type: 'hello', secret: secretOf(runtimeDir), release, protocol: PROTOCOL })
      const welcomed = link.reply(undefined)
      watch?.(link)
      await (watch ? welcomed : link.whileAnswering(welcomed))
      return link
    } catch (error) {
      link.close()
      throw error
    }
  }

  get bytesHeard(): number {
    return this.socket.bytesRead
  }

  /** The outcome of `work`, or `RuntimeSilent` if the runtime falls silent first. */
  whileAnswering<Value>(work: Promise<Value>): Promise<Value> {
    const watchdog = new Watchdog()
    watchdog.watch(this.runtimeDir, this)
    return watchdog.guard(work)
  }

  /** No release knows this call, and each says so at once. That is all the answer that is needed. */
  async ping(): Promise<void> {
    await this.send('ping', {}).catch((error) => (error instanceof LinkLost ? Promise.reject(error) : undefined))
  }

  get isOpen(): boolean {
    return !this.socket.destroyed
  }

  /** Settings that the runtime does not know are held back, and so is every call that would start work without them. */
  async configure(context: Context): Promise<void> {
    const shape = this.vocabulary.configure ?? true
    const { known, unknown } = splitByShape(withoutUnknownHints(withoutDefaults(context), 'configure', shape), shape)
    this.unknownSettings = unknown.filter((name) => name !== DEFAULT_SANDBOX && name !== FORK_HOST)
    this.unknownDefault = unknown.includes(DEFAULT_SANDBOX) ? context.settings.defaultSandbox : undefined
    await this.send('configure', known)
  }

  /** Refuses a call that the runtime does not know in full. */
  async call(method: string, given: object, signal?: AbortSignal): Promise<unknown> {
    const shape = shapeAt(this.vocabulary, method)
    const request = shape ? withoutUnknownHints(given, method, shape) : given
    const unknown = shape ? splitByShape(request, shape).unknown : [`the call "${method}"`]
    if (takesEffect(request)) unknown.push(...this.unknownSettings)
    if (method === 'start' && 'origin' in given && !('origin' in request) && forksCaller(request as StartOptions))
      unknown.push(`fork_from "${PARENT}"`)
    const usual = method === 'start' ? this.unknownDefault : undefined
    const named = usual ? withSandboxNamed(request as StartOptions, usual) : request
    if (!named) unknown.push(DEFAULT_SANDBOX)
    if (unknown.length === 0) return this.send(method, named, signal)
    throw new Refusal(
      'UNAVAILABLE',
      `A runtime of an older build (${this.welcome.version}) is still at work, so nothing was done. These must wait for the new one: ${unknown.map((name) => IN_WORDS[name] ?? name).join(', ')}. Do without them, or call again when its agents have settled or been stopped. In a terminal, "subagent-mcp runtime stop" ends it now.`,
    )
  }

  stopRuntime(): void {
    writeFrame(this.socket, { type: 'stop' })
  }

  close(): void {
    this.socket.destroy()
  }

  private get vocabulary(): Vocabulary {
    return this.welcome.vocabulary ?? VOCABULARY_1
  }

  /** An abort is passed on, and the reply still awaited: only the runtime knows whether it came in time. */
  private async send(method: string, request: unknown, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted()
    if (!this.isOpen) throw new LinkLost()
    const id = this.nextId++
    const cancel = (): void => void writeFrame(this.socket, { type: 'cancel', id })
    this.socket.write(encodeCall(id, method, request as object))
    signal?.addEventListener('abort', cancel)
    return this.reply(id).finally(() => signal?.removeEventListener('abort', cancel))
  }

  private reply(id: number | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => this.pending.set(id, { resolve, reject })).finally(() =>
      this.pending.delete(id),
    )
  }

  private readLine(text: string): void {
    const value = parseJson(text)
    const frame = runtimeFrame.safeParse(value).data
    if (frame) return this.receive(this.speaksProtocol1 ? fromProtocol1(frame) : frame)
    const unreadable = new Refusal(
      'UNAVAILABLE',
      "The runtime's answer could not be read, and the call may have taken effect. Restart this server, so that it runs the installed release, and check with list_agents before you repeat the call.",
    )
    this.rejectPending(unreadable, addressed.safeParse(value).data?.id)
  }

  /** A line that names no call may have been the answer to any of them. */
  private rejectPending(error: Error, id?: number): void {
    for (const [each, { reject }] of this.pending) if (id === undefined || id === each) reject(error)
  }

  private receive(frame: RuntimeFrame): void {
    switch (frame.type) {
      case 'welcome':
        this.welcome = frame
        this.speaksProtocol1 = frame.protocol === undefined
        return this.pending.get(undefined)?.resolve(frame)
      case 'reply':
        return this.pending.get(frame.id)?.resolve(frame.value)
      case 'refusal': {
        const { code, detail } = withKnownCode(frame, errorCode.options)
        return this.pending.get(frame.id)?.reject(frame.retry ? new RuntimeClosing() : new Refusal(code, detail))
      }
      case 'launch':
        return void launchRunner(frame.entry, this.runtimeDir).then((outcome) =>
          writeFrame(this.socket, { type: 'launched', id: frame.id, ...outcome }),
        )
      case 'bye':
        this.saidBye = true
        return
      default:
        noCaseLeft(frame)
    }
  }
}
