import { Activation } from '../engine/activation.ts'
import type { Agent } from '../store/agent.ts'
import type { Receipt, Replies, Request } from '../contract/api.ts'
import { admit, checkLive, ownChild, ownDescendant } from '../engine/authority.ts'
import { describeLimit } from '../engine/budget.ts'
import type { Caller, Core } from '../engine/core.ts'
import { type Plan, plan } from './start-plan.ts'
import { Refusal } from '../contract/errors.ts'
import { type Event, type EventOf, FORMAT } from '../contract/events.ts'
import { agentIdFor, type MessageId, messageIdFor } from '../contract/ids.ts'
import { checkText, MAX_INBOX } from '../contract/input-limits.ts'
import { statusOf } from './list.ts'
import { checkStillAllowed } from '../engine/rights.ts'
import { workspaceKeyOf } from '../store/store.ts'

function messageFrom(caller: Caller, callId: string, text: string): EventOf<'message'> {
  return {
    type: 'message',
    id: messageIdFor(callId),
    text,
    server: caller.activation ? undefined : caller.context.server,
  }
}

/** The acknowledgement: only once the message is on disk. */
async function receipt(core: Core, agent: Agent, messageId: MessageId): Promise<Receipt> {
  await agent.sync()
  const { mode, notes = [] } = agent.session.descriptor
  return { agentId: agent.id, messageId, status: statusOf(core, agent.id, mode), mode, notes }
}

/** Plans a start under a signal that aborts when the caller cancels or the runtime closes. */
async function planned(
  core: Core,
  caller: Caller,
  options: Parameters<typeof plan>[2],
  signal?: AbortSignal,
): Promise<Plan> {
  // Not AbortSignal.any, which on Node 20 leaves a trace of each call on the long-lived signal.
  const controller = new AbortController()
  const abort = (): void => controller.abort()
  for (const source of [signal, core.closing]) source?.addEventListener('abort', abort)
  try {
    return await plan(core, caller, options, controller.signal)
  } catch (error) {
    // The caller must hear the cause, not how a provider took the abort.
    admit(core, caller, signal)
    throw error
  } finally {
    for (const source of [signal, core.closing]) source?.removeEventListener('abort', abort)
  }
}

export async function start(
  core: Core,
  caller: Caller,
  request: Request<'start'>,
  signal?: AbortSignal,
): Promise<Receipt> {
  const place = { workspaceKey: workspaceKeyOf(caller.context.workspace), id: agentIdFor(request.callId) }
  const message = messageFrom(caller, request.callId, request.prompt)
  const retried = (): Promise<Receipt> => receipt(core, ownChild(core, caller, place.id), message.id)
  if (core.agents.store.has(place)) return retried()
  admit(core, caller, signal)
  const { depth, descriptor, rights, seed, outputSchema } = await planned(
    core,
    caller,
    { ...request, id: place.id },
    signal,
  )
  if (core.agents.store.has(place)) return retried()
  admit(core, caller, signal)

  const { context, activation: parent } = caller
  if (parent && parent.tree.agents >= context.settings.limits.maxAgentsPerTree) {
    const limit = describeLimit('maxAgentsPerTree', context)
    throw new Refusal(
      'LIMIT_EXCEEDED',
      `This tree of agents has reached ${limit}. Do the work yourself, or continue an agent that you have.`,
    )
  }
  const ancestors = parent ? [...parent.agent.session.header.ancestors, parent.agent.id] : []
  const events: Event[] = [
    { type: 'header', format: FORMAT, id: place.id, workspace: context.workspace, ancestors, depth },
    descriptor,
    rights,
    ...(seed ? [seed] : []),
    { ...message, outputSchema },
  ]
  const { agent, tree } = Activation.publish(core, caller, { id: place.id, descriptor }, () =>
    core.agents.create(place, events),
  )
  tree.agents += 1
  return receipt(core, agent, message.id)
}

function continuable(core: Core, caller: Caller, id: string): Agent {
  const agent = ownChild(core, caller, id)
  agent.intactLog()
  if (agent.session.descriptor.mode === 'continuable') return agent
  throw new Refusal('NOT_RESUMABLE', `${agent.id} was one-shot. Start a new agent, or pass it as fork_from.`)
}

function interruption({ activation }: Caller): string {
  return `Interrupted by ${activation?.agent.id ?? 'the host or the user'}.`
}

export async function send(
  core: Core,
  caller: Caller,
  request: Request<'send'>,
  signal?: AbortSignal,
): Promise<Receipt> {
  checkText('message', request.message)
  const { descriptor } = continuable(core, caller, request.agentId).session
  checkStillAllowed(caller.context, descriptor.cwd)
  await core.registry.driver(descriptor.driver, caller.context).verify?.(descriptor, caller.context)

  const agent = continuable(core, caller, request.agentId)
  const message = messageFrom(caller, request.callId, request.message)
  if (agent.session.known.has(message.id)) return receipt(core, agent, message.id)
  admit(core, caller, signal)
  let running = core.live.get(agent.id)
  // A full inbox that is parked must still take the message that sets it going.
  if (agent.session.inbox.length >= MAX_INBOX && agent.session.parked === undefined) {
    throw new Refusal(
      'LIMIT_EXCEEDED',
      `${agent.id} has ${MAX_INBOX} messages waiting. Wait for it to work through some.`,
    )
  }
  if (running && !running.settlement) {
    const stop: Event[] = request.interrupt ? [{ type: 'interrupted', diagnostic: interruption(caller) }] : []
    agent.append(...stop, message)
    running.nudge()
  } else {
    running = Activation.publish(core, caller, { id: agent.id, descriptor }, () => {
      core.agents.reopen(agent)
      try {
        agent.append(message)
      } finally {
        core.agents.closeIfDone(agent)
      }
      return agent
    })
  }
  if (!caller.activation) {
    Object.assign(running.tree, { agents: 1, tokens: 0 })
    running.resume(caller.context)
  }
  return receipt(core, agent, message.id)
}

export async function interrupt(
  core: Core,
  caller: Caller,
  request: Request<'interrupt'>,
): Promise<Replies['interrupt']> {
  checkLive(caller)
  const { id } = ownDescendant(core, caller, request.agentId)
  const activation = core.live.get(id)
  await activation?.interrupt(interruption(caller), request.tree ?? false)
  return { agentId: id, wasLive: activation !== undefined }
}
