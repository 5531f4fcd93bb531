// What a model request costs: by the user's own prices, or else by a price list that ships with us.

import type { PriceSource, Prices } from '../contract/cost.ts'
import type { Descriptor, EventOf } from '../contract/events.ts'
import type { Driver } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { roundDollars } from '../util/dollars.ts'

type PriceList = typeof import('@pydantic/genai-prices')
export type Used = Pick<EventOf<'usage'>, 'usage' | 'cacheWriteTokens'>

/** The prices of the models that one agent may run on. */
export class Pricing {
  private constructor(
    private readonly list: PriceList,
    private readonly sourceOf: (model: string) => PriceSource,
  ) {}

  static async of(driver: Driver, { provider }: Descriptor, context: Context): Promise<Pricing> {
    const { prices } = context.settings.providers[provider] ?? {}
    const fromProvider = (model: string): PriceSource => {
      // Programs that reach several vendors name a model as vendor/id.
      const [, vendor, id = model] = /^([^/]+)\/(.+)$/.exec(model) ?? []
      const setting = `"providers.${provider}.prices" in ${context.settingsFile}`
      return { id, vendor, setting }
    }
    const list = await import('@pydantic/genai-prices')
    return new Pricing(list, (model) => {
      const source = driver.priceSource?.(model, context) ?? fromProvider(model)
      return { ...source, prices: source.prices ?? prices }
    })
  }

  /** In dollars: by the user's prices, else as the driver reports it, else by the list. Undefined if none knows. */
  costOf(model: string, used: Used): number | undefined {
    const source = this.sourceOf(model)
    const cost = source.prices ? byOwnPrices(source.prices, used) : (used.usage.cost_usd ?? this.byList(source, used))
    return cost === undefined ? undefined : roundDollars(cost)
  }

  /** Why a cap on cost cannot hold for this model, and the fix. */
  whyNoCap(model: string): string | undefined {
    if (this.costOf(model, { usage: { input_tokens: 1, output_tokens: 1 } }) !== undefined) return undefined
    return `The price of ${JSON.stringify(model)} is not known, so limits.maxCostPerDay could not bound it. Set ${this.sourceOf(model).setting} to {"input": …, "output": …}, in dollars per million tokens (0 for a free model), or choose another model.`
  }

  private byList({ id, url, vendor }: PriceSource, { usage, cacheWriteTokens = 0 }: Used): number | undefined {
    const { calcPrice, findProvider } = this.list
    const providerId = (url && findProvider({ providerApiUrl: url })?.id) ?? vendor
    // A server that the list does not know may charge anything for a well-known model, or nothing.
    if (url !== undefined && providerId === undefined) return undefined
    // The list throws on parts that exceed their whole, which some servers report.
    const cached = Math.min(usage.cached_input_tokens ?? 0, usage.input_tokens)
    const tokens = {
      input_tokens: usage.input_tokens,
      output_tokens: usage.output_tokens,
      cache_read_tokens: cached,
      cache_write_tokens: Math.min(cacheWriteTokens, usage.input_tokens - cached),
    }
    if (Object.values(tokens).some((count) => count < 0)) return undefined
    const found = calcPrice(tokens, id, { providerId })
    // The list has entries with no price at all, which it counts as free.
    return found && Object.keys(found.model_price).length > 0 ? found.total_price : undefined
  }
}

function byOwnPrices({ input, output, cachedInput = input }: Prices, { usage }: Used): number {
  const cached = Math.min(usage.cached_input_tokens ?? 0, usage.input_tokens)
  return ((usage.input_tokens - cached) * input + cached * cachedInput + usage.output_tokens * output) / 1e6
}
