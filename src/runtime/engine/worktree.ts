import { messageOf } from '../contract/errors.ts'
import type { Span, Worktree } from '../contract/events.ts'
import { tidyClone } from '../git/clone.ts'
import { commitWorktree } from '../git/commit.ts'
import { changesBetween } from '../git/diff.ts'
import { type Environment, gitInRepository } from '../git/git.ts'
import { mergeOnce } from '../git/merge.ts'
import { publish, takeUsersCommits } from '../git/publish.ts'
import { currentBranch, tipOf } from '../git/queries.ts'
import { readRecord } from '../git/record.ts'
import { baseOf, spanOf } from '../git/span.ts'
import {
  cloneWorktree,
  inWorktree,
  isCheckedOut,
  isOrphaned,
  makeFolder,
  removeFolders,
  removeWorktree,
} from '../git/worktree.ts'
import type { Session } from '../session/state.ts'
import type { Committed } from '../session/settlement.ts'
import { ellipsize, oneLine } from '../util/text.ts'
import { type CommandSite, makeReady, runFilter } from './worktree-setup.ts'

const SUBJECT_CHARS = 72

export interface CommitOutcome extends Committed {
  /** Absent if it has no branch. */
  span?: Span
  /** The worktree holds work that the branch lacks. */
  holdsMore?: boolean
  /** Why the branch may lack the child's latest work. */
  failure?: string
}

async function create(worktree: Worktree, site: CommandSite): Promise<void> {
  const { env } = site.context
  const commit = (await tipOf(await gitInRepository(worktree.repository, env), worktree.branch)) ?? worktree.base
  try {
    await makeReady(await cloneWorktree(worktree, commit, env), worktree, site)
  } catch (error) {
    if (!isOrphaned(worktree)) await removeFolders(worktree)
    throw error
  }
  // The branch keeps the user's `git gc` from deleting what the clone borrows.
  await publish(worktree, commit, env)
}

/** Brings a clone up to date with the user's repository. If that fails it returns why, and the child works on. */
async function refresh(worktree: Worktree, env: Environment): Promise<string[]> {
  if (!readRecord(worktree.path)) return []
  tidyClone(worktree.path, { locks: true })
  const git = await inWorktree(worktree, env)
  // Unfinished work would be in the way.
  if ((await currentBranch(git)) !== worktree.branch) return []
  try {
    const quiet = ['--quiet', '--no-recurse-submodules', '--no-write-fetch-head']
    await git.with({ GIT_ALLOW_PROTOCOL: 'file' })(['fetch', ...quiet, 'parent'])
    await takeUsersCommits(git, worktree, env)
    return []
  } catch (error) {
    return [`The worktree lacks the newest commits of the user's repository (${oneLine(messageOf(error))}).`]
  }
}

/**
 * Makes the worktree if it is not there: for the first turn, or after it was removed. Returns what it lacks.
 * `isIdle` says that no process of the child or of a descendant is at work in it.
 */
export async function enterWorktree(
  worktree: Worktree,
  session: Session,
  site: CommandSite,
  isIdle: boolean,
): Promise<string[]> {
  const { env } = site.context
  const isThere = isCheckedOut(worktree)
  if (!isThere) await create(worktree, site)
  const stale = isThere && isIdle ? await refresh(worktree, env) : []
  const toMerge = session.landing?.returns.at(-1)?.head
  if (toMerge !== undefined && isIdle)
    await mergeOnce(await inWorktree(worktree, env), toMerge, `Merge ${toMerge.slice(0, 10)} into ${worktree.branch}`)
  makeFolder(worktree, session.descriptor.cwd)
  return [...(readRecord(worktree.path)?.notes ?? []), ...stale]
}

/** The label names the first message's work. A follow-up's is named by its own first line. */
function messageFor({ task, descriptor, span, landed }: Session): string {
  if (!task || !(span ?? landed)) return descriptor.label
  return ellipsize(oneLine(task.text.split('\n')[0] ?? ''), SUBJECT_CHARS)
}

/**
 * Commits what the child left, and removes a worktree that has no work. Never rejects, and never drops work.
 * Without `site` it runs nothing in the sandbox.
 */
export async function commitWork(
  worktree: Worktree,
  session: Session,
  { env, site, keep }: { env: Environment; site?: CommandSite; keep?: boolean },
): Promise<CommitOutcome> {
  const { path, repository, branch, base } = worktree
  const sandboxed = async (command: string): ReturnType<typeof runFilter> =>
    site ? runFilter(path, command, site) : { passed: false, output: 'its server is gone' }
  try {
    const git = await gitInRepository(repository, env)
    const work = { message: messageFor(session), written: session.written, sandboxed }
    const made = isCheckedOut(worktree) ? await commitWorktree(worktree, work, env) : undefined
    const tip = made?.tip ?? (await tipOf(git, branch))
    if (tip === undefined) return {}
    const { unfinished, leftOut = [], notes = [] } = made ?? {}
    const span = await spanOf(git, base, tip, session.span)
    const changed = (await changesBetween(git, await baseOf(git, span), tip)).map((change) => change.path)
    const holdsMore = unfinished !== undefined || leftOut.length > 0
    if (span.bases.includes(tip) && !holdsMore && !keep && !isOrphaned(worktree)) {
      await removeWorktree(worktree, env)
      return { changed_files: [], notes }
    }
    const failure =
      unfinished &&
      `${unfinished}, so its latest work was not committed. It is in ${path}. Send a message to have it finish.`
    return {
      branch,
      changed_files: changed,
      notes: [...leftOut, ...notes],
      span,
      holdsMore,
      failure,
      unfinished: failure,
    }
  } catch (error) {
    const failure = `Its changes could not be committed (${messageOf(error)}). They are in ${path}.`
    return { branch, notes: [failure], holdsMore: true, failure }
  }
}
