// Calls under an id of a program's own making. A repeat does nothing, as for any call id, but it may come from another
// process and days later. So it must ask for the same, and is told what the first one's sender has heard.

import type { Digests, Repeated } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Logged } from '../contract/events.ts'
import { type AgentId, agentIdFor, messageIdFor } from '../contract/ids.ts'
import type { Notice } from '../contract/notice.ts'
import { ownChild } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core, WholeCore } from '../engine/core.ts'
import { adopt } from '../engine/unread.ts'
import { outcomeOf } from '../session/outcome.ts'
import type { Agent } from '../store/agent.ts'
import { scopesOf } from '../store/id-scopes.ts'
import { type Store, workspaceKeyOf } from '../store/store.ts'
import { ellipsize } from '../util/text.ts'

type Call<Asked, Reply> = (core: WholeCore, caller: Caller, request: Asked, signal?: AbortSignal) => Promise<Reply>

/** With the depth, or a program that one of its own children runs would wait for that child. */
function idOfStart(store: Store, { context, activation }: Caller, own: string): string {
  const workspaceKey = workspaceKeyOf(context.workspace)
  const idIn = (scope: string): string => JSON.stringify([scope, activation?.agent.id ?? context.depth, own])
  const scopes = scopesOf(store, workspaceKey)
  return idIn(scopes.find((scope) => store.has({ workspaceKey, id: agentIdFor(idIn(scope)) })) ?? scopes[0])
}

function differences(events: Logged[], messageId: string, asked: Digests): string[] {
  const first = events.find((event) => 'digests' in event && event.id === messageId)
  const logged = (first && 'digests' in first && first.digests) || {}
  const names = Object.keys({ ...logged, ...asked }).filter((name) => logged[name] !== asked[name])
  return names.includes('method') ? ['method'] : names
}

/** The process that it was due to has ended, and no host should take it for news. */
function takeFromGone({ agents, servers }: Core<'agents' | 'servers'>, agent: Agent, { notice_id }: Notice): void {
  const dueTo = agent.session.outbox.find(({ notice }) => notice.notice_id === notice_id)?.dueTo ?? []
  for (const server of [...dueTo].filter((each) => servers.isGone(each)))
    agent.appendOrRemember({ type: 'delivered', notices: [notice_id], server })
  agents.closeIfDone(agent)
}

/** `makesAgent` says whether the request's agent follows from its id. Any other id need only be unique in its agent. */
export function withOwnId<Asked extends { callId: string; digests?: Digests }, Reply extends { agentId: AgentId }>(
  call: Call<Asked, Reply>,
  makesAgent: (request: Asked) => boolean = () => false,
): Call<Asked, Reply & Repeated> {
  return async (core, caller, request, signal) => {
    const { callId: own, digests } = request
    if (!digests) return call(core, caller, request, signal)
    const callId = makesAgent(request) ? idOfStart(core.agents.store, caller, own) : own
    const reply = await call(core, caller, { ...request, callId }, signal)
    // Compared afterwards, which also covers two calls at once: whichever came second has done nothing.
    const agent = ownChild(core.agents, caller, reply.agentId)
    const [events, messageId] = [agent.events(), messageIdFor(callId)]
    const changed = differences(events, messageId, digests)
    if (changed.length > 0) {
      throw new Refusal(
        'INVALID_ARGUMENT',
        `The callId ${JSON.stringify(ellipsize(own, 80))} was used for ${agent.id} with another ${changed.join(', ')}, so nothing was done. Repeat that call as it was, or give this one a new callId.`,
      )
    }
    const { settlement } = outcomeOf(events, messageId) ?? {}
    if (caller.activation) return { ...reply, again: settlement }
    if (settlement) takeFromGone(core, agent, settlement)
    else adopt(core, agent, caller.context.server)
    return { ...reply, again: settlement ?? core.live.get(agent.id)?.question }
  }
}
