// Lands a child's branch. Each step is in the log before it changes anything, so a restart can tell what happened.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf } from '../contract/errors.ts'
import type { Diff, Event, EventOf, Span, Worktree } from '../contract/events.ts'
import type { Landing } from '../contract/notice.ts'
import { importCommit, tidyClone } from '../git/clone.ts'
import { diffOf } from '../git/diff.ts'
import { fastForward, hasMoved } from '../git/fast-forward.ts'
import { type Environment, type Git, gitInCheckout, gitInRepository } from '../git/git.ts'
import { seriesIn } from '../git/merge.ts'
import { commitOf, currentBranch, gitDirectory } from '../git/queries.ts'
import { removeFolders, removeWorktree } from '../git/worktree.ts'
import { namesDependencies } from '../ready/gaps.ts'
import { endingOf } from '../session/settlement.ts'
import type { OpenLanding, Session } from '../session/state.ts'
import { listed, quote } from '../util/text.ts'
import { describeFailure } from './check.ts'
import { asideOf, mergeAndCheck, notLanded, uncommittedInTheWay } from './landing-merge.ts'
import { type Slots, whileHolding } from './slots.ts'
import type { CommitOutcome } from './worktree.ts'
import type { CommandSite } from './worktree-setup.ts'

export interface LandingJob {
  session: Session
  worktree: Worktree
  landing: OpenLanding
  env: Environment
  slots: Slots
  /** If the parent is an agent with a worktree. */
  commitParentsWork(): Promise<void>
  log: (event: Event) => Promise<void>
  /** Resolves when the log is on disk. False if it is damaged, and so would not tell a restart anything. */
  sync(): Promise<boolean>
}

/** Nothing if it must be looked at again: the parent has moved meanwhile, or it was stopped. */
export type Ending = EventOf<'landing-ended' | 'landing-returned'> | undefined

function ended(outcome: Landing): EventOf<'landing-ended'> {
  return { type: 'landing-ended', outcome }
}

async function begin(
  job: LandingJob,
  started: Omit<EventOf<'landing-started'>, 'type' | 'diff'>,
  span: Span | undefined,
): Promise<Diff> {
  const diff = span
    ? await diffOf(await gitInRepository(job.worktree.repository, job.env), span)
    : { text: '', files: [] }
  await job.log({ type: 'landing-started', ...started, diff })
  if (!(await job.sync())) throw new Error('its log is damaged')
  return diff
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

async function discard(job: LandingJob, { span }: CommitOutcome): Promise<Ending> {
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

async function tryLanding(
  job: LandingJob,
  { span, holdsMore: keep = false }: CommitOutcome & { span: Span },
  site: CommandSite,
): Promise<Ending> {
  const { session, worktree, env, slots } = job
  const { asked } = job.landing
  const { checkout } = asked
  await job.commitParentsWork()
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
  const diff = await begin(job, started, span)
  tidyClone(checkout)
  await fastForward(parent, move)
  const manifests = diff.files.map(({ path }) => path).filter(namesDependencies)
  if (manifests.length > 0)
    await job.log({ type: 'note', text: `It changed ${listed(manifests)}. A landing installs nothing in ${checkout}.` })
  return clearAway(job, started)
}

/** Why the child's branch is in no state to land. */
function whyNotReady({ session, landing }: LandingJob, committed: CommitOutcome): string | undefined {
  const { stop_reason, diagnostic } = endingOf(session, committed)
  if (landing.stopped !== undefined) return `The landing was stopped. ${landing.stopped} Land again.`
  if (landing.returns.length > 0 && stop_reason !== 'completed')
    return `The agent was to mend what kept it from landing, and ended with ${stop_reason}. ${diagnostic}`
  return landing.asked.how === 'discard' ? undefined : committed.failure
}

/** One try, in the repository's queue. Never rejects. `site` is absent only for a landing that was stopped. */
export async function advanceLanding(
  job: LandingJob,
  committed: CommitOutcome,
  site: CommandSite | undefined,
): Promise<Ending> {
  const { landing, worktree, slots } = job
  const { conflicts, check } = landing.returns.at(-1)?.outcome ?? {}
  const { span } = committed
  const startedBefore = landing.started
  // A crash may have left the tree in which it was merged.
  await removeFolders(asideOf(worktree)).catch(() => {})
  const reason = whyNotReady(job, committed)
  if (reason !== undefined) return ended(notLanded(reason, { conflicts, check }))
  if (!site) return undefined
  try {
    return await whileHolding(slots.takeLanding(worktree.repository), site.signal, async () => {
      if (landing.asked.how === 'discard') return discard(job, committed)
      return span ? tryLanding(job, { ...committed, span }, site) : ended(notLanded('Its branch has been deleted.'))
    })
  } catch (error) {
    if (site.signal.aborted && landing.started === startedBefore) return undefined
    return ended(notLanded(`The landing failed: ${messageOf(error)}. Mend the cause, and land again.`))
  }
}

/** Ends a landing that a crash cut off after it had started. Nothing if it had not happened yet. Never rejects. */
export async function recoverLanding(job: LandingJob, started: NonNullable<OpenLanding['started']>): Promise<Ending> {
  const { checkout } = job.landing.asked
  const { from, outcome, at } = started
  const { commit, into } = outcome
  if (commit === undefined) return clearAway(job, started)
  const slot = job.slots.takeLanding(job.worktree.repository)
  try {
    await slot.granted
    tidyClone(checkout)
    const git = await gitInCheckout(checkout, job.env)
    return (await hasMoved(git, { checkout, from, commit, into }, at)) ? await clearAway(job, started) : undefined
  } catch (error) {
    const reason = `The runtime stopped during the landing, and ${checkout} cannot be read now (${messageOf(error)}). Check it with git status.`
    return ended(notLanded(reason))
  } finally {
    slot.release()
  }
}
