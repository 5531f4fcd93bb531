// The messages that one Claude Code process is sent: the turn's own, and then the steers.

import { randomUUID } from 'node:crypto'
import { PassThrough } from 'node:stream'
import * as z from 'zod'
import type { JsonObject } from '../../runtime/contract/events.ts'
import type { MessageId } from '../../runtime/contract/ids.ts'
import type { Steer, Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { openingOf } from '../subprocess/go-on.ts'
import type { Message } from './messages.ts'

/** How long Claude Code may take to queue a message. After that its model goes on, and gets the message later. */
const QUEUE_MS = 10_000

/** One message to Claude Code, and the ids of our messages in it. */
const handOver = z.object({ uuid: z.uuid(), ids: z.array(z.custom<MessageId>((id) => typeof id === 'string')) })
type HandOver = z.infer<typeof handOver>

export const handedSoFar = z.object({
  /** The latest message. */
  handed: handOver.optional(),
  /** The first one of the latest turn. */
  opening: z.object({ turn: z.string(), uuid: z.uuid() }).optional(),
})
type HandedSoFar = z.infer<typeof handedSoFar>

export interface HandOvers {
  /** It outlasts a crash. */
  saved(): HandedSoFar
  save(changes: HandedSoFar): void
  isInTranscript(message: { uuid: string }): Promise<boolean>
  onDelivered(): void
}

type Content = Pick<Steer, 'text' | 'files'>

/**
 * A steer stays in our inbox until Claude Code is between two model requests, so its own queue never holds one that
 * could outlast the turn.
 */
export class Input {
  /** Stays open to the end of the turn: the same pipe carries our answers to its hooks and permission requests. */
  readonly messages = new PassThrough({ objectMode: true })
  private sent?: HandOver & { isMidTurn: boolean; isStarted?: boolean; queued: () => void }
  private unconfirmed?: HandOver
  private isPassing = false
  private isRetrying = false
  private isOver = false
  private readonly failure = deferred<unknown>()
  /** Rejects if a steer could not be logged. */
  readonly failed: Promise<never> = this.failure.promise.then((error) => Promise.reject(error))

  constructor(
    private readonly turn: Turn,
    private readonly signal: AbortSignal,
    private readonly handOvers: HandOvers,
  ) {
    turn.steers.onArrival(() => this.passIfRetrying())
  }

  /** A result is then that of the work which the steer cut short, and another follows. */
  get isSteering(): boolean {
    return this.sent?.isMidTurn ?? false
  }

  /** Sends the turn's message, with the steers that came while the program was starting. */
  async begin(): Promise<void> {
    const { turn, handOvers } = this
    const { handed, opening } = handOvers.saved()
    const delivered = turn.resumed?.delivered.map(({ id }) => id) ?? []
    const open = [turn.messageId, ...turn.steers.waiting().map(({ id }) => id), ...delivered]
    if (handed?.ids.some((id) => open.includes(id))) this.unconfirmed = handed
    const found = await this.settle()
    const isOpened = opening?.turn === turn.id && (await handOvers.isInTranscript(opening))
    // A receipt comes before the transcript is written, so the latest one proves nothing.
    const isKept = (id: MessageId): boolean =>
      handed?.ids.includes(id) ? found.includes(id) : delivered.includes(id) && (isOpened || id === turn.messageId)
    const first = openingOf(turn, { opening: isOpened, message: isKept })
    if (first.isMessageRead && turn.messageId) turn.steers.delivered(turn.messageId)
    await this.send({ ...first, opens: !isOpened })
  }

  /** Sends the waiting steers. Claude Code must be held before its next model request until this resolves. */
  async pass(): Promise<void> {
    if (this.sent || this.isPassing || this.isOver) return
    this.isPassing = true
    await this.send().catch(this.failure.resolve)
    this.isPassing = false
  }

  /** After its last result, a steer would begin a turn that nobody reads. */
  stop(): void {
    this.isOver = true
  }

  handle(message: Message): void {
    const { sent } = this
    this.isRetrying = message.type === 'system' && message.subtype === 'api_retry'
    this.passIfRetrying()
    if (!sent) return
    if (message.type === 'command_lifecycle' && message.command_uuid === sent.uuid) {
      sent.queued()
      sent.isStarted = message.state === 'started'
      if (message.state !== 'queued' && !sent.isStarted) this.sent = undefined
    } else if (sent.isStarted && message.type === 'system' && message.subtype === 'status') {
      this.sent = undefined
      this.deliver(sent)
    }
  }

  /**
   * With no process at work, logs the messages that reached the conversation although no receipt did, as after a crash or
   * an interrupt. Returns their ids.
   */
  async settle(): Promise<MessageId[]> {
    const handed = this.unconfirmed
    if (!handed || !(await this.handOvers.isInTranscript(handed))) return []
    this.deliver(handed)
    return handed.ids
  }

  private passIfRetrying(): void {
    if (this.isRetrying) void this.pass()
  }

  private deliver({ ids }: HandOver): void {
    this.unconfirmed = undefined
    for (const id of ids) this.turn.steers.delivered(id)
    if (ids.some((id) => id !== this.turn.messageId)) this.handOvers.onDelivered()
  }

  private async send(own?: Content & { ids: MessageId[]; opens: boolean }): Promise<void> {
    const steers = this.turn.steers.waiting()
    const all = [...(own ? [own] : []), ...steers]
    if (all.length === 0) return
    const isMidTurn = !own
    const handed = { uuid: randomUUID(), ids: [...(own?.ids ?? []), ...steers.map(({ id }) => id)] }
    this.handOvers.save({ handed, ...(own?.opens && { opening: { turn: this.turn.id, uuid: handed.uuid } }) })
    await this.turn.sync()
    if (isMidTurn && (this.isOver || this.signal.aborted)) return
    const queued = deferred()
    this.unconfirmed = handed
    this.sent = { ...handed, isMidTurn, queued: queued.resolve }
    this.messages.write({
      type: 'user',
      uuid: handed.uuid,
      message: { role: 'user', content: contentOf(all) },
      parent_tool_use_id: null,
      // Between two requests this cuts nothing off. With "next" it would drop a PDF, and wait for a retry to succeed.
      ...(isMidTurn && { priority: 'now' }),
    })
    if (isMidTurn) await withTimeout(QUEUE_MS, queued.promise)
  }
}

/** Claude Code itself shrinks an image that is too large for the model. */
export function contentOf(messages: Content[]): string | JsonObject[] {
  const text = messages.map((each) => each.text).join('\n\n')
  const attached = messages
    .flatMap(({ files = [] }) => files)
    .flatMap(({ path, mediaType, data }) => [
      { type: 'text', text: `Attached: ${JSON.stringify(path)}` },
      {
        type: mediaType === 'application/pdf' ? 'document' : 'image',
        source: { type: 'base64', media_type: mediaType, data },
      },
    ])
  return attached.length === 0 ? text : [...attached, { type: 'text', text }]
}
