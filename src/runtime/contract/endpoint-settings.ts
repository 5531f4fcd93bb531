import * as z from 'zod'
import { prices } from './cost.ts'
import { count, variableName, variables } from './setting-values.ts'

/** `${NAME}`, `${NAME:-default}` or `${env:NAME}` in the value of a header. */
export const VARIABLE_REFERENCE = /\$\{(?:env:)?(\w+)(?::-([^}]*))?\}/g

export const endpoint = z.strictObject({
  api: z.enum(['anthropic', 'openai-responses', 'openai-chat', 'google', 'deepseek']).optional(),
  baseUrl: z.url({ protocol: /^https?$/ }).optional(),
  apiKeyEnv: variableName.optional(),
  /** May hold secrets: never logged. */
  headers: variables.optional(),
  contextTokens: count.optional(),
  maxOutputTokens: count.optional(),
  prices: prices.optional(),
})
export type EndpointSettings = z.infer<typeof endpoint>
export type Api = NonNullable<EndpointSettings['api']>

/** The variables that an endpoint's headers refer to. */
export function headerVariables({ headers = {} }: EndpointSettings): string[] {
  return Object.values(headers).flatMap((value) =>
    [...value.matchAll(VARIABLE_REFERENCE)].flatMap(([, name]) => name ?? []),
  )
}
