// What a model request costs: by the user's own prices, or else by a price list that ships with us.

import type { PriceSource, Prices, Rates } from '../contract/cost.ts'
import type { Descriptor, EventOf } from '../contract/events.ts'
import { settingsPlace } from '../contract/extension-form.ts'
import type { Context } from '../contract/settings.ts'
import type { Traits } from '../jobs/traits.ts'
import { roundDollars } from '../util/dollars.ts'

type PriceList = typeof import('@pydantic/genai-prices')
export type Used = Pick<EventOf<'usage'>, 'usage' | 'cacheWriteTokens'>

/** The prices of the models that one agent may run on. */
export class Pricing {
  private constructor(
    private readonly list: PriceList,
    private readonly sourceOf: (model: string) => PriceSource & { rates?: Rates },
  ) {}

  static async of({ priceSources }: Traits, { provider }: Descriptor, context: Context): Promise<Pricing> {
    const { prices } = context.settings.providers[provider] ?? {}
    const fromProvider = (model: string): PriceSource => {
      // Programs that reach several vendors name a model as vendor/id.
      const [, vendor, id = model] = /^([^/]+)\/(.+)$/.exec(model) ?? []
      const setting = `"providers.${provider}.prices" in ${settingsPlace(context)}`
      return { id, vendor, setting }
    }
    const list = await import('@pydantic/genai-prices')
    return new Pricing(list, (model) => {
      const source = priceSources.get(model) ?? fromProvider(model)
      const names = [model, source.id]
      return { ...source, rates: ratesFor(names, source.prices) ?? ratesFor(names, prices) }
    })
  }

  /** In dollars: by the user's prices, else as the driver reports it, else by the list. Undefined if none knows. */
  costOf(model: string, used: Used): number | undefined {
    const source = this.sourceOf(model)
    const cost = source.rates ? byOwnRates(source.rates, used) : (used.usage.cost_usd ?? this.byList(source, used))
    return cost === undefined ? undefined : roundDollars(cost)
  }

  /** Why a cap on cost cannot hold for this model, and the fix. */
  whyNoCap(model: string): string | undefined {
    if (this.costOf(model, { usage: { input_tokens: 1, output_tokens: 1 } }) !== undefined) return undefined
    const { id, setting } = this.sourceOf(model)
    return `The price of ${JSON.stringify(model)} is not known, so limits.maxCostPerDay could not bound it. Set ${setting} to {"models": {${JSON.stringify(id)}: {"input": …, "output": …}}}, in dollars per million tokens (0 for a free model), or choose another model.`
  }

  private byList({ id, url, vendor }: PriceSource, used: Used): number | undefined {
    const { calcPrice, findProvider } = this.list
    const providerId = (url && findProvider({ providerApiUrl: url })?.id) ?? vendor
    // A server that the list does not know may charge anything for a well-known model, or nothing.
    if (url !== undefined && providerId === undefined) return undefined
    const tokens = billedTokens(used)
    if (Object.values(tokens).some((count) => count < 0)) return undefined
    const found = calcPrice(tokens, id, { providerId })
    // The list has entries with no price at all, which it counts as free.
    return found && Object.keys(found.model_price).length > 0 ? found.total_price : undefined
  }
}

/** `names` are those of one model, the most exact first. */
function ratesFor(names: readonly string[], { models = {}, input, output, ...cache }: Prices = {}): Rates | undefined {
  const named = new Map(Object.entries(models))
  const own = names.map((name) => named.get(name)).find(Boolean)
  return own ?? (input === undefined || output === undefined ? undefined : { input, output, ...cache })
}

type Tokens = Record<`${'input' | 'output' | 'cache_read' | 'cache_write'}_tokens`, number>

/** Some servers report parts that exceed their whole, on which the list would throw. */
function billedTokens({ usage, cacheWriteTokens = 0 }: Used): Tokens {
  const { input_tokens, output_tokens, cached_input_tokens = 0 } = usage
  const cache_read_tokens = Math.min(cached_input_tokens, input_tokens)
  const cache_write_tokens = Math.min(cacheWriteTokens, input_tokens - cache_read_tokens)
  return { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens }
}

function byOwnRates({ input, output, cachedInput = input, cacheWrite = input }: Rates, used: Used): number {
  const { input_tokens, output_tokens, cache_read_tokens: read, cache_write_tokens: written } = billedTokens(used)
  const prompt = (input_tokens - read - written) * input + read * cachedInput + written * cacheWrite
  return (prompt + output_tokens * output) / 1e6
}
