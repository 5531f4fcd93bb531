// Runs a child's `check`, and words a failure for it.

import { messageOf } from '../contract/errors.ts'
import type { EventOf } from '../contract/events.ts'
import type { CommandOutcome } from '../contract/sandbox.ts'
import type { Context } from '../contract/settings.ts'
import type { Session } from '../session/state.ts'
import { quote } from '../util/text.ts'
import { withoutSecrets } from './diagnostic.ts'
import { type Slots, whileHolding } from './slots.ts'
import type { CommandSite } from './worktree-setup.ts'

/** Nothing if it was stopped. A test suite is as heavy as an external program, so it takes such a slot. */
export async function runCheck(
  command: string,
  cwd: string,
  site: CommandSite,
  slots: Slots,
): Promise<CommandOutcome | undefined> {
  const { sandboxes, context, sandbox, grants, depth, signal, live } = site
  const problem = sandboxes.whyNoCommands({ cwd, sandbox, context })
  if (problem !== undefined) return { passed: false, output: `It could not run, because ${problem}` }
  const seconds = context.settings.limits.maxTurnSeconds
  const run = (): Promise<CommandOutcome> =>
    live.during({ for: 'check', command }, (print) =>
      sandboxes.run({ command, cwd, sandbox, context, grants, depth, seconds, signal, print }),
    )
  try {
    const slot = slots.take('maxExternal', context)
    const { passed, output } = await live.during({ for: 'slot', cause: slot.cause }, () =>
      whileHolding(slot, signal, run),
    )
    return { passed, output: withoutSecrets(output, context) }
  } catch (error) {
    return signal.aborted ? undefined : { passed: false, output: `It could not run: ${messageOf(error)}` }
  }
}

export function describeFailure(command: string, output: string): string[] {
  return [quote(command), 'The end of its output:', quote(output)]
}

/** With `feedback` if the failure goes back to the child. */
export function checkedEvent(
  { tally }: Session,
  command: string,
  outcome: CommandOutcome,
  { settings }: Context,
): EventOf<'checked'> {
  const left = settings.limits.maxCheckRounds - tally.check.rounds
  if (outcome.passed || left <= 0) return { type: 'checked', ...outcome }
  const feedback = [
    '[subagent-check] Your work is not done: this check failed.',
    ...describeFailure(command, outcome.output),
    `Mend the cause, without weakening the check, and give your whole answer again. It runs up to ${left} more time(s).`,
  ]
  return { type: 'checked', ...outcome, feedback: feedback.join('\n') }
}
