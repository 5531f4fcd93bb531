// What the children on one model and key share: how fast its endpoint takes requests, and how many at once.

import { clock } from './clock.ts'

/** After a refusal that names no wait, one request goes after each pause, until one is served. */
const FIRST_PAUSE_MS = 250
const PAUSE_GROWTH = 1.5
/** From then on requests start a gap apart. Each new run of refusals doubles it, and each answer shortens it. */
const FIRST_GAP_MS = 50
const GAP_DECAY = 0.95
const LONGEST_MS = 15_000
/** Most limits count by the minute, so an older refusal says nothing. */
const MEMORY_MS = 60_000
const ANSWERS_PER_PLACE = 20

/** Leave to send one request. */
export interface Ticket {
  /** How often the endpoint had slowed us down when it was given. */
  readonly slowdowns: number
  /** The most requests that were in flight together while its own was. */
  company: number
}

export class Pace {
  /** When a request was last answered. */
  servedAt = -Infinity
  /** The longest that the model has been silent in a response that it then finished. */
  longestSilenceMs = 0
  /** In order of arrival. Calling one makes that child look again. */
  readonly #line: (() => void)[] = []
  readonly #tickets = new Set<Ticket>()
  readonly #inFlight = new Set<Ticket>()
  #places = Infinity
  #answers = 0
  #slowdowns = 0
  #refusals = 0
  #gapMs = 0
  #refusedAt = -Infinity
  #startedAt = -Infinity
  #askedUntil = -Infinity

  /** A ticket, if nobody has to wait. */
  enterNow(): Ticket | undefined {
    return this.#line.length === 0 && this.holdMs() <= 0 && this.#hasPlace() ? this.#admit() : undefined
  }

  /**
   * Waits in line. A child that cannot wait past `deadline` goes out of turn, so that it fails only on an answer of
   * its own: the limit may have been raised. Rejects if `signal` aborts.
   */
  async enter(deadline: () => number, signal: AbortSignal): Promise<Ticket> {
    let nap = new AbortController()
    const wake = (): void => nap.abort()
    this.#line.push(wake)
    signal.addEventListener('abort', wake)
    try {
      for (;;) {
        signal.throwIfAborted()
        const patience = this.#askedUntil > deadline() ? 0 : deadline() - clock.now()
        const hold = this.#line[0] === wake ? Math.min(patience, this.holdMs()) : patience
        if (hold <= 0 && this.#hasPlace()) return this.#admit()
        nap = new AbortController()
        await clock.sleep(hold > 0 ? hold : MEMORY_MS, nap.signal)
      }
    } finally {
      signal.removeEventListener('abort', wake)
      this.#line.splice(this.#line.indexOf(wake), 1)
      this.#line[0]?.()
    }
  }

  /** False if the endpoint has slowed us down since the ticket was given, as it may while a child queues for a slot. */
  begin(ticket: Ticket): boolean {
    if (!this.#isCurrent(ticket)) return false
    this.#inFlight.add(ticket)
    for (const each of this.#inFlight) each.company = Math.max(each.company, this.#inFlight.size)
    return true
  }

  /** The model is answering. `resetMs` is set if the endpoint says that this request used up its limit. */
  served(ticket: Ticket, resetMs?: number): void {
    this.servedAt = clock.now()
    if (++this.#answers % ANSWERS_PER_PLACE === 0) this.#places += 1
    if (this.#isCurrent(ticket)) {
      this.#refusals = 0
      this.#askedUntil = -Infinity
      this.#gapMs *= GAP_DECAY
    }
    if (resetMs !== undefined) this.#slowDown(resetMs)
    this.#line[0]?.()
  }

  /** The endpoint refused a request for its rate limit. Requests that were sent together count as one. */
  limited(ticket: Ticket, waitMs = 0): void {
    if (this.#isCurrent(ticket)) {
      if (this.#refusals++ === 0) this.#gapMs = Math.min(Math.max(this.#gapMs * 2, FIRST_GAP_MS), LONGEST_MS)
      this.#refusedAt = clock.now()
    } else if (waitMs === 0) return
    this.#slowDown(waitMs)
  }

  /** The requests in flight did not fit together in the server's one context. */
  crowded({ company }: Ticket): void {
    this.#places = Math.min(this.#places, Math.max(1, Math.floor(company / 2)))
    this.#answers = 0
    this.#slowDown(0)
  }

  leave(ticket: Ticket): void {
    this.#tickets.delete(ticket)
    this.#inFlight.delete(ticket)
    this.#line[0]?.()
  }

  /** How long until the first in line may go. */
  holdMs(): number {
    const now = clock.now()
    if (now > Math.max(this.#refusedAt, this.#askedUntil) + MEMORY_MS) this.#refusals = this.#gapMs = 0
    const pause = this.#refusals > 0 ? Math.min(FIRST_PAUSE_MS * PAUSE_GROWTH ** (this.#refusals - 1), LONGEST_MS) : 0
    const next = Math.max(this.#startedAt, this.#refusedAt) + Math.max(pause, this.#gapMs)
    return Math.max(next, this.#askedUntil) - now
  }

  #slowDown(waitMs: number): void {
    this.#slowdowns += 1
    if (waitMs === 0) return
    this.#askedUntil = Math.max(this.#askedUntil, clock.now() + waitMs)
    for (const wake of this.#line) wake()
  }

  #isCurrent({ slowdowns }: Ticket): boolean {
    return slowdowns === this.#slowdowns
  }

  #hasPlace(): boolean {
    return this.#tickets.size < this.#places
  }

  #admit(): Ticket {
    const ticket = { slowdowns: this.#slowdowns, company: 0 }
    this.#startedAt = clock.now()
    this.#tickets.add(ticket)
    return ticket
  }
}
