import type { Socket } from 'node:net'
import * as z from 'zod'
import { type Connection, type Method, requests } from '../runtime/contract/api.ts'
import { asRefusal, describeIssues, Refusal, RuntimeClosing } from '../runtime/contract/errors.ts'
import { type Context, context } from '../runtime/contract/settings.ts'
import { noCaseLeft } from '../runtime/util/exhaustive.ts'
import { onLines, parseJson } from '../runtime/util/lines.ts'
import { VERSION } from '../runtime/util/version.ts'
import { replyToProtocol1, toProtocol1 } from './protocol-1.ts'
import { isSameSecret } from './run-directory.ts'
import type { RunnerPool } from './runner/pool.ts'
import {
  type ClientFrame,
  clientFrame,
  MAX_FRAME_CHARS,
  type Release,
  type RunnerHello,
  type RunnerLaunch,
  type RuntimeFrame,
  type Welcome,
  writeFrame,
} from './wire.ts'

const HELLO_MS = 10_000
const MAX_HELLO_CHARS = 4096

/** What a peer needs of the process that holds the lock. */
export interface PeerDeps {
  /** Read anew for each connection, since `run/` may have been deleted and made again. */
  secret(): string | undefined
  /** Resolves once recovery is done. */
  welcome(release: Release | undefined): Promise<Welcome>
  connect(context: Context): Promise<Connection>
  runners: Pick<RunnerPool, 'offer'>
  /** Takes the socket over. */
  adoptRunner(socket: Socket, hello: RunnerHello): void
  stop(): void
  warn(error: unknown): void
}

const strictRequests = new Map(Object.entries(requests).map(([method, schema]) => [method, schema.strict()]))

/** A server has validated its input, so what fails here comes from a newer release. It must not be ignored. */
function parseRequest<Value>(schema: z.ZodType<Value> | undefined, request: unknown): Value {
  const parsed = (schema ?? z.never()).safeParse(request)
  if (parsed.success) return parsed.data
  throw new Refusal(
    'UNAVAILABLE',
    `The running runtime (${VERSION}) does not understand this call (${describeIssues(parsed.error)}). It leaves when its agents have settled or been stopped. In a terminal, "subagent-mcp runtime stop" ends it now.`,
  )
}

/** The runtime's end of one connection. */
export class Peer {
  /** Whether the client has sent the right secret. */
  trusted = false
  /** What it has said of itself. */
  release?: Release
  server?: string
  lastActive = performance.now()
  readonly calls = new Map<number, AbortController>()
  speaksProtocol1 = false
  private connection?: Promise<Connection>
  /** By id, what waits for a runner that this client is starting. */
  private readonly launches = new Map<number, (outcome: RunnerLaunch) => void>()
  private withdrawOffer?: () => void
  private readonly helloTimer: NodeJS.Timeout

  constructor(
    private readonly socket: Socket,
    private readonly daemon: PeerDeps,
  ) {
    this.helloTimer = setTimeout(() => socket.destroy(), HELLO_MS).unref()
    socket.on('error', () => {})
    socket.on('drain', () => socket.resume())
    socket.on('close', () => this.closed())
    onLines(socket, {
      maxChars: () => (this.trusted ? MAX_FRAME_CHARS : MAX_HELLO_CHARS),
      line: (text) => this.receive(clientFrame.safeParse(parseJson(text)).data),
      tooLong: () =>
        this.refuseConnection(
          new Refusal('LIMIT_EXCEEDED', 'That frame is too long. Connect with subagent-mcp itself.'),
        ),
    })
  }

  /** After this its server starts no runtime until its next call. After a bare `disconnect` it does so at once. */
  bye(): void {
    this.write({ type: 'bye' })
    this.disconnect()
  }

  private receive(frame: ClientFrame | undefined): void {
    if (!this.socket.writable) return
    if (!frame)
      return this.refuseConnection(
        new Refusal('INVALID_ARGUMENT', 'That is not a frame of this protocol. Connect with subagent-mcp itself.'),
      )
    if (frame.type === 'hello') this.trusted = isSameSecret(frame.secret, this.daemon.secret())
    if (!this.trusted) {
      return this.refuseConnection(
        new Refusal(
          'UNAUTHORIZED',
          'The runtime did not accept the secret. Connect with subagent-mcp itself. If this is it, delete run/secret in the data directory.',
        ),
      )
    }
    clearTimeout(this.helloTimer)
    switch (frame.type) {
      case 'hello':
        if (frame.runner) return this.daemon.adoptRunner(this.socket.removeAllListeners('data'), frame.runner)
        this.speaksProtocol1 = frame.protocol === undefined
        this.release = frame.release
        return void this.daemon.welcome(frame.release).then(
          (welcome) => this.write(welcome),
          () => this.socket.destroy(),
        )
      case 'call':
        return void this.answer(frame)
      case 'cancel':
        return this.calls.get(frame.id)?.abort()
      case 'launched':
        return this.launches.get(frame.id)?.(frame)
      case 'stop':
        return this.daemon.stop()
      default:
        noCaseLeft(frame)
    }
  }

  private async answer({ id, method, request }: Extract<ClientFrame, { type: 'call' }>): Promise<void> {
    const controller = new AbortController()
    this.calls.set(id, controller)
    try {
      const value =
        method === 'configure'
          ? await this.configure(parseRequest(context, request))
          : await this.call(method, request, controller.signal)
      // JSON has no `undefined`, and a reply with no value is not a frame.
      this.write({ type: 'reply', id, value: value ?? null })
    } catch (error) {
      const { code, detail } = asRefusal(error)
      if (!(error instanceof Refusal) && !controller.signal.aborted) this.daemon.warn(error)
      // A plugin in plain JavaScript can put anything in a refusal.
      const retry = error instanceof RuntimeClosing
      this.write({ type: 'refusal', id, code: String(code), detail: String(detail), ...(retry && { retry }) })
    } finally {
      this.calls.delete(id)
      this.lastActive = performance.now()
    }
  }

  private async configure(next: Context): Promise<null> {
    this.server = next.server
    const rights = next.processRights?.exact
    if (rights !== undefined && !this.socket.destroyed)
      this.withdrawOffer ??= this.daemon.runners.offer({ rights, launch: (entry) => this.launch(entry) })
    // Chained, so that two in a row cannot both connect and leave a server that never counts as gone.
    const before = this.connection?.catch(() => undefined)
    const connection = Promise.resolve(before).then((connected) => connected ?? this.daemon.connect(next))
    this.connection = connection
    if (await before) await (await connection).configure(next)
    else await connection
    return null
  }

  private launch(entry: string): Promise<RunnerLaunch> {
    const id = this.launches.size
    this.write({ type: 'launch', id, entry })
    return new Promise((resolve) => this.launches.set(id, resolve))
  }

  private async call(method: string, request: unknown, signal: AbortSignal): Promise<unknown> {
    const checked = parseRequest<unknown>(strictRequests.get(method), request)
    if (!this.connection) throw new Refusal('INVALID_ARGUMENT', 'Call configure first.')
    const { service } = await this.connection
    const reply = await service[method as Method](checked as never, signal)
    return this.speaksProtocol1 ? replyToProtocol1(method, reply) : reply
  }

  private write(frame: RuntimeFrame): void {
    // A client that stops reading gets nothing more read from it, so its replies cannot pile up.
    if (!writeFrame(this.socket, this.speaksProtocol1 ? toProtocol1(frame) : frame)) this.socket.pause()
  }

  private refuseConnection({ code, detail }: Refusal): void {
    this.write({ type: 'refusal', code, detail })
    this.disconnect()
  }

  disconnect(): void {
    this.socket.destroySoon()
    setTimeout(() => this.socket.destroy(), 1000).unref()
  }

  /** Ends this connection's pending calls. Its agents go on. */
  private closed(): void {
    clearTimeout(this.helloTimer)
    for (const controller of this.calls.values()) controller.abort()
    this.withdrawOffer?.()
    for (const resolve of this.launches.values()) resolve({})
    this.connection?.then((connection) => connection.close()).catch(() => {})
  }
}
