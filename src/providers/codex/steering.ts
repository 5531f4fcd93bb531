// Passes steers to one turn of Codex. Codex drops a steer that it has accepted if an interrupt follows, so only its
// receipt takes one out of our inbox.

import type { MessageId } from '../../runtime/contract/ids.ts'
import type { Steer, Turn } from '../../runtime/contract/provider.ts'
import { charsOf, clientIdOf, inputOf, MAX_INPUT_CHARS, type Prompt } from './prompt.ts'
import type { Thread } from './thread.ts'

const TOO_LONG_NOTE = 'Codex takes no steer of over a million characters, so one ran as the next turn.'

/** The fields that `turn/start` and `turn/steer` share. */
interface UserMessage {
  input: object[]
  clientUserMessageId?: string
}

export class Steering {
  private readonly sent = new Set<MessageId>()
  private sending = Promise.resolve()
  private isStopped = false

  constructor(
    private readonly turn: Turn,
    private readonly thread: Thread,
  ) {}

  /** One message of `first` and the steers that wait, so that the very next request has them. */
  async messageWith(first: Prompt = { texts: [] }): Promise<UserMessage> {
    const { turn, thread } = this
    for (const { id } of turn.steers.waiting()) if (thread.hasTaken(id)) thread.confirm(turn, [id])
    const steers = this.take(MAX_INPUT_CHARS - charsOf(first.texts))
    const prompts = [first, ...steers.map(({ id, text, files }) => ({ ids: [id], texts: [text], files }))]
    const ids = prompts.flatMap((prompt) => prompt.ids ?? [])
    thread.offer(turn, ids)
    await turn.sync()
    return { input: inputOf(prompts), clientUserMessageId: clientIdOf(first.opens ? [...ids, turn.id] : ids) }
  }

  /** Sends those that have come since, and each later one, in order. */
  start(threadId: string, expectedTurnId: string): void {
    const send = async (): Promise<void> => {
      if (this.isStopped) return
      const message = await this.messageWith()
      if (this.isStopped || message.input.length === 0) return
      await this.thread.server.rpc.request('turn/steer', { threadId, expectedTurnId, ...message })
    }
    // Codex refuses when its turn has just ended. That steer stays queued, and no later one may pass it.
    const sendNext = (): void => void (this.sending = this.sending.then(send).catch(() => this.stop()))
    this.turn.steers.onArrival(sendNext)
    sendNext()
  }

  stop(): void {
    this.isStopped = true
  }

  /** The oldest of those not yet sent, as many as fit in `room` characters. */
  private take(room: number): Steer[] {
    const due = this.turn.steers.waiting().filter(({ id }) => !this.sent.has(id))
    const steers: Steer[] = []
    for (const steer of due) {
      const chars = charsOf([steer.text])
      if (chars > MAX_INPUT_CHARS) this.turn.record({ type: 'note', text: TOO_LONG_NOTE })
      if ((room -= chars) < 0) break
      steers.push(steer)
      this.sent.add(steer.id)
    }
    return steers
  }
}
