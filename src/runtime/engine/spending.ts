// Counts what each workspace spends in a day, and holds it to `maxCostPerDay`.

import { EventEmitter, once } from 'node:events'
import { Refusal } from '../contract/errors.ts'
import type { Descriptor } from '../contract/events.ts'
import { type Context, describeLimit } from '../contract/settings.ts'
import { modelsOf, type Traits } from '../jobs/traits.ts'
import { type Charge, Ledger } from '../store/ledger.ts'
import { type Store, workspaceKeyOf } from '../store/store.ts'
import { dayOf } from '../util/day.ts'
import { DISK_RETRY_MS } from '../util/disk-room.ts'
import { formatDollars, roundDollars } from '../util/dollars.ts'
import { isDiskFull, isShortage } from '../util/errno.ts'
import { Pricing } from './prices.ts'

interface Day {
  name: string
  dollars: number
  /** The cost of its dearest request. */
  dearest?: number
}

/** One workspace's spending. */
export class Account {
  private day?: Day
  private readonly unwritten: [day: string, entry: Charge][] = []
  private readonly reservations = new Set<{ dollars: number }>()
  private readonly releases = new EventEmitter().setMaxListeners(0)

  constructor(
    readonly ledger: Ledger,
    private readonly warn: (error: unknown) => void,
  ) {}

  charge(entry: Charge): void {
    const today = this.today()
    count(today, entry)
    if (this.unwritten.push([today.name, entry]) === 1) this.write(this.warn)
  }

  /** The response is paid for, so a disk that refuses must not cost that too. Its charge is written later. */
  private write(warn?: (error: unknown) => void): void {
    try {
      for (let next = this.unwritten[0]; next; next = this.unwritten[0]) {
        this.ledger.append(...next)
        this.unwritten.shift()
      }
    } catch (error) {
      warn?.(error)
      if (isDiskFull(error) || isShortage(error)) setTimeout(() => this.write(), DISK_RETRY_MS).unref()
      else this.unwritten.length = 0
    }
  }

  /** For when its ledger has gained or lost files. */
  reread(): void {
    this.day = undefined
  }

  /** Why nothing more may be spent today. */
  whyNoMore(context: Context): string | undefined {
    const cap = context.settings.limits.maxCostPerDay
    if (cap === null || this.today().dollars < cap) return undefined
    return `This workspace has spent ${formatDollars(this.today().dollars)} today, which reaches ${describeLimit('maxCostPerDay', context)}. Go on tomorrow, or the user can raise it.`
  }

  /**
   * Waits until the requests in flight could not use up the cap between them, so that a crowd passes it by about one
   * request. Each is taken to cost as much as the day's dearest, or `guess` before the first. Returns the release.
   */
  async reserve(cap: number, guess: number, signal: AbortSignal): Promise<() => void> {
    const held = (): number => [...this.reservations].reduce((sum, { dollars }) => sum + dollars, 0)
    while (this.reservations.size > 0 && this.today().dollars + held() >= cap)
      await once(this.releases, 'release', { signal })
    const reservation = { dollars: this.today().dearest ?? guess }
    this.reservations.add(reservation)
    return () => {
      this.reservations.delete(reservation)
      this.releases.emit('release')
    }
  }

  private today(): Day {
    const name = dayOf(new Date())
    if (this.day?.name === name) return this.day
    const day = { name, dollars: 0 }
    for (const entry of this.ledger.read(name)) count(day, entry)
    return (this.day = day)
  }
}

function count(day: Day, { usage: { cost_usd: cost } }: Charge): void {
  if (cost === undefined) return
  day.dollars = roundDollars(day.dollars + cost)
  day.dearest = Math.max(day.dearest ?? 0, cost)
}

export class Spending {
  private readonly accounts = new Map<string, Account>()

  constructor(
    private readonly store: Store,
    private readonly warn: (error: unknown) => void,
  ) {}

  of({ workspace }: Context): Account {
    const key = workspaceKeyOf(workspace)
    const account = this.accounts.get(key) ?? new Account(new Ledger(this.store.ledgerOf(key)), this.warn)
    this.accounts.set(key, account)
    return account
  }

  /** Refuses new work that a cap forbids, or could not bound. */
  async admit(driver: Traits, descriptor: Descriptor, context: Context): Promise<void> {
    if (context.settings.limits.maxCostPerDay === null) return
    const spent = this.of(context).whyNoMore(context)
    if (spent !== undefined) throw new Refusal('LIMIT_EXCEEDED', spent)
    if (descriptor.model === undefined || driver.pricedByUsage) return
    const pricing = await Pricing.of(driver, descriptor, context)
    // Otherwise a fallback's want of a price would come to light only in an outage.
    const unpriced = modelsOf(driver, descriptor, context)
      .map((model) => pricing.whyNoCap(model))
      .find(Boolean)
    if (unpriced !== undefined) throw new Refusal('BAD_CONFIG', unpriced)
  }
}
