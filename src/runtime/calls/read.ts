import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { ChangedFile, Diff } from '../contract/events.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { diffOf } from '../git/diff.ts'
import { type Environment, gitInRepository } from '../git/git.ts'
import { tipOf } from '../git/queries.ts'
import { spanOf } from '../git/span.ts'
import { snapshot } from '../git/stage.ts'
import { isCheckedOut } from '../git/worktree.ts'
import { answerOf, transcriptOf } from '../session/views.ts'
import type { Agent } from '../store/agent.ts'
import { allHandled } from '../util/exhaustive.ts'
import { head } from '../util/text.ts'

/** Its work so far, committed or not. Once that has landed or was discarded, what it was. */
async function currentDiff(agent: Agent, env: Environment): Promise<Diff> {
  const { worktree, span, landed, landing, live, descriptor } = agent.session
  if (!worktree) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${agent.id} has no worktree, so it has no diff. Its settlement lists the files that it changed.`,
    )
  }
  if (landing?.started) return landing.started.diff
  const landings = landed ? agent.events().filter((event) => event.type === 'landing-started') : []
  const stored = landings.findLast(({ diff }) => diff.files.length > 0)?.diff
  if (stored && !live) return stored
  const git = await gitInRepository(worktree.repository, env)
  // Its settlement may remove the worktree at any moment.
  const soFar = (): Promise<string | undefined> =>
    snapshot(worktree, descriptor.label, env).catch((error) =>
      isCheckedOut(worktree) ? Promise.reject(error) : undefined,
    )
  const tip = (live && isCheckedOut(worktree) ? await soFar() : undefined) ?? (await tipOf(git, worktree.branch))
  if (tip === undefined) return stored ?? { text: '', files: [] }
  return diffOf(git, await spanOf(git, worktree.base, tip, span))
}

async function viewOf(
  agent: Agent,
  view: Request<'read'>['view'],
  env: Environment,
): Promise<{ text: string; files?: ChangedFile[] }> {
  const { lastSettlement } = agent.session
  switch (view) {
    case 'transcript':
      return { text: transcriptOf(agent.events()) }
    case 'answer':
      return { text: lastSettlement ? answerOf(lastSettlement) : '' }
    case 'diff':
      return currentDiff(agent, env)
  }
}

export async function read(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { agentId, view, offset, limit = Infinity, ...rest }: Request<'read'>,
): Promise<Replies['read']> {
  allHandled(rest)
  const agent = ownDescendant(agents, caller, agentId)
  const { text: whole, files } = await viewOf(agent, view, caller.context.env)
  if (offset > whole.length)
    throw new Refusal('INVALID_ARGUMENT', 'That cursor is past the end of the text. Read again without it.')
  return {
    agentId: agent.id,
    text: head(whole.slice(offset), limit),
    length: whole.length,
    live: live.has(agent.id),
    stopReason: agent.session.lastSettlement?.stop_reason,
    ...(offset === 0 && files && { files }),
  }
}
