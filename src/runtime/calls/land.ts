import { existsSync, realpathSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Worktree } from '../contract/events.ts'
import { messageIdFor } from '../contract/ids.ts'
import { checkText } from '../contract/input-limits.ts'
import { admit, ownChild } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { checkStillAllowed, grantLanding } from '../engine/rights.ts'
import { adopt } from '../engine/unread.ts'
import { gitInRepository } from '../git/git.ts'
import { checkoutAround } from '../git/plan.ts'
import { tipOf } from '../git/queries.ts'
import { removalBlocker } from '../git/worktree-removal.ts'
import type { Agent } from '../store/agent.ts'
import { allHandled } from '../util/exhaustive.ts'
import { isWithin } from '../util/paths.ts'

function checkOptions({ how, message, resolve }: Omit<Request<'land'>, 'callId' | 'agentId'>, agent: Agent): void {
  if (message !== undefined) checkText('message', message)
  if (message?.includes('\0')) throw new Refusal('INVALID_ARGUMENT', 'message has a NUL. Take it out.')
  if (how === 'discard' && (message !== undefined || resolve))
    throw new Refusal('INVALID_ARGUMENT', 'A discard makes no commit. Leave out message and resolve.')
  if (resolve && agent.session.descriptor.mode === 'one-shot') {
    throw new Refusal(
      'NOT_RESUMABLE',
      `${agent.id} was one-shot, so it cannot resolve anything. Leave out resolve, or start an agent with it as base and have that one merge.`,
    )
  }
}

function noBranch({ id, session: { worktree, landed } }: Agent): Refusal {
  const earlier = landed?.landed ? `its work has landed as ${landed.commit}` : 'its work was discarded'
  const why = !worktree
    ? 'it has no worktree, and changed the files in place'
    : landed
      ? earlier
      : 'it changed nothing, or the branch was deleted'
  return new Refusal('INVALID_ARGUMENT', `${id} has no branch: ${why}. There is nothing to land or discard.`)
}

/** The parent's checkout. A log of release 0.1.0 does not name it, so it is the caller's, or else the main one. */
async function checkoutFor({ checkout, repository }: Worktree, { activation, context }: Caller): Promise<string> {
  const own = activation?.agent.session.descriptor.cwd ?? context.workspace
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

/** Resolves once the request is on disk. The child's activation then does the landing. */
export async function land(
  core: Core<'agents' | 'live' | 'registry' | 'servers' | 'closing'>,
  caller: Caller,
  { callId, agentId, how = 'merge', message, resolve = false, adopt: adopts = true, ...rest }: Request<'land'>,
  signal?: AbortSignal,
): Promise<Replies['land']> {
  allHandled(rest)
  const { agents, live, registry, closing } = core
  const { context, activation: parent } = caller
  const id = messageIdFor(callId)
  const acknowledge = (agent: Agent): Promise<Replies['land']> => agent.sync().then(() => ({ agentId: agent.id }))
  const checkSettled = (agent: Agent): void => {
    agent.intactLog()
    if (!agent.session.live) return
    const doing = agent.session.landing ? 'is being landed already' : 'is running'
    throw new Refusal('INVALID_ARGUMENT', `${agent.id} ${doing}. Wait for it with wait_agent, or interrupt it.`)
  }

  const before = ownChild(agents, caller, agentId)
  if (before.session.known.has(id)) return acknowledge(before)
  const writable = grantLanding(caller)
  checkOptions({ how, message, resolve }, before)
  checkSettled(before)
  const { worktree, descriptor } = before.session
  if (!worktree) throw noBranch(before)
  if (!existsSync(worktree.repository))
    throw new Refusal(
      'INVALID_ARGUMENT',
      `The repository at ${worktree.repository} is gone. Restore it; the work is in ${worktree.path}.`,
    )
  const tip = await tipOf(await gitInRepository(worktree.repository, context.env), worktree.branch)
  if (tip === undefined && !existsSync(worktree.path)) throw noBranch(before)
  const blocker = await removalBlocker(worktree, context.env)
  if (blocker) throw new Refusal('INVALID_ARGUMENT', `${before.id} ${blocker.why}. ${blocker.fix}, and call again.`)
  const checkout = await checkoutFor(worktree, caller).catch((error) =>
    how === 'discard' ? context.workspace : Promise.reject(error),
  )
  if (!parent) checkStillAllowed(context, isWithin(checkout, context.workspace) ? context.workspace : checkout)
  if (resolve) await registry.driver(descriptor.driver, context).verify?.(descriptor, context)

  // Looked up again: an agent that is not open may have changed during the awaits.
  const agent = ownChild(agents, caller, agentId)
  if (agent.session.known.has(id)) return acknowledge(agent)
  checkSettled(agent)
  admit(caller, closing, signal)
  const asked = {
    type: 'landing-asked',
    id,
    server: context.server,
    how,
    message,
    resolve,
    checkout,
    writable: writable ?? checkout,
  } as const
  live.activate(caller, { id: agent.id, descriptor }, () => agents.reopen(agent, asked))
  if (!parent && adopts) adopt(core, agent, context.server)
  return acknowledge(agent)
}
