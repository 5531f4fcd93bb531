// Folds a conversation's journal into what decides whether it may be woken.
import * as z from 'zod'
import { noCaseLeft } from '../../runtime/util/exhaustive.ts'
import { hasEnded } from '../../runtime/util/server-id.ts'

/**
 * A round is a woken turn in which the model gives new work. Wakes themselves are not counted, so that a wide fan-out is
 * heard to its end.
 */
export const MAX_ROUNDS = 10

export const happening = z.discriminatedUnion('type', [
  /** A turn began or ended, or the person cleared or closed the conversation. */
  z.object({ type: z.enum(['began', 'ended', 'left']) }),
  z.object({ type: z.literal('gave'), agentId: z.string(), server: z.string(), hostPid: z.int() }),
  /** Another conversation of the same server has given the agent work, and so gets its notices. */
  z.object({ type: z.literal('passed'), agentId: z.string() }),
  /** A process has taken over the waiting. `waiter` is made like a server's id, so it can be seen to have ended. */
  z.object({ type: z.literal('waits'), waiter: z.string() }),
  z.object({ type: z.literal('woke'), news: z.array(z.string()) }),
])
export type Happening = z.infer<typeof happening>

export class History {
  /** The round in which each agent was last given work: 0 by the person's turn, and Infinity once that was left. */
  readonly roundOf = new Map<string, number>()
  /** The ids of the notices and requests that it has been woken for. */
  readonly heard = new Set<string>()
  /** The server that gave the latest work. */
  latest?: { server: string; hostPid: number }
  waiter?: string
  rounds = 0
  isInTurn = false
  /** Its host says when a turn begins. Otherwise any turn that no wake began is taken for the person's. */
  reportsTurns = false
  private wake?: { hasBegun: boolean; isCounted: boolean }

  get hasWaiter(): boolean {
    return this.waiter !== undefined && !hasEnded(this.waiter)
  }

  /** Not so for work that was given before the conversation was cleared or deleted. */
  owns(agentId: string): boolean {
    return (this.roundOf.get(agentId) ?? Infinity) < Infinity
  }

  mayWakeFor(agentId: string): boolean {
    return (this.roundOf.get(agentId) ?? 0) <= MAX_ROUNDS
  }

  add(event: Happening): void {
    switch (event.type) {
      case 'began':
        if (this.wake && !this.wake.hasBegun) this.wake.hasBegun = true
        else this.hearPerson()
        this.reportsTurns = this.isInTurn = true
        return
      case 'gave':
        this.inferPerson()
        if (this.wake && !this.wake.isCounted) this.rounds++
        if (this.wake) this.wake.isCounted = true
        this.roundOf.set(event.agentId, this.rounds)
        this.latest = event
        this.isInTurn = true
        return
      case 'ended':
        this.inferPerson()
        this.wake = undefined
        this.isInTurn = false
        return
      case 'left':
        this.hearPerson()
        for (const agentId of this.roundOf.keys()) this.roundOf.set(agentId, Infinity)
        return
      case 'passed':
        this.roundOf.delete(event.agentId)
        return
      case 'waits':
        this.waiter = event.waiter
        return
      case 'woke':
        for (const id of event.news) this.heard.add(id)
        this.wake = { hasBegun: false, isCounted: false }
        this.waiter = undefined
        this.isInTurn = true
        return
      default:
        noCaseLeft(event)
    }
  }

  private inferPerson(): void {
    if (!this.reportsTurns && !this.wake) this.hearPerson()
  }

  private hearPerson(): void {
    if (this.rounds > 0) for (const [agentId, round] of this.roundOf) if (round < Infinity) this.roundOf.set(agentId, 0)
    this.rounds = 0
    this.wake = undefined
  }
}
