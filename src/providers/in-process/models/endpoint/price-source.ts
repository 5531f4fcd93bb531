import type { PriceSource } from '../../../../runtime/contract/cost.ts'
import { settingsPlace } from '../../../../runtime/contract/extension-form.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { chooseModel } from './choice.ts'

/** The price list knows the vendors by the names of our built-in endpoints, which may lead to them through a gateway. */
const VENDORS = ['anthropic', 'openai', 'google', 'deepseek', 'openrouter']

export function priceSource(model: string, context: Context): PriceSource {
  const { id, endpoint } = chooseModel(context, { stored: model })
  return {
    id,
    prices: context.settings.endpoints[endpoint.name]?.prices,
    setting: `"endpoints.${endpoint.name}.prices" in ${settingsPlace(context)}`,
    url: endpoint.baseUrl,
    vendor: VENDORS.find((vendor) => vendor === endpoint.name),
  }
}
