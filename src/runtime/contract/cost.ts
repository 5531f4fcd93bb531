import * as z from 'zod'
import type { Usage } from './notice.ts'

const dollarsPerMillionTokens = z.number().nonnegative()

const rates = z.strictObject({
  input: dollarsPerMillionTokens,
  output: dollarsPerMillionTokens,
  cachedInput: dollarsPerMillionTokens.optional(),
  cacheWrite: dollarsPerMillionTokens.optional(),
})
export type Rates = z.infer<typeof rates>

/** The rates of the models that it names, and those of all others. */
export const prices = rates
  .partial()
  .extend({ models: z.record(z.string(), rates).optional() })
  .refine(
    ({ models, ...others }) => rates.safeParse(others).success || (models && Object.keys(others).length === 0),
    'needs both "input" and "output", or only "models"',
  )
export type Prices = z.infer<typeof prices>

/** Where to look for the price of a model. */
export interface PriceSource {
  /** The model's id, as its vendor spells it. */
  id: string
  /** The user's own, which win over the price list. */
  prices?: Prices
  /** Where the user sets them, worded for a refusal. */
  setting: string
  /** Who serves it. The address counts first. With neither, it is the maker that the id suggests. */
  url?: string
  vendor?: string
}

/** `cost_usd` is that of the requests whose price is known. It is absent if there are none. */
export interface Spent extends Usage {
  requests: number
  unpriced_requests: number
}

export interface CostReport {
  workspace: string
  total: Spent
  days: ({ day: string } & Spent)[]
  models: ({ model: string } & Spent)[]
  /** `label` is absent for a tree that was removed. */
  trees: ({ agent_id: string; label?: string } & Spent)[]
}
