// Lands a child's branch. Each step is in the log before it changes anything, so a restart can tell what happened.

import { setTimeout } from 'node:timers/promises'
import { messageOf } from '../contract/errors.ts'
import type { Diff, Event, EventOf, Span } from '../contract/events.ts'
import type { Landing } from '../contract/notice.ts'
import { tidyClone } from '../git/clone.ts'
import { diffOf } from '../git/diff.ts'
import { hasMoved } from '../git/fast-forward.ts'
import { type Environment, gitInRepository, linesOf } from '../git/git.ts'
import { restartFrom } from '../git/publish.ts'
import { removeFolders, removeWorktree } from '../git/worktree.ts'
import { namesDependencies } from '../ready/gaps.ts'
import { endingOf } from '../session/settlement.ts'
import type { OpenLanding } from '../session/state.ts'
import { isShortage } from '../util/errno.ts'
import { patiently } from '../util/shortage.ts'
import { listed } from '../util/text.ts'
import { asideOf, mergeAndCheck, notLanded, uncommittedInTheWay } from './landing-merge.ts'
import { refuseOrReturn } from './landing-return.ts'
import { moveTarget, openTarget, whyBusy } from './landing-target.ts'
import type { Toolkit } from './toolkit.ts'
import { type CommitOutcome, envOf, type Finishing } from './worktree.ts'
import type { CommandSite } from './worktree-setup.ts'

export interface LandingInput extends Finishing {
  landing: OpenLanding
  /** Runs `work` in the repository's queue. Rejects if the landing is stopped while it queues. */
  inQueue(work: () => Promise<Ending>): Promise<Ending>
  prepareParent(): Promise<{ hasCommands: boolean }>
  log: (event: Event) => Promise<void>
  /** Resolves when the log is on disk. False if it is damaged, and so would not tell a restart anything. */
  sync(): Promise<boolean>
}

interface LandingJob extends LandingInput {
  env: Environment
  hasBegun?: boolean
}

/** Nothing if it must be looked at again: the parent has moved meanwhile, it was stopped, or it met a shortage. */
export type Ending = EventOf<'landing-ended' | 'landing-returned'> | undefined

const SHORTAGE_PAUSE_MS = 500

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
  job.hasBegun = true
  if (!(await job.sync())) throw new Error('its log is damaged')
  return diff
}

/** The landing has happened, whether or not its worktree can be removed. */
async function clearAway(
  { worktree, env, log }: LandingJob,
  { outcome, keep }: Pick<EventOf<'landing-started'>, 'outcome' | 'keep'>,
): Promise<Ending> {
  const note = (text: string): Promise<void> => log({ type: 'note', text })
  const clearing = patiently(() =>
    keep && outcome.commit ? restartFrom(worktree, outcome.commit, env) : removeWorktree(worktree, env),
  )
  await clearing.catch((error) => note(`${worktree.path} and its branch could not be cleared (${messageOf(error)}).`))
  if (keep)
    await note(
      `Its worktree and branch are kept for the work that is only in ${worktree.path}. Discard it to delete them.`,
    )
  return ended(outcome)
}

async function discard(job: LandingJob, { span }: CommitOutcome): Promise<Ending> {
  const { worktree, landing, env } = job
  // A discard needs no checkout.
  const from = await openTarget(landing.asked.checkout, worktree, env)
    .then(async (target) => (await target.position()).head)
    .catch(() => worktree.base)
  const started = { from, outcome: { landed: false, discarded: true }, keep: false } as const
  await begin(job, started, span ?? job.session.span)
  return clearAway(job, started)
}

/** What a landing does that the child's own diff did not show. */
async function noteEffects(
  { worktree, env, landing, log }: LandingJob,
  span: Span,
  head: string,
  diff: Diff,
): Promise<void> {
  const git = await gitInRepository(worktree.repository, env)
  const brought = linesOf(await git(['rev-list', '--format=- %h %s', ...span.bases, '--not', head])).filter((line) =>
    line.startsWith('- '),
  )
  const manifests = diff.files.map(({ path }) => path).filter(namesDependencies)
  if (brought.length > 0 && worktree.isChosen)
    await log({
      type: 'note',
      text: `The commits that it started from landed with it: ${listed(brought.map((line) => line.slice(2)))}.`,
    })
  if (manifests.length > 0)
    await log({
      type: 'note',
      text: `It changed ${listed(manifests)}. A landing installs nothing in ${landing.asked.checkout}.`,
    })
}

async function tryLanding(
  job: LandingJob,
  { span, holdsMore: keep = false }: CommitOutcome & { span: Span },
  site: CommandSite,
): Promise<Ending> {
  const { session, worktree, landing, env } = job
  const { asked } = landing
  const { checkout } = asked
  const { hasCommands } = await job.prepareParent()
  const target = await openTarget(checkout, worktree, env)
  const busy = await whyBusy(target, checkout)
  if (busy !== undefined) return ended(notLanded(busy))
  const { head, into } = await target.position()

  const merged = await mergeAndCheck({ session, worktree, asked, parent: target.git, head, tip: span.tip, site })
  site.signal.throwIfAborted()
  const now = await target.position()
  if (now.head !== head || now.into !== into) return undefined
  if ('refusal' in merged) {
    const { refusal, isMendable } = merged
    return isMendable ? refuseOrReturn(session, landing, { head, refusal }, site.context) : ended(refusal)
  }
  const { commit, check } = merged
  const move = { checkout, from: head, commit }
  const inTheWay = await uncommittedInTheWay(target.git, move)
  if (inTheWay) return ended(inTheWay)
  const started = { from: head, outcome: { landed: true, commit, into, check }, keep }
  // The two are equal if the user has merged the branch by hand.
  const diff = await begin(job, started, commit === head ? span : { bases: [head], tip: commit })
  await moveTarget(target, move, site, hasCommands)
  await noteEffects(job, span, head, diff).catch(() => {})
  return clearAway(job, started)
}

/** Why the child's branch is in no state to land. */
function whyNotReady({ session, landing }: LandingJob, committed: CommitOutcome): string | undefined {
  const { stop_reason, diagnostic } = endingOf(session, committed)
  if (landing.stopped !== undefined) return `The landing was stopped. ${landing.stopped} Land again.`
  if (landing.returns.length > 0 && stop_reason !== 'completed')
    return `The agent was to mend what kept it from landing, and ended with ${stop_reason}. ${diagnostic}`
  return landing.asked.how === 'discard' ? undefined : (committed.failure ?? committed.unfinished)
}

/** One try, in the repository's queue. Never rejects. `site` is absent only for a landing that was stopped. */
export async function advanceLanding(
  { sandboxes }: Toolkit,
  { committed, ...input }: LandingInput & { committed: CommitOutcome },
): Promise<Ending> {
  const job: LandingJob = { ...input, env: envOf(input.context) }
  const { landing, worktree } = job
  const site = job.site && { ...job.site, sandboxes }
  const { conflicts, check } = landing.returns.at(-1)?.outcome ?? {}
  const { span } = committed
  // A crash may have left the tree in which it was merged.
  await removeFolders(asideOf(worktree)).catch(() => {})
  const reason = whyNotReady(job, committed)
  if (reason !== undefined) return ended(notLanded(reason, { conflicts, check }))
  if (!site) return undefined
  try {
    return await job.inQueue(async () => {
      if (landing.asked.how === 'discard') return discard(job, committed)
      return span ? tryLanding(job, { ...committed, span }, site) : ended(notLanded('Its branch has been deleted.'))
    })
  } catch (error) {
    if (site.signal.aborted && !job.hasBegun) return undefined
    if (isShortage(error)) return setTimeout(SHORTAGE_PAUSE_MS, undefined)
    return ended(notLanded(`The landing failed: ${messageOf(error)}. Mend the cause, and land again.`))
  }
}

/** Ends a landing that a crash cut off after it had started. Nothing if it had not happened yet. Never rejects. */
export async function recoverLanding(
  _: Toolkit,
  { started, ...input }: LandingInput & { started: NonNullable<OpenLanding['started']> },
): Promise<Ending> {
  const job = { ...input, env: envOf(input.context) }
  const { checkout } = job.landing.asked
  const { from, outcome, at } = started
  const { commit, into } = outcome
  if (commit === undefined) return clearAway(job, started)
  return job.inQueue(async () => {
    try {
      const hasHappened = await patiently(async () => {
        const { git, isClone } = await openTarget(checkout, job.worktree, job.env)
        if (isClone) tidyClone(checkout)
        return hasMoved(git, { checkout, from, commit, into }, at)
      })
      return hasHappened ? await clearAway(job, started) : undefined
    } catch (error) {
      const reason = `The runtime stopped during the landing, and ${checkout} cannot be read now (${messageOf(error)}). Check it with git status.`
      return ended(notLanded(reason))
    }
  })
}
