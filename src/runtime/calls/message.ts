// What the calls that give an agent a message share.
import type { Receipt } from '../contract/api.ts'
import type { EventOf } from '../contract/events.ts'
import { type MessageId, messageIdFor } from '../contract/ids.ts'
import type { Caller } from '../engine/caller.ts'
import type { LiveAgents } from '../engine/live-agents.ts'
import type { Agent } from '../store/agent.ts'

export function messageFrom(caller: Caller, callId: string, text: string): EventOf<'message'> {
  return { type: 'message', id: messageIdFor(callId), text, server: caller.context.server }
}

/** Resolves only once the message is on disk. */
export async function acknowledge(live: LiveAgents, agent: Agent, messageId: MessageId): Promise<Receipt> {
  await agent.syncAppended()
  const { mode, notes = [] } = agent.session.descriptor
  return { agentId: agent.id, messageId, status: live.statusOf(agent.id, mode), mode, notes }
}
