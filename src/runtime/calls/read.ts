import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Context } from '../contract/settings.ts'
import { ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { diffOf } from '../git/worktree.ts'
import { answerOf, transcriptOf } from '../session/views.ts'
import type { Agent } from '../store/agent.ts'
import { allHandled } from '../util/exhaustive.ts'
import { head } from '../util/text.ts'

async function viewOf(agent: Agent, view: Request<'read'>['view'], { env }: Context): Promise<string> {
  const { lastSettlement, descriptor } = agent.session
  switch (view) {
    case 'transcript':
      return transcriptOf(agent.events())
    case 'answer':
      return lastSettlement ? answerOf(lastSettlement) : ''
    case 'diff':
      if (descriptor.worktree) return diffOf(descriptor.worktree, env)
      throw new Refusal(
        'INVALID_ARGUMENT',
        `${agent.id} has no worktree, so it has no diff. Its settlement lists the files that it changed.`,
      )
  }
}

export async function read(
  { agents, live }: Core<'agents' | 'live'>,
  caller: Caller,
  { agentId, view, offset, limit = Infinity, ...rest }: Request<'read'>,
): Promise<Replies['read']> {
  allHandled(rest)
  const agent = ownDescendant(agents, caller, agentId)
  const whole = await viewOf(agent, view, caller.context)
  if (offset > whole.length)
    throw new Refusal('INVALID_ARGUMENT', 'That cursor is past the end of the text. Read again without it.')
  return {
    agentId: agent.id,
    text: head(whole.slice(offset), limit),
    length: whole.length,
    live: live.has(agent.id),
    stopReason: agent.session.lastSettlement?.stop_reason,
  }
}
