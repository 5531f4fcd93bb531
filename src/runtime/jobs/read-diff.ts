// The `diff` view of `read`.

import { messageOf, Refusal } from '../contract/errors.ts'
import type { ChangedFile, Diff, Span, Worktree } from '../contract/events.ts'
import type { Context } from '../contract/settings.ts'
import { diffOf, patchOf } from '../git/diff.ts'
import { type Environment, type Git, gitInRepository } from '../git/git.ts'
import { patchesByPath } from '../git/patch.ts'
import { commitOf, tipOf } from '../git/queries.ts'
import { spanOf } from '../git/span.ts'
import { snapshot } from '../git/stage.ts'
import { importCommit } from '../git/transfer.ts'
import { isCheckedOut } from '../git/worktree.ts'
import type { Session } from '../session/state.ts'
import type { Toolkit } from './toolkit.ts'

/** A diff, and the commits that it is of. */
interface Work {
  diff: Diff
  span?: Span
}

interface Log {
  session: Session
  landedWork(): Promise<Work | undefined>
}

/** No branch holds these commits any more, so git may have dropped them. The child's clone has them still. */
async function recover(git: Git, { path, branch }: Worktree, { tip }: Span, env: Environment): Promise<void> {
  try {
    await commitOf(git, tip).catch(() => importCommit(path, tip, env).then(() => commitOf(git, tip)))
  } catch (error) {
    const cause = `${branch} was deleted, and git no longer has its commit ${tip.slice(0, 10)} (${messageOf(error)})`
    throw new Refusal('UNAVAILABLE', `${cause}. If it was merged, "git log -p" on your branch shows the changes.`)
  }
}

async function currentSpan(
  git: Git,
  session: Session,
  worktree: Worktree,
  env: Environment,
): Promise<Span | undefined> {
  const { span, live, descriptor, lastSettlement } = session
  // Its settlement may remove the worktree at any moment.
  const soFar = (): Promise<string | undefined> =>
    snapshot(worktree, descriptor.label, env).catch((error) =>
      isCheckedOut(worktree) ? Promise.reject(error) : undefined,
    )
  const tip = (live && isCheckedOut(worktree) ? await soFar() : undefined) ?? (await tipOf(git, worktree.branch))
  // Release 0.1.0 logged no span, and all the commits on its branches are the child's, merged since or not.
  const isOfOldRelease = !span && !live && worktree.checkout === undefined
  if (tip !== undefined) return isOfOldRelease ? { bases: [worktree.base], tip } : spanOf(git, worktree.base, tip, span)
  // Its last settlement left work on the branch, so it is the user who has deleted that.
  if (!span || lastSettlement?.branch === undefined) return undefined
  await recover(git, worktree, span, env)
  return span
}

/** Its work so far, committed or not. Once that has landed, or its branch is gone, what it was. */
async function workOf(log: Log, worktree: Worktree, env: Environment): Promise<Work> {
  const { landed, landing, live, span: landingSpan } = log.session
  if (landing?.started) return { diff: landing.started.diff, span: landingSpan }
  const stored = landed && (await log.landedWork())
  if (stored && !live) return stored
  const git = await gitInRepository(worktree.repository, env)
  const span = await currentSpan(git, log.session, worktree, env)
  return span ? { diff: await diffOf(git, span), span } : (stored ?? { diff: { text: '', files: [] } })
}

/** With `path`, only the patch of that file, even if it is too large for the whole diff. */
export async function readDiff(
  _: Toolkit,
  { path, context: { env }, ...log }: Log & { path: string | undefined; context: Context },
): Promise<{ text: string; files: ChangedFile[] }> {
  const { worktree, header } = log.session
  if (!worktree) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${header.id} has no worktree, so it has no diff. Its settlement lists the files that it changed.`,
    )
  }
  const { diff, span } = await workOf(log, worktree, env)
  if (path === undefined) return diff
  const file = diff.files.find((each) => each.path === path)
  if (!file || !span)
    throw new Refusal('INVALID_ARGUMENT', `The diff of ${header.id} has no file ${JSON.stringify(path)}. Read it anew.`)
  const included = patchesByPath(diff.text).get(path)
  if (included !== undefined) return { text: included, files: [file] }
  const git = await gitInRepository(worktree.repository, env)
  await recover(git, worktree, span, env)
  return { text: await patchOf(git, span, file), files: [file] }
}
