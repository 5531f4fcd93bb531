import type { Receipt, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { agentIdFor } from '../contract/ids.ts'
import { admit, ownChild } from '../engine/authority.ts'
import { type Caller, requesterOf } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { adopt } from '../engine/unread.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { workspaceKeyOf } from '../store/store.ts'
import { createChild } from './create.ts'
import { acknowledge, messageFrom } from './message.ts'
import { sourcesFor } from './start.ts'

type WorkflowCore = Core<'agents' | 'live' | 'runners' | 'servers' | 'spending' | 'closing'>

function workflowOf(agents: Agents, caller: Caller, id: string): Agent {
  const agent = ownChild(agents, caller, id)
  agent.intactLog()
  if (agent.session.run) return agent
  throw new Refusal('INVALID_ARGUMENT', `resume_from names ${agent.id}, which is no workflow. Use send_message for it.`)
}

function checkEnded({ id, session }: Agent): void {
  if (!session.live) return
  throw new Refusal(
    'INVALID_ARGUMENT',
    `The workflow ${id} is still running. Wait for it with wait_agent, or interrupt it, and then resume it.`,
  )
}

/** A resumed workflow keeps its id and its log, so the steps of its earlier runs are still its own. */
export async function workflow(
  core: WorkflowCore,
  caller: Caller,
  { callId, digests, resumeFrom, adopt: adopts = true, origin, ...options }: Request<'workflow'>,
  signal?: AbortSignal,
): Promise<Receipt> {
  const { agents, live, closing } = core
  const { context } = caller
  const bare = messageFrom(caller, callId, '')
  const before = resumeFrom === undefined ? undefined : workflowOf(agents, caller, resumeFrom)
  const id = before?.id ?? agentIdFor(callId)
  const isRetry = before
    ? before.session.known.has(bare.id)
    : agents.store.has({ workspaceKey: workspaceKeyOf(context.workspace), id })
  if (isRetry) return acknowledge(live, ownChild(agents, caller, id), bare.id)
  if (before) checkEnded(before)
  const asked = { ...requesterOf(caller), options, earlier: before?.session.run?.message }
  const { content, traits, ...plan } = await core.runners.run('planWorkflow', {
    ...asked,
    origin,
    self: () => sourcesFor(agents, caller).self(),
    signal: signal ?? closing,
    salt: await agents.store.salt(),
  })
  await core.spending.admit(traits, plan.descriptor, context)
  const message = { ...bare, ...content, digests }
  if (!before) return createChild(core, caller, { id, ...plan, inherited: [], message }, signal)

  return live.activate(caller, { id, descriptor: before.session.descriptor }, (begin) => {
    // Looked up again: an agent that is not open may have changed during the awaits.
    const agent = workflowOf(agents, caller, id)
    if (agent.session.known.has(message.id)) return acknowledge(live, agent, message.id)
    checkEnded(agent)
    admit(caller, closing, signal)
    const { tree } = begin(agents.reopen(agent, message))
    if (!caller.activation) {
      tree.resetBudget()
      core.servers.noteWork(context.server)
      if (adopts) adopt(core, agent, context.server)
    }
    return acknowledge(live, agent, message.id)
  })
}
