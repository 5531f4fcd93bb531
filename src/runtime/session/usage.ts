import { type Usage, usageOf } from '../contract/notice.ts'
import { roundDollars } from '../util/dollars.ts'

/** It has a cost only if both have. */
export function sumOfUsage(soFar: Usage | undefined, more: Usage): Usage {
  const costSoFar = soFar ? soFar.cost_usd : 0
  return {
    ...usageOf(
      (soFar?.input_tokens ?? 0) + more.input_tokens,
      (soFar?.output_tokens ?? 0) + more.output_tokens,
      (soFar?.cached_input_tokens ?? 0) + (more.cached_input_tokens ?? 0),
    ),
    ...(costSoFar !== undefined &&
      more.cost_usd !== undefined && { cost_usd: roundDollars(costSoFar + more.cost_usd) }),
  }
}
