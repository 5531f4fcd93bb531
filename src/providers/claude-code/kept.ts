// What a child keeps of the user's Claude Code settings. They are read for each turn, so a change holds from the next.

import type { JsonObject } from '../../runtime/contract/events.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { homeOf } from '../../runtime/util/paths.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import type { Withheld } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'
import { guidanceFor, type TurnGuidance } from './guidance.ts'
import { preferencesOf } from './preferences.ts'
import { DenyRules } from './rules.ts'
import type { Sdk } from './sdk.ts'
import { readSettings, type Settings } from './settings-files.ts'
import { withheldBy } from './withheld.ts'

/** A repository must not be able to fill its reader's context with notes. */
const MAX_NOTES = 5

export interface Kept {
  /** Settings for Claude Code. */
  preferences: JsonObject
  rules: DenyRules
  /** What the rules cover as the turn begins. */
  withheld: Withheld
  guidance: TurnGuidance
}

function rulesOf(settings: Settings, launch: Launch): DenyRules {
  const { env, settings: ours } = launch.context
  return new DenyRules(settings, homeOf(env), () => [
    ...ours.writableRoots.map(realPathOrSelf),
    ...launch.grants().write,
  ])
}

export async function readRules(launch: Launch, sdk: Sdk): Promise<DenyRules> {
  return rulesOf(await readSettings(launch.descriptor, launch.context, sdk), launch)
}

export async function keptSettings(launch: Launch, sdk: Sdk, turn: Turn): Promise<Kept> {
  const { descriptor, context } = launch
  const settings = await readSettings(descriptor, context, sdk)
  const rules = rulesOf(settings, launch)
  const { settings: preferences, notes } = preferencesOf(settings.files, context)
  for (const text of [...notes, ...rules.notes].slice(0, MAX_NOTES))
    turn.record({ type: 'note', text: ellipsize(oneLine(text), 400) })
  const withheld = await withheldBy(rules, turn.signal)
  return { preferences, rules, withheld, guidance: await guidanceFor(launch, { rules, withheld }, turn) }
}
