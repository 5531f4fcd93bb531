import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { agentOfRequest } from '../contract/ids.ts'
import { checkRoot, ownDescendant } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { requestsIn } from '../engine/topics.ts'
import { openRequests } from '../session/access.ts'
import type { AccessRequest } from '../session/state.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { allHandled } from '../util/exhaustive.ts'
import { ellipsize } from '../util/text.ts'

const WHERE: Record<Request<'decide'>['by'], string> = {
  host: "in the host's form",
  command: 'by command',
  dashboard: 'on the dashboard',
  library: 'through the library',
}

function findAgent(agents: Agents, caller: Caller, requestId: string, everywhere: boolean): Agent | undefined {
  const id = agentOfRequest(requestId)
  const workspaceKey = id && agents.store.workspaceKeyWith(id)
  if (!id || !workspaceKey) return undefined
  return everywhere ? agents.find({ workspaceKey, id }) : ownDescendant(agents, caller, id)
}

function findRequest(agent: Agent | undefined, id: string): { agent: Agent; request: AccessRequest } {
  const request = agent?.session.requests.get(id)
  if (agent && request) return { agent, request }
  throw new Refusal(
    'INVALID_ARGUMENT',
    `There is no request ${JSON.stringify(ellipsize(id, 80))}. "subagent-mcp approvals" lists the open ones.`,
  )
}

/** Logs a person's answer to a request for access. The first answer wins. */
export async function decide(
  { agents, live, topics }: Core<'agents' | 'live' | 'topics'>,
  caller: Caller,
  { callId, requestId, granted, by, everywhere = false, ...rest }: Request<'decide'>,
): Promise<Replies['decide']> {
  allHandled(rest)
  checkRoot(caller)
  const { agent, request } = findRequest(findAgent(agents, caller, requestId.trim(), everywhere), requestId.trim())
  const { id, access, answered } = request
  if (answered && answered.callId !== callId) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${id} was already ${answered.granted ? 'approved' : 'denied'} ${WHERE[answered.by]}, and the first answer stands.`,
    )
  }
  if (!answered && !openRequests(agent.session).includes(request)) {
    const ended = agent.session.live ? `the turn of ${agent.id} that asked` : agent.id
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${id} is closed, because ${ended} has ended. Nothing was granted. Send it a message, and it can ask again.`,
    )
  }
  if (!answered) agent.append({ type: 'access-answered', id, granted, by, callId })
  live.get(agent.id)?.wake()
  topics.raise(requestsIn(agent.workspaceKey))
  await agent.sync()
  return { agentId: agent.id, access }
}
