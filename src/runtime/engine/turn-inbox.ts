// How a message reaches a turn that is running: as a steer, or as the result of the call that asked a question.

import type { Answer } from '../contract/api.ts'
import type { EventOf } from '../contract/events.ts'
import type { MessageId } from '../contract/ids.ts'
import type { Steer, Steers } from '../contract/provider.ts'
import { canJoinTurn, offeredIn } from '../session/inbox.ts'
import { newsFor } from './topics.ts'
import { holdTurn, type TurnSite } from './turn-site.ts'

type Message = EventOf<'message'>

export class TurnInbox implements Steers {
  canSteer = false
  /** The program gave up the call that asked, and went on. */
  isQuestionDropped = false
  /** Those that a driver has seen or been promised, and may have passed to its back end. */
  private readonly handedOut = new Set<string>()

  constructor(
    private readonly site: TurnSite,
    private readonly onDelivery: () => void,
  ) {}

  get hasSteer(): boolean {
    return this.canSteer && this.due().length > 0
  }

  waiting(): Steer[] {
    const due = this.due()
    for (const { id } of due) this.handedOut.add(id)
    return due.map(({ id, text, files }) => ({ id, text, ...(files && { files }) }))
  }

  onArrival(listener: () => void): void {
    if (this.isClosed) return
    const { topics, agent, ending } = this.site
    const stop = topics.listen(newsFor(agent.id), () => this.hasSteer && listener())
    ending.addEventListener('abort', stop)
  }

  /** A receipt counts after a stop too, as long as the turn has not ended. */
  delivered(messageId: MessageId): void {
    const { agent } = this.site
    if (this.isClosed || !agent.session.inbox.some(({ id }) => id === messageId)) return
    const isInput = offeredIn(agent.session)?.id === messageId
    agent.record({ type: 'steered', messageId })
    if (!isInput) this.onDelivery()
  }

  /** Whether it is too late to take this message back. */
  isOnItsWay(id: string): boolean {
    const { session } = this.site.agent
    return this.handedOut.has(id) || [session.question?.answer?.id, offeredIn(session)?.id].some((each) => each === id)
  }

  /** Waits for the answer to the open question. That stays in the inbox until the result that carries it is logged. */
  async answer(signal: AbortSignal | undefined): Promise<Answer> {
    const { agent, topics } = this.site
    const { question } = agent.session
    this.isQuestionDropped = false
    try {
      await holdTurn(this.site, () => !question || !!question.answer || agent.session.question !== question, signal)
    } catch (error) {
      this.isQuestionDropped = true
      topics.raise(newsFor(agent.id))
      throw error
    }
    const message = question?.answer
    if (!message) return { comes: 'never' }
    if (this.goesInResult(message)) return { comes: 'here', messageId: message.id, text: message.text }
    // The child is told that it follows, so it must, whatever is delivered first.
    this.handedOut.add(message.id)
    return { comes: this.canSteer && canJoinTurn(message) ? 'as-steer' : 'next-turn' }
  }

  /** The same after a cut, which has ended the call that asked. The answer is then among those `waiting`. */
  async answerOutsideCall(): Promise<void> {
    const answer = await this.answer(undefined)
    if (answer.comes === 'here') this.handedOut.add(answer.messageId)
  }

  private get isClosed(): boolean {
    return this.site.ending.aborted
  }

  private due(): Message[] {
    if (this.isClosed || this.site.turn.signal.aborted) return []
    return this.joining().filter((each) => !this.goesInResult(each))
  }

  private joining(): Message[] {
    const { session } = this.site.agent
    const offered = offeredIn(session)
    return session.inbox.filter((each) => each !== offered && canJoinTurn(each))
  }

  /** A result is bounded and has only text, so any other answer is a message of its own. */
  private goesInResult(message: Message): boolean {
    const { agent, context } = this.site
    const isAwaited = agent.session.question?.answer === message && !this.isQuestionDropped
    if (!isAwaited || this.handedOut.has(message.id) || !canJoinTurn(message) || message.files) return false
    // It must not overtake a steer, which the model would then take for the later word.
    if (this.canSteer && this.joining()[0] !== message) return false
    return JSON.stringify(message.text).length <= context.settings.limits.resultChars / 2
  }
}
