// The part of a landing that changes nothing of the parent's: it merges aside, and checks the result.

import { join, relative } from 'node:path'
import type { EventOf, Worktree } from '../contract/events.ts'
import type { Landing } from '../contract/notice.ts'
import { type Change, changesBetween } from '../git/diff.ts'
import { type Move, uncommittedAmong } from '../git/fast-forward.ts'
import { type Git, lineOf, linesOf } from '../git/git.ts'
import { merge } from '../git/merge.ts'
import { commitOf, contains, filtersFor } from '../git/queries.ts'
import { commitIndex } from '../git/stage.ts'
import { importCommit } from '../git/transfer.ts'
import { cloneWorktree, makeFolder, removeFolders } from '../git/worktree.ts'
import { namesDependencies } from '../ready/gaps.ts'
import type { Session } from '../session/state.ts'
import { nameIn } from '../util/paths.ts'
import { listed } from '../util/text.ts'
import { runCheck } from './check.ts'
import { type CommandSite, makeReady } from './worktree-setup.ts'

export interface Attempt {
  session: Session
  worktree: Worktree
  asked: EventOf<'landing-asked'>
  /** Git in the parent's checkout, and that one's commit. */
  parent: Git
  head: string
  /** The child's commit. */
  tip: string
  site: CommandSite
}

/** The commit that the parent can move to, or why there is none. `isMendable` if the child could do something about it. */
export type Merged = Pick<Landing, 'check'> & ({ commit: string } | { refusal: Landing; isMendable?: boolean })

/** Where a child's work is merged. */
export function asideOf(worktree: Worktree): Worktree {
  return { ...worktree, path: `${worktree.path}-landing` }
}

export function notLanded(reason: string, more: Partial<Landing> = {}): Landing {
  return { landed: false, ...more, reason }
}

/** Why the parent's files cannot move, if they cannot. */
export async function uncommittedInTheWay(parent: Git, { checkout, from, commit }: Move): Promise<Landing | undefined> {
  const conflicts = await uncommittedAmong(parent, checkout, await changesBetween(parent, from, commit))
  if (conflicts.length === 0) return undefined
  const reason = `It would overwrite uncommitted work in ${checkout}: ${listed(conflicts)}. Commit that work or move it away, and land again.`
  return notLanded(reason, { conflicts })
}

/** A landing writes only what a sandboxed child in the caller's place could, before and after the merge. */
function whyProtected(
  { asked, site: { sandboxes, context } }: Attempt,
  aside: string,
  changes: Change[],
): string | undefined {
  for (const [top, cwd] of [
    [asked.checkout, asked.writable],
    [aside, aside],
  ] as const) {
    const found = sandboxes.firstUnwritable(
      { cwd, sandbox: 'workspace-write', context },
      changes.map(({ path }) => join(top, path)),
    )
    if (found)
      return `The branch changes ${nameIn(top, found.path)}, which is protected from a landing: ${found.why.split('. ')[0]}. Have the agent undo that change, or merge the branch with git once you have read it.`
  }
  return undefined
}

/** Our git would write these files as they are stored, encrypted perhaps. */
async function whyFiltered({ parent }: Attempt, aside: Git, changes: Change[]): Promise<string | undefined> {
  const written = changes.filter(({ status }) => status !== 'deleted').map(({ path }) => path)
  const found = [...(await filtersFor(aside, written))].find(([, name]) => parent.filters.smudging.includes(name))
  return (
    found &&
    `${found[0]} must pass through the repository's git filter "${found[1]}", which runs only in a sandbox. Merge the branch with git.`
  )
}

async function squashMessage(git: Git, { session, head, tip }: Attempt): Promise<string> {
  const subjects = linesOf(
    await git(['rev-list', '--no-merges', '--reverse', '--format=* %s', tip, '--not', head]),
  ).filter((line) => line.startsWith('* '))
  return subjects.length === 1 ? (subjects[0] ?? '').slice(2) : [session.descriptor.label, '', ...subjects].join('\n')
}

/** A fast-forward to the child's merge of the parent would make the parent's own commits a side branch of it. */
async function continuesLine(git: Git, head: string): Promise<boolean> {
  const line = linesOf(await git(['rev-list', '--first-parent', '--parents', 'HEAD', '--not', head, '--']))
  return line.at(-1)?.split(' ')[1] === head
}

/** Leaves the result checked out. Returns the paths in conflict. */
async function mergeAside(git: Git, attempt: Attempt): Promise<string[]> {
  const { session, worktree, asked, head, tip } = attempt
  if (await contains(git, head, tip)) return []
  const usual = `Merge ${worktree.branch}: ${session.descriptor.label}`
  const conflicts = await merge(git, tip, usual)
  if (conflicts.length > 0) return conflicts
  const isSquash = asked.how === 'squash'
  if (!isSquash && asked.message === undefined && (await continuesLine(git, head))) return []
  const message = asked.message ?? (isSquash ? await squashMessage(git, attempt) : usual)
  await git(['update-ref', 'HEAD', await commitIndex(git, isSquash ? [head] : [head, tip], message)])
  return []
}

/** The child's worktree has what the child installed. The parent's checkout is newer if only that side changed them. */
async function dependencySource(git: Git, { worktree, head, tip }: Attempt): Promise<string | undefined> {
  const fork = lineOf(await git(['merge-base', head, tip]))
  const changesThem = async (side: string): Promise<boolean> =>
    (await changesBetween(git, fork, side)).some(({ path }) => namesDependencies(path))
  return (await changesThem(head)) && !(await changesThem(tip)) ? undefined : worktree.path
}

/**
 * The child's commit, replayed on the parent's if that no longer has the commit from which the child started: a merge
 * would bring back what the user has amended, dropped or left on another branch. Nothing on a conflict.
 */
async function tipToMerge(
  git: Git,
  { worktree: { base, isChosen, branch }, head, tip }: Attempt,
): Promise<string | undefined> {
  if (isChosen || (await contains(git, head, base)) || !(await contains(git, tip, base))) return tip
  const isReplayed = await git(['rebase', '--quiet', '--no-autosquash', '--onto', head, base, tip]).then(
    () => true,
    () => false,
  )
  if (!isReplayed) return undefined
  const replayed = await commitOf(git, 'HEAD')
  await git(['checkout', '--quiet', '-B', branch, head])
  return replayed
}

async function mergeIn(aside: Worktree, attempt: Attempt): Promise<Merged> {
  const { session, worktree, asked, parent, head, site } = attempt
  const { env } = site.context
  const git = await cloneWorktree(aside, head, env)
  const tip = await tipToMerge(git, attempt)
  if (tip === undefined) {
    const [from, onto] = [worktree.base, head].map((each) => each.slice(0, 10))
    const reason = `The parent's branch no longer has ${from}, from which it started, and its commits conflict without that. Have the agent run "git rebase --onto ${onto} ${from}", and land again.`
    return { refusal: notLanded(reason) }
  }
  const conflicts = await mergeAside(git, { ...attempt, tip })
  if (conflicts.length > 0) {
    const reason = `It conflicts with the parent's branch in ${listed(conflicts)}.`
    return { refusal: notLanded(reason, { conflicts }), isMendable: true }
  }
  const commit = await commitOf(git, 'HEAD')
  await importCommit(aside.path, commit, env)
  const changes = await changesBetween(git, head, commit)
  const barred = whyProtected(attempt, aside.path, changes) ?? (await whyFiltered(attempt, git, changes))
  const refusal =
    barred === undefined
      ? await uncommittedInTheWay(parent, { checkout: asked.checkout, from: head, commit })
      : notLanded(barred)
  if (refusal) return { refusal }

  const { check: command, cwd } = session.descriptor
  if (command === undefined) return { commit }
  await makeReady(git, { ...aside, source: await dependencySource(git, { ...attempt, tip }) }, site)
  const folder = join(aside.path, relative(worktree.path, cwd))
  makeFolder(aside, folder)
  const outcome = await runCheck(command, folder, site)
  if (!outcome) throw site.signal.reason
  const check = {
    command,
    ...outcome,
    rounds: (session.landing?.returns.filter((each) => each.outcome.check).length ?? 0) + 1,
  }
  return check.passed
    ? { commit, check }
    : { refusal: notLanded('Its check failed on the merged result.', { check }), isMendable: true }
}

export async function mergeAndCheck(attempt: Attempt): Promise<Merged> {
  const aside = asideOf({ ...attempt.worktree, checkout: attempt.asked.checkout })
  try {
    return await mergeIn(aside, attempt)
  } finally {
    // The next landing tries again. It must not cost this one its outcome.
    await removeFolders(aside).catch(() => {})
  }
}
