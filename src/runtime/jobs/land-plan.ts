import { existsSync, realpathSync } from 'node:fs'
import { dirname } from 'node:path'
import type { LandOptions } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Worktree } from '../contract/events.ts'
import { gitInRepository } from '../git/git.ts'
import { checkoutAround } from '../git/plan.ts'
import { tipOf } from '../git/queries.ts'
import { removalBlocker } from '../git/worktree-removal.ts'
import type { Session } from '../session/state.ts'
import { isWithin } from '../util/paths.ts'
import type { Requester } from './requester.ts'
import { checkStillAllowed } from './rights.ts'
import type { Toolkit } from './toolkit.ts'

function noBranch({ header: { id }, worktree, landed }: Session): Refusal {
  const earlier = landed?.landed ? `its work has landed as ${landed.commit}` : 'its work was discarded'
  const why = !worktree
    ? 'it has no worktree, and changed the files in place'
    : landed
      ? earlier
      : 'it changed nothing, or the branch was deleted'
  return new Refusal('INVALID_ARGUMENT', `${id} has no branch: ${why}. There is nothing to land or discard.`)
}

/** The parent's checkout. A log of release 0.1.0 does not name it, so it is the caller's, or else the main one. */
async function checkoutFor({ checkout, repository }: Worktree, { agent, context }: Requester): Promise<string> {
  const own = agent?.descriptor.cwd ?? context.workspace
  const folders = checkout === undefined ? [own, dirname(repository), repository] : [checkout]
  for (const folder of folders) {
    const around = await checkoutAround(folder, context).catch(() => undefined)
    if (around?.repository === realpathSync.native(repository)) return around.checkout
  }
  throw new Refusal(
    'INVALID_ARGUMENT',
    `${folders[0]} is no longer a checkout of ${repository}. Restore it, or merge the branch with git.`,
  )
}

/** Checks that a child has a branch which can be landed or discarded. Returns the checkout that it would land in. */
export async function planLanding(
  { registry }: Toolkit,
  { session, how, resolve, ...caller }: Requester & Pick<LandOptions, 'how' | 'resolve'> & { session: Session },
): Promise<string> {
  const { context } = caller
  const { header, worktree, descriptor } = session
  if (!worktree) throw noBranch(session)
  if (!existsSync(worktree.repository))
    throw new Refusal(
      'INVALID_ARGUMENT',
      `The repository at ${worktree.repository} is gone. Restore it; the work is in ${worktree.path}.`,
    )
  const tip = await tipOf(await gitInRepository(worktree.repository, context.env), worktree.branch)
  if (tip === undefined && !existsSync(worktree.path)) throw noBranch(session)
  const blocker = await removalBlocker(worktree, context.env)
  if (blocker) throw new Refusal('INVALID_ARGUMENT', `${header.id} ${blocker.why}. ${blocker.fix}, and call again.`)
  const checkout = await checkoutFor(worktree, caller).catch((error) =>
    how === 'discard' ? context.workspace : Promise.reject(error),
  )
  if (!caller.agent) checkStillAllowed(context, isWithin(checkout, context.workspace) ? context.workspace : checkout)
  if (resolve) await registry.driver(descriptor.driver, context).verify?.(descriptor, context)
  return checkout
}
