import type { Usage } from '../contract/notice.ts'
import { roundDollars } from '../util/dollars.ts'

/** It has a cost only if both have. */
export function sumOfUsage(soFar: Usage | undefined, more: Usage): Usage {
  const cached = (soFar?.cached_input_tokens ?? 0) + (more.cached_input_tokens ?? 0)
  const costSoFar = soFar ? soFar.cost_usd : 0
  return {
    input_tokens: (soFar?.input_tokens ?? 0) + more.input_tokens,
    output_tokens: (soFar?.output_tokens ?? 0) + more.output_tokens,
    ...(cached > 0 && { cached_input_tokens: cached }),
    ...(costSoFar !== undefined &&
      more.cost_usd !== undefined && { cost_usd: roundDollars(costSoFar + more.cost_usd) }),
  }
}
