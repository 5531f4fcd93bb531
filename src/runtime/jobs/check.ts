// Runs a child's `check`, and words a failure for it.

import { messageOf } from '../contract/errors.ts'
import type { EventOf } from '../contract/events.ts'
import type { CommandOutcome } from '../contract/sandbox.ts'
import type { Context } from '../contract/settings.ts'
import type { Session } from '../session/state.ts'
import { quote } from '../util/text.ts'
import { withoutSecrets } from '../contract/diagnostic.ts'
import type { Toolkit } from './toolkit.ts'
import { withoutByProducts } from './worktree.ts'
import type { CommandSite, Site } from './worktree-setup.ts'

/** Nothing if it was stopped. A test suite is as heavy as an external program, so it takes such a slot. */
export async function runCheck(command: string, cwd: string, site: CommandSite): Promise<CommandOutcome | undefined> {
  const { sandboxes, context, sandbox, grants, depth, signal } = site
  const problem = sandboxes.whyNoCommands({ cwd, sandbox, context })
  if (problem !== undefined) return { passed: false, output: `It could not run, because ${problem}` }
  const seconds = context.settings.limits.maxTurnSeconds
  const run = (): Promise<CommandOutcome> =>
    site.during({ for: 'check', command }, (print) =>
      sandboxes.run({ command, cwd, sandbox, context, grants, depth, seconds, signal, print }),
    )
  try {
    const { passed, output } = await site.inSlot(run)
    return { passed, output: withoutSecrets(output, context) }
  } catch (error) {
    return signal.aborted ? undefined : { passed: false, output: `It could not run: ${messageOf(error)}` }
  }
}

/** Runs a child's check where it works. Nothing if it was stopped. */
export async function check(
  { sandboxes }: Toolkit,
  { session, ...site }: Site & { session: Session },
): Promise<EventOf<'checked'> | undefined> {
  const { check: command = '', cwd } = session.descriptor
  const outcome = await withoutByProducts(session.worktree, site.context.env, () =>
    runCheck(command, cwd, { ...site, sandboxes }),
  )
  return outcome && checkedEvent(session, command, outcome, site.context)
}

export function describeFailure(command: string, output: string): string[] {
  return [quote(command), 'The end of its output:', quote(output)]
}

/** With `feedback` if the failure goes back to the child. */
function checkedEvent(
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
