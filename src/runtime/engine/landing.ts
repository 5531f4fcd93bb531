// Lands a child's branch. Each step is in the log before it changes anything, so a restart can tell what happened.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf } from '../contract/errors.ts'
import type { Event, EventOf, Span, Worktree } from '../contract/events.ts'
import type { Landing } from '../contract/notice.ts'
import { importCommit, tidyClone } from '../git/clone.ts'
import { diffOf } from '../git/diff.ts'
import { fastForward, hasMoved } from '../git/fast-forward.ts'
import { type Environment, type Git, gitInCheckout, gitInRepository } from '../git/git.ts'
import { seriesIn } from '../git/merge.ts'
import { commitOf, currentBranch, gitDirectory } from '../git/queries.ts'
import { removeWorktree } from '../git/worktree.ts'
import type { OpenLanding, Session } from '../session/session.ts'
import { quote } from '../util/text.ts'
import { describeFailure } from './check.ts'
import { mergeAndCheck, notLanded, uncommittedInTheWay } from './landing-merge.ts'
import type { Slots } from './slots.ts'
import type { CommitOutcome } from './worktree.ts'
import type { CommandSite } from './worktree-setup.ts'

export interface LandingJob {
  session: Session
  worktree: Worktree
  landing: OpenLanding
  env: Environment
  log: (event: Event) => Promise<void>
  /** Resolves when the log is on disk. False if it is damaged, and so would not tell a restart anything. */
  sync(): Promise<boolean>
}

/** Nothing if the parent has moved meanwhile, and it must be tried again. */
type Ending = EventOf<'landing-ended' | 'landing-returned'> | undefined

export function ended(outcome: Landing): EventOf<'landing-ended'> {
  return { type: 'landing-ended', outcome }
}

async function begin(
  job: LandingJob,
  started: Omit<EventOf<'landing-started'>, 'type' | 'diff'>,
  span: Span | undefined,
): Promise<void> {
  const diff = span
    ? await diffOf(await gitInRepository(job.worktree.repository, job.env), span)
    : { text: '', files: [] }
  await job.log({ type: 'landing-started', ...started, diff })
  if (!(await job.sync())) throw new Error('its log is damaged')
}

/** The landing has happened, whether or not its worktree can be removed. */
async function clearAway(
  { worktree, env, log }: LandingJob,
  { outcome, keep }: Pick<EventOf<'landing-started'>, 'outcome' | 'keep'>,
): Promise<Ending> {
  const note = (text: string): Promise<void> => log({ type: 'note', text })
  if (keep)
    await note(
      `Its worktree and branch are kept for the work that is only in ${worktree.path}. Discard it to delete them.`,
    )
  else
    await removeWorktree(worktree, env).catch((error) =>
      note(`${worktree.path} or its branch could not be removed (${messageOf(error)}).`),
    )
  return ended(outcome)
}

export async function discard(job: LandingJob, { span }: CommitOutcome): Promise<Ending> {
  const { checkout } = job.landing.asked
  const from = await commitOf(await gitInCheckout(checkout, job.env), 'HEAD')
  await importCommit(checkout, from, job.env)
  const started = { from, outcome: { landed: false, discarded: true }, keep: false } as const
  await begin(job, started, span ?? job.session.span)
  return clearAway(job, started)
}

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
    'Edit each so that it keeps what both sides meant and has no conflict markers. The merge is then committed for you.',
  ].join('\n')
}

/** A return counts against the limit only if the parent has not moved since: the child is not to blame for others' landings. */
function refuseOrReturn(
  { landing: { asked, returns }, session }: LandingJob,
  head: string,
  outcome: Landing,
  maxRounds: number,
): Ending {
  const tries = returns.filter((each) => each.head === head).length
  if (asked.resolve && tries < Math.max(1, maxRounds))
    return { type: 'landing-returned', head, feedback: feedbackOn(outcome), outcome }
  const fix = asked.resolve
    ? `The agent did not mend that in ${tries} round(s). Send it a message, and land again.`
    : session.descriptor.mode === 'continuable'
      ? 'Land again with resolve, and the agent mends that.'
      : 'Start an agent with this one as base, and land that with resolve.'
  return ended({ ...outcome, reason: `${outcome.reason} ${fix}` })
}

async function whyBusy(parent: Git, checkout: string): Promise<string | undefined> {
  const directory = await gitDirectory(parent)
  const isIn = (file: string): boolean => existsSync(join(directory, file))
  const doing = seriesIn(directory) ?? (isIn('MERGE_HEAD') ? 'a merge' : isIn('BISECT_LOG') ? 'a bisect' : undefined)
  return doing && `${checkout} is in the middle of ${doing}. Finish or abort that, and land again.`
}

/** One try at a merge or a squash. The caller holds the repository's place in the queue. */
export async function tryLanding(
  job: LandingJob,
  { span, holdsMore: keep = false }: CommitOutcome & { span: Span },
  site: CommandSite,
  slots: Slots,
): Promise<Ending> {
  const { session, worktree, env } = job
  const { asked } = job.landing
  const { checkout } = asked
  const parent = await gitInCheckout(checkout, env)
  const busy = await whyBusy(parent, checkout)
  if (busy !== undefined) return ended(notLanded(busy))
  const position = (): Promise<[string, string | undefined]> =>
    Promise.all([commitOf(parent, 'HEAD'), currentBranch(parent)])
  const [head, into] = await position()
  await importCommit(checkout, head, env)

  const merged = await mergeAndCheck({ session, worktree, asked, parent, head, tip: span.tip, site, slots })
  site.signal.throwIfAborted()
  if ((await position()).join() !== [head, into].join()) return undefined
  if ('refusal' in merged) {
    const { maxCheckRounds } = site.context.settings.limits
    return merged.isMendable ? refuseOrReturn(job, head, merged.refusal, maxCheckRounds) : ended(merged.refusal)
  }
  const { commit, check } = merged
  const move = { checkout, from: head, commit }
  const inTheWay = await uncommittedInTheWay(parent, move)
  if (inTheWay) return ended(inTheWay)
  const started = { from: head, outcome: { landed: true, commit, into, check }, keep }
  await begin(job, started, span)
  tidyClone(checkout)
  await fastForward(parent, move)
  return clearAway(job, started)
}

/** Ends a landing that a crash cut off after it had started. Nothing if it had not happened yet. */
export async function recoverLanding(job: LandingJob, started: NonNullable<OpenLanding['started']>): Promise<Ending> {
  const { checkout } = job.landing.asked
  const { from, outcome, at } = started
  const { commit, into } = outcome
  if (commit === undefined) return clearAway(job, started)
  tidyClone(checkout)
  const git = await gitInCheckout(checkout, job.env)
  return (await hasMoved(git, { checkout, from, commit, into }, at)) ? clearAway(job, started) : undefined
}
