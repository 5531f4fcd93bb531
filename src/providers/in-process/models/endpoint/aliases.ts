// Claude Code's short names for models, such as `haiku`, which its agent files are full of.

import { MODEL_ALIASES } from '../../../../runtime/contract/example-model.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'

/** The built-in endpoint on which they resolve. */
export const ALIAS_ENDPOINT = 'anthropic'

const IDS = new Map(Object.entries(MODEL_ALIASES))

const variableOf = (alias: string): string => `ANTHROPIC_DEFAULT_${alias.toUpperCase()}_MODEL`

export const ALIAS_VARIABLES = [...IDS.keys()].map(variableOf)

/**
 * `usualId` is the default model's, if that is on the same endpoint. It shows how the endpoint names its models: many
 * speak Anthropic's format and have other makers' models, or other ids for Claude.
 */
export function idOfAlias(name: string, env: Context['env'], usualId?: string): string | undefined {
  const alias = name.toLowerCase()
  if (!IDS.has(alias)) return undefined
  const pinned = env[variableOf(alias)]?.trim()
  // Claude Code's mark for a long context is no part of the id.
  if (pinned) return pinned.replace(/\[1m\]$/i, '')
  if (usualId === undefined || IDS.has(usualId)) return IDS.get(alias)
  if (usualId.includes(alias)) return usualId
  return usualId.startsWith('claude') ? IDS.get(alias) : undefined
}
