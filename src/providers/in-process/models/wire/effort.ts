// How each API is told an effort. Models differ in what they take, and an id need not say which model it is, so there
// is a list to try in order.

import type { Effort } from '../../../../runtime/contract/settings.ts'
import type { ModelChoice } from '../endpoint/choice.ts'

/** Either a level in the API's own words, or a number of tokens to think in. */
export interface Reasoning {
  level?: Effort | 'xhigh' | 'none'
  budget?: number
}

/** The largest is the most that every Gemini and Claude model with a budget takes. */
const BUDGETS: Record<Effort, number> = { low: 2048, medium: 8192, high: 16_384, max: 24_576 }
const SMALLEST_BUDGET = 1024

/** The generations from before levels. */
const TAKES_BUDGET = /claude-([a-z]+-)?(3|4(?![.-][6-9]\b))|gemini-2/
const OPENAI_WITHOUT_REASONING = /^(gpt-[34]|gpt-5-chat|chatgpt-)/
const OPENAI_UP_TO_HIGH = /^(o\d|gpt-oss|gpt-5(\.1)?(?!\.|-codex-max))/
const OPENAI_UP_TO_XHIGH = /^gpt-5\.[1-5]\b/

export function isOpenAiReasoner(id: string): boolean {
  return /^(o\d|gpt-([5-9]|\d\d\b))/.test(id) && mayReason(id)
}

export function mayReason(id: string): boolean {
  return !OPENAI_WITHOUT_REASONING.test(id)
}

/** Servers that only imitate a vendor's API often ignore an effort without a word. */
export function mayIgnoreEffort({ id, endpoint: { api } }: ModelChoice): boolean {
  if (api === 'anthropic') return !id.includes('claude')
  return api === 'openai-chat' || (api === 'openai-responses' && !isOpenAiReasoner(id))
}

/** The nearest to the effort comes first. Empty if none is asked for, or the model is known to have none. */
export function waysToReason({ id, endpoint, effort }: ModelChoice): Reasoning[] {
  if (effort === undefined) return []
  const levels = (...forMax: Reasoning['level'][]): Reasoning[] =>
    (effort === 'max' ? forMax : [effort]).map((level) => ({ level }))
  // Thinking counts against the limit on output, and must leave room for the answer.
  const budget = Math.min(BUDGETS[effort], Math.floor((endpoint.maxOutputTokens ?? Infinity) / 2))
  const budgets = budget < SMALLEST_BUDGET ? [] : [{ budget }]

  switch (endpoint.api) {
    case 'anthropic':
      return TAKES_BUDGET.test(id) ? budgets : [...levels('max', 'high'), ...budgets]
    case 'google':
      return TAKES_BUDGET.test(id) ? budgets : [...levels('high'), ...budgets]
    case 'deepseek':
      return levels('max')
    case 'openai-chat':
    case 'openai-responses':
      break
  }
  if (endpoint.fitsEffort) return levels('xhigh', 'high')
  if (!mayReason(id)) return []
  if (OPENAI_UP_TO_HIGH.test(id)) return levels('high')
  return OPENAI_UP_TO_XHIGH.test(id) ? levels('xhigh', 'high') : levels('max', 'xhigh', 'high')
}
