// Holds what a child asks us to do outside Claude Code to the user's rules, which only Claude Code applies.

import type { Errand, Launch, Turn } from '../../runtime/contract/provider.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { policyOf } from '../policy.ts'
import { recordDenied, whyRulesWouldBeLost } from '../subprocess/lost-rules.ts'
import type { DenyRules } from './rules.ts'
import { withheldBy } from './withheld.ts'

export async function whyNoErrand(
  errand: Errand,
  rules: DenyRules,
  launch: Launch,
  turn: Turn,
): Promise<string | undefined> {
  const why = await causeOf(errand, rules, launch, turn.signal)
  if (why) recordDenied(turn, errand)
  return why
}

async function causeOf(
  errand: Errand,
  rules: DenyRules,
  { descriptor, sandbox, context }: Launch,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { kind, what } = errand
  const byCommand = kind === 'check' ? rules.whyNoCommand(what) : undefined
  if (byCommand) return byCommand
  const { unreadable, unwritable } = await withheldBy(rules, signal)
  if (kind === 'file') {
    const isDenied = rules.whyNoTool('Read') !== undefined || unreadable.some((path) => isWithin(path, what))
    return isDenied ? "the user's settings deny reading it. Leave it out." : undefined
  }
  // A rule adds nothing where our sandbox says the same, as for ~/.ssh.
  const policy = policyOf({ cwd: descriptor.cwd, sandbox, context })
  const exposed =
    unreadable.find((path) => policy.whyHidden(path) === undefined) ??
    unwritable.find((path) => policy.write(path).why === undefined)
  return exposed && whyRulesWouldBeLost(errand, `The user's Claude Code settings close ${exposed}`, descriptor)
}
