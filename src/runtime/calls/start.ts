import type { Receipt, Request } from '../contract/api.ts'
import { agentIdFor } from '../contract/ids.ts'
import { admit, ownChild, ownDescendant } from '../engine/authority.ts'
import { type Caller, requesterOf } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import type { Source, Sources } from '../jobs/requester.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { withAnySignal } from '../util/any-signal.ts'
import { createChild } from './create.ts'
import { acknowledge, messageFrom } from './message.ts'

export function sourcesFor(agents: Agents, caller: Caller): Sources {
  const sourceOf = (agent: Agent): Source => ({ id: agent.id, session: agent.session, events: () => agent.events() })
  return {
    self: () => caller.activation && sourceOf(caller.activation.agent),
    child: (id) => sourceOf(ownChild(agents, caller, id)),
    descendant: (id) => sourceOf(ownDescendant(agents, caller, id)),
  }
}

export async function start(
  core: Core<'agents' | 'live' | 'runners' | 'servers' | 'spending' | 'closing'>,
  caller: Caller,
  { callId, digests, origin, ...options }: Request<'start'>,
  signal?: AbortSignal,
): Promise<Receipt> {
  const { agents, live, closing } = core
  const { context } = caller
  const id = agentIdFor(callId)
  const key = { workspaceKey: workspaceKeyOf(context.workspace), id }
  const message = messageFrom(caller, callId, options.prompt)
  const acknowledgeRetry = (): Promise<Receipt> => acknowledge(live, ownChild(agents, caller, id), message.id)
  if (agents.store.has(key)) return acknowledgeRetry()
  admit(caller, closing, signal)
  const salt = await agents.store.salt()
  const { depth, descriptor, rights, inherited, outputSchema, content, fingerprint, traits } = await withAnySignal(
    [signal, closing],
    (either) =>
      core.runners.run('planStart', {
        ...requesterOf(caller),
        id,
        salt,
        options,
        origin,
        sources: sourcesFor(agents, caller),
        signal: either,
      }),
  ).catch((error) => {
    // The caller must hear the cause, not how a provider took the abort.
    admit(caller, closing, signal)
    throw error
  })
  if (agents.store.has(key)) return acknowledgeRetry()
  await core.spending.admit(traits, descriptor, context)
  const opening = { ...message, ...content, outputSchema, fingerprint, digests }
  return createChild(core, caller, { id, depth, descriptor, rights, inherited, message: opening }, signal)
}
