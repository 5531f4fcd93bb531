// Adds up model requests, keeping those without a price apart.

import type { Spent } from '../contract/cost.ts'
import { type Usage, usageOf } from '../contract/notice.ts'
import { roundDollars } from '../util/dollars.ts'

export const NOTHING: Spent = { requests: 0, unpriced_requests: 0, input_tokens: 0, output_tokens: 0 }

export function plus(spent: Spent, { input_tokens, output_tokens, cached_input_tokens = 0, cost_usd }: Usage): Spent {
  return {
    ...spent,
    requests: spent.requests + 1,
    ...usageOf(
      spent.input_tokens + input_tokens,
      spent.output_tokens + output_tokens,
      (spent.cached_input_tokens ?? 0) + cached_input_tokens,
    ),
    ...(cost_usd === undefined
      ? { unpriced_requests: spent.unpriced_requests + 1 }
      : { cost_usd: roundDollars((spent.cost_usd ?? 0) + cost_usd) }),
  }
}
