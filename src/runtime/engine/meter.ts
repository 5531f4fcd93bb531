import type { EventOf } from '../contract/events.ts'
import type { Context } from '../contract/settings.ts'
import type { Traits } from '../jobs/traits.ts'
import type { Agent } from '../store/agent.ts'
import { Pricing, type Used } from './prices.ts'
import type { Account } from './spending.ts'

/** What a request is taken to use while the day has seen none. */
const LARGE_REQUEST: Used = { usage: { input_tokens: 200_000, output_tokens: 8000 } }

const NOT_COUNTED = 'Its provider reported no usage, so limits.maxCostPerDay does not count what it spent.'

/** Prices one turn's requests, and charges them to its workspace. */
export class Meter {
  private hasCharged = false
  /** The model of a request that could not be priced. */
  private unpriced?: string

  private constructor(
    private readonly agent: Agent,
    private readonly driver: Traits,
    private readonly pricing: Pricing,
    private readonly budget: { context: Context; account: Account },
  ) {}

  static async open(agent: Agent, driver: Traits, budget: { context: Context; account: Account }): Promise<Meter> {
    return new Meter(agent, driver, await Pricing.of(driver, agent.session.descriptor, budget.context), budget)
  }

  /** What the settlement must say once the turn has completed. */
  get note(): string | undefined {
    if (this.cap === null) return undefined
    if (this.unpriced !== undefined) return this.pricing.whyNoCap(this.unpriced)
    return this.hasCharged || this.driver.inProcess ? undefined : NOT_COUNTED
  }

  /** Returns the fact with its cost, where that is known. */
  charge(fact: EventOf<'usage'>, running: string | undefined): EventOf<'usage'> {
    const { header, descriptor } = this.agent.session
    const model = fact.model ?? running ?? descriptor.provider
    const cost = this.pricing.costOf(model, fact)
    const usage = cost === undefined ? fact.usage : { ...fact.usage, cost_usd: cost }
    this.budget.account.charge({ tree: header.ancestors[0] ?? header.id, model, usage })
    this.hasCharged = true
    if (cost === undefined) this.unpriced = model
    return { ...fact, usage }
  }

  /** Why the turn may make no further request on this model. */
  whyNoMore(running: string | undefined): string | undefined {
    if (this.cap === null) return undefined
    const { account, context } = this.budget
    const model = this.unpriced ?? (this.driver.pricedByUsage ? undefined : running)
    return account.whyNoMore(context) ?? (model === undefined ? undefined : this.pricing.whyNoCap(model))
  }

  /** Holds a share of the cap for one request. Returns the release. */
  async reserve(running: string | undefined, signal: AbortSignal): Promise<() => void> {
    if (this.cap === null || running === undefined) return () => {}
    return this.budget.account.reserve(this.cap, this.pricing.costOf(running, LARGE_REQUEST) ?? 0, signal)
  }

  private get cap(): number | null {
    return this.budget.context.settings.limits.maxCostPerDay
  }
}
