import * as z from 'zod'
import { count, variableName, variables } from './setting-values.ts'

const dollarsPerMillionTokens = z.number().nonnegative()

export const endpoint = z.strictObject({
  api: z.enum(['anthropic', 'openai-responses', 'openai-chat', 'google', 'deepseek']).optional(),
  baseUrl: z.url({ protocol: /^https?$/ }).optional(),
  apiKeyEnv: variableName.optional(),
  /** May hold secrets: never logged. */
  headers: variables.optional(),
  contextTokens: count.optional(),
  maxOutputTokens: count.optional(),
  prices: z
    .strictObject({
      input: dollarsPerMillionTokens,
      output: dollarsPerMillionTokens,
      cachedInput: dollarsPerMillionTokens.optional(),
    })
    .optional(),
})
export type EndpointSettings = z.infer<typeof endpoint>
