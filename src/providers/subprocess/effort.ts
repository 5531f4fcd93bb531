import type { Effort } from '../../runtime/contract/settings.ts'

/** Nearest first. Codex's levels above `max` are left out: they change how it works, not how hard it reasons. */
export const NEAREST_LEVELS: Record<Effort, string[]> = {
  low: ['low', 'minimal', 'medium', 'high'],
  medium: ['medium', 'high', 'low'],
  high: ['high', 'xhigh', 'medium', 'max'],
  max: ['max', 'xhigh', 'high', 'medium'],
}

/** The level that stands for `effort` among those that a model offers. */
export function nearestLevel(effort: Effort, offered: readonly string[]): string | undefined {
  return NEAREST_LEVELS[effort].find((level) => offered.includes(level))
}

/** For the settlement, where a child runs at another level than was asked. `max` only asks for the highest. */
export function levelNotes(effort: Effort, level: string): string[] {
  return effort === level || effort === 'max' ? [] : [`Its model has no effort "${effort}", so it ran at "${level}".`]
}
