import type { Socket } from 'node:net'
import { deferred } from '../runtime/util/deferred.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { onLines, parseJson } from '../runtime/util/lines.ts'
import { connectToOwner } from './lock.ts'
import { secretOf } from './run-directory.ts'
import { MAX_FRAME_CHARS, type Release, type RuntimeFrame, runtimeFrame, type Welcome, writeFrame } from './wire.ts'

/** Long enough for a recovery of thousands of sessions. */
const WELCOME_MS = 30_000

/** The connection ended before the reply. The call may or may not have taken effect. */
export class LinkLost extends Error {
  override readonly message = 'The connection to the runtime was lost'
}

function encodeCall(id: number, method: string, request: unknown): string {
  try {
    const line = JSON.stringify({ type: 'call', id, method, request })
    if (line.length < MAX_FRAME_CHARS) return `${line}\n`
  } catch (error) {
    if (!(error instanceof RangeError)) throw error
  }
  throw new Refusal(
    'LIMIT_EXCEEDED',
    'The call is too large. A text may have 4 MB, and a schema 64 KB and 32 levels: put the bulk in a file.',
  )
}

/** A client's end of one connection. */
export class Link {
  /** Resolves true if the runtime said goodbye first. */
  readonly closed: Promise<boolean>
  welcome!: Welcome
  private readonly pending = new Map<
    number | undefined,
    { resolve: (value: unknown) => void; reject: (error: Error) => void }
  >()
  private nextId = 0
  private saidBye = false

  private constructor(private readonly socket: Socket) {
    const closed = deferred<boolean>()
    this.closed = closed.promise
    socket.on('close', () => {
      closed.resolve(this.saidBye)
      for (const { reject } of this.pending.values()) reject(new LinkLost())
    })
    onLines(socket, {
      maxChars: () => Infinity,
      line: (text) => this.receive(runtimeFrame.safeParse(parseJson(text)).data),
      tooLong() {},
    })
  }

  /** Undefined if no runtime holds the lock. Rejects with `LinkLost` if the one that did has just left. */
  static async open(dataDir: string, release?: Release): Promise<Link | undefined> {
    const socket = await connectToOwner(dataDir)
    if (!socket) return undefined
    const link = new Link(socket)
    const silent = new Refusal(
      'UNAVAILABLE',
      `The runtime of ${dataDir} does not answer. End its process, whose id is in runtime.log there, and try again.`,
    )
    const timer = setTimeout(() => link.pending.get(undefined)?.reject(silent), WELCOME_MS)
    try {
      writeFrame(socket, { type: 'hello', secret: secretOf(dataDir), release })
      await link.reply(undefined)
      return link
    } catch (error) {
      link.close()
      throw error
    } finally {
      clearTimeout(timer)
    }
  }

  get isOpen(): boolean {
    return !this.socket.destroyed
  }

  /** An abort is passed on, and the reply still awaited: only the runtime knows whether it came in time. */
  async call(method: string, request: unknown, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted()
    if (!this.isOpen) throw new LinkLost()
    const id = this.nextId++
    const cancel = (): void => void writeFrame(this.socket, { type: 'cancel', id })
    this.socket.write(encodeCall(id, method, request))
    signal?.addEventListener('abort', cancel)
    return this.reply(id).finally(() => signal?.removeEventListener('abort', cancel))
  }

  stopRuntime(): void {
    writeFrame(this.socket, { type: 'stop' })
  }

  close(): void {
    this.socket.destroy()
  }

  private reply(id: number | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => this.pending.set(id, { resolve, reject })).finally(() =>
      this.pending.delete(id),
    )
  }

  private receive(frame: RuntimeFrame | undefined): void {
    switch (frame?.type) {
      case 'welcome':
        this.welcome = frame
        return this.pending.get(undefined)?.resolve(frame)
      case 'reply':
        return this.pending.get(frame.id)?.resolve(frame.value)
      case 'refusal':
        return this.pending.get(frame.id)?.reject(new Refusal(frame.code, frame.detail))
      case 'bye':
        this.saidBye = true
        return
      default:
    }
  }
}
