import { existsSync } from 'node:fs'
import { messageOf } from '../contract/errors.ts'
import type { Span, Worktree } from '../contract/events.ts'
import type { Context } from '../contract/settings.ts'
import { tidyClone } from '../git/clone.ts'
import { commitWorktree } from '../git/commit.ts'
import { changesBetween } from '../git/diff.ts'
import { type Environment, type Git, gitInRepository } from '../git/git.ts'
import { gitDirectoryOf } from '../git/layout.ts'
import { mergeOnce } from '../git/merge.ts'
import { publish, takeUsersCommits } from '../git/publish.ts'
import { contains, currentBranch, tipOf } from '../git/queries.ts'
import { readRecord } from '../git/record.ts'
import { renewRefs } from '../git/refs.ts'
import { baseOf, spanOf } from '../git/span.ts'
import { readable, untrackedIn } from '../git/stage.ts'
import { checkOutSubmodules } from '../git/submodules.ts'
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
import { isShortage } from '../util/errno.ts'
import { isGone } from '../util/folder-identity.ts'
import { patiently } from '../util/shortage.ts'
import { ellipsize, oneLine } from '../util/text.ts'
import { openTarget } from './landing-target.ts'
import type { Toolkit } from './toolkit.ts'
import type { Invocation } from '../contract/sandbox.ts'
import { addProvided, type CommandSite, makeReady, runConfined, type Site } from './worktree-setup.ts'

const SUBJECT_CHARS = 72

export interface CommitOutcome extends Committed {
  /** Absent if it has no branch. */
  span?: Span
  /** The worktree holds work that the branch lacks. */
  holdsMore?: boolean
  /** Why git could not commit. */
  failure?: string
}

/** `context` and `site` are absent for a tree whose server never came back. */
export interface Finishing {
  session: Session
  worktree: Worktree
  context: Context | undefined
  site?: Site
}

/** Work must be committed even with no server's environment. */
export function envOf(context: Context | undefined): Environment {
  return context?.env ?? process.env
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
async function refresh(git: Git, worktree: Worktree, env: Environment): Promise<string[]> {
  const { path, repository, branch } = worktree
  tidyClone(path, { locks: true })
  // Unfinished work would be in the way.
  if ((await currentBranch(git)) !== branch) return []
  try {
    await renewRefs(git, await gitInRepository(repository, env), gitDirectoryOf(path), [`refs/heads/${branch}`])
    await takeUsersCommits(git, worktree, env)
    return []
  } catch (error) {
    if (isShortage(error)) throw error
    return [`The worktree lacks the newest commits of the user's repository (${oneLine(messageOf(error))}).`]
  }
}

/**
 * Makes the worktree if it is not there: for the first turn, or after it was removed. Returns what it lacks.
 * `isIdle` says that no process of the child or of a descendant is at work in it.
 */
export async function enterWorktree(
  { sandboxes }: Toolkit,
  { worktree, session, isIdle, ...site }: Site & { worktree: Worktree; session: Session; isIdle: boolean },
): Promise<string[]> {
  const { path, branch } = worktree
  const { env } = site.context
  // Its turn ends at once, and says why.
  if (isGone(site.context.workspace)) return []
  const isThere = isCheckedOut(worktree)
  if (!isThere) await create(worktree, { ...site, sandboxes })
  const record = readRecord(path)
  const notes = [...(record?.notes ?? [])]
  const toMerge = session.landing?.returns.at(-1)?.head
  if (isIdle && (isThere || toMerge !== undefined)) {
    const git = await inWorktree(worktree, env)
    if (record) notes.push(...(await refresh(git, worktree, env)))
    if (toMerge !== undefined) await mergeOnce(git, path, toMerge, `Merge ${toMerge.slice(0, 10)} into ${branch}`)
    // Submodules follow the child's own merges only here, so from its next message on.
    if (record) notes.push(...(await checkOutSubmodules(git, path, record.origin, env)))
  }
  makeFolder(worktree, session.descriptor.cwd)
  return [...new Set(notes)]
}

/** What a check leaves in a worktree, such as a report, is not the child's work. */
export async function withoutByProducts<Result>(
  worktree: Worktree | undefined,
  env: Environment,
  run: () => Promise<Result>,
): Promise<Result> {
  if (!worktree || !readRecord(worktree.path)) return run()
  // If git fails here it fails at the commit too, which says so.
  const list = (): Promise<string[] | undefined> =>
    patiently(async () => untrackedIn(await inWorktree(worktree, env), worktree.path)).catch(() => undefined)
  const before = await list()
  const result = await run()
  const known = new Set(before)
  const left = before && (await list())?.filter((name) => !known.has(name))
  await patiently(() => addProvided(worktree.path, left?.map((name) => readable(name).replace(/\/$/, '')) ?? []))
  return result
}

/** A child that only moved on to another branch has no commit of its own, yet has something to land. */
async function workOf(git: Git, worktree: Worktree, session: Session, tip: string, env: Environment): Promise<Span> {
  const { base, checkout } = worktree
  const span = await spanOf(
    git,
    base,
    tip,
    session.span,
    session.landing?.returns.map(({ head }) => head),
  )
  if (!span.bases.includes(tip) || tip === base || checkout === undefined || !existsSync(checkout)) return span
  const { head } = await (await openTarget(checkout, worktree, env)).position()
  return (await contains(git, head, tip)) || (await contains(git, base, tip)) ? span : { bases: [base], tip }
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
  { sandboxes }: Toolkit,
  { worktree, session, context, site, keep }: Finishing & { keep: boolean },
): Promise<CommitOutcome> {
  const env = envOf(context)
  const { path, repository, branch } = worktree
  const sandboxed = async (command: Invocation): ReturnType<typeof runConfined> =>
    site ? runConfined(path, command, { ...site, sandboxes }) : { passed: false, output: 'its server is gone' }
  const commit = async (): Promise<CommitOutcome> => {
    if (!existsSync(repository)) throw new Error(`the repository ${repository} was moved or deleted`)
    if (session.landing) tidyClone(path, { locks: true })
    const git = await gitInRepository(repository, env)
    const work = { message: messageFor(session), written: session.written, sandboxed }
    const made = isCheckedOut(worktree) ? await commitWorktree(worktree, work, env) : undefined
    const tip = made?.tip ?? (await tipOf(git, branch))
    if (tip === undefined) return {}
    const { unfinished, leftOut = [], notes = [] } = made ?? {}
    const span = await workOf(git, worktree, session, tip, env)
    const changed = (await changesBetween(git, await baseOf(git, span), tip)).map((change) => change.path)
    const holdsMore = unfinished !== undefined || leftOut.length > 0
    if (span.bases.includes(tip) && !holdsMore && !keep && !isOrphaned(worktree)) {
      await removeWorktree(worktree, env)
      return { changed_files: [], notes }
    }
    const why =
      unfinished &&
      `${unfinished}, so its latest work was not committed. It is in ${path}. Send a message to have it finish.`
    return { branch, changed_files: changed, notes: [...leftOut, ...notes], span, holdsMore, unfinished: why }
  }
  try {
    return await patiently(commit)
  } catch (error) {
    const failure = `Its changes could not be committed (${messageOf(error)}). They are in ${path}.`
    return { branch, notes: [failure], holdsMore: true, failure }
  }
}
