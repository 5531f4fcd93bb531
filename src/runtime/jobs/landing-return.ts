// Hands a conflict or a failed check back to the child, for a landing with `resolve`.

import type { EventOf } from '../contract/events.ts'
import type { Landing } from '../contract/notice.ts'
import type { Context } from '../contract/settings.ts'
import type { OpenLanding, Session } from '../session/state.ts'
import { quote } from '../util/text.ts'
import { describeFailure } from './check.ts'

function feedbackOn({ conflicts, check }: Landing): string {
  const merged =
    "[subagent-landing] Your branch could not land, so your parent's latest commit has been merged into your worktree."
  if (check)
    return [
      merged,
      'With it, this check fails:',
      ...describeFailure(check.command, check.output),
      'Mend the cause, without weakening the check.',
    ].join('\n')
  return [
    merged,
    'These files conflict:',
    quote((conflicts ?? []).join('\n')),
    'Edit each so that it keeps what both sides meant and has no conflict markers. One that is binary, or that a side deleted, has none: rewrite it, delete it or "git add" it. The merge is then committed for you.',
  ].join('\n')
}

/** A return counts against the limit only if the parent has not moved since: the child is not to blame for others' landings. */
export function refuseOrReturn(
  session: Session,
  { asked, returns }: OpenLanding,
  { head, refusal: outcome }: { head: string; refusal: Landing },
  { settings }: Context,
): EventOf<'landing-ended' | 'landing-returned'> {
  const tries = returns.filter((each) => each.head === head).length
  if (asked.resolve && tries < Math.max(1, settings.limits.maxCheckRounds))
    return { type: 'landing-returned', head, feedback: feedbackOn(outcome), outcome }
  const fix = asked.resolve
    ? `The agent did not mend that in ${tries} round(s). Send it a message, and land again.`
    : session.descriptor.mode === 'continuable'
      ? 'Land again with resolve, and the agent mends that.'
      : `Start an agent with this one as base, have it merge ${head.slice(0, 10)} and mend that, and land it instead.`
  return { type: 'landing-ended', outcome: { ...outcome, reason: `${outcome.reason} ${fix}` } }
}
