import type { Receipt, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import type { Descriptor } from '../contract/events.ts'
import { checkText, MAX_INBOX } from '../contract/input-limits.ts'
import type { Driver } from '../contract/provider.ts'
import type { Context } from '../contract/settings.ts'
import { admit, ownChild } from '../engine/authority.ts'
import type { Caller } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { checkStillAllowed } from '../engine/rights.ts'
import { adopt } from '../engine/unread.ts'
import { switchedBy } from '../session/session.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { allHandled } from '../util/exhaustive.ts'
import { attach } from './attach.ts'
import { interruptedBy } from './interrupt.ts'
import { acknowledge, messageFrom } from './message.ts'
import { deliveryOf } from './send-delivery.ts'

function continuableChild(agents: Agents, caller: Caller, id: string): Agent {
  const agent = ownChild(agents, caller, id)
  agent.intactLog()
  if (agent.session.descriptor.mode === 'continuable') return agent
  throw new Refusal(
    'NOT_RESUMABLE',
    `${agent.id} was one-shot. Start a new agent. If it ran on spawn or fork, you can pass it as fork_from.`,
  )
}

/** Checks the model and effort that a follow-up asks for, and returns them as they are logged. */
async function grantSwitch(
  driver: Driver,
  current: Descriptor,
  { model, effort }: Pick<Descriptor, 'model' | 'effort'>,
  context: Context,
): Promise<Pick<Descriptor, 'model' | 'effort'>> {
  if (model === undefined && effort === undefined) return {}
  if (!driver.switchModel) {
    throw new Refusal(
      'UNSUPPORTED_CAPABILITY',
      `The provider "${current.provider}" cannot change an agent's model or effort. Leave both out, or start a new agent.`,
    )
  }
  const fullName = await driver.switchModel(switchedBy(current, { model, effort }), context)
  if (model === undefined) return { effort }
  if (current.isModelFixed && fullName !== current.model)
    throw new Refusal('INVALID_ARGUMENT', 'Its named agent fixes its model. Leave out model, or start another agent.')
  return { model: fullName ?? model, effort }
}

export async function send(
  core: Core<'agents' | 'live' | 'registry' | 'servers' | 'spending' | 'ports' | 'closing'>,
  caller: Caller,
  {
    callId,
    agentId,
    message: text,
    interrupt,
    steer,
    model,
    effort,
    files,
    adopt: adopts = true,
    ...rest
  }: Request<'send'>,
  signal?: AbortSignal,
): Promise<Receipt> {
  allHandled(rest)
  checkText('message', text)
  const { agents, live, registry, spending, ports, closing } = core
  const { context } = caller
  const bare = messageFrom(caller, callId, text)
  const before = continuableChild(agents, caller, agentId)
  // A retry must not be refused because its files have gone since.
  if (before.session.known.has(bare.id)) return acknowledge(live, before, bare.id)
  checkStillAllowed(context, before.session.descriptor.cwd)
  const driver = registry.driver(before.session.descriptor.driver, context)
  const current = before.session.inbox.reduce(switchedBy, before.session.descriptor)
  const switched = await grantSwitch(driver, current, { model, effort }, context)
  const descriptor = switchedBy(current, switched)
  await driver.verify?.(descriptor, context)
  await spending.admit(driver, descriptor, context)
  const content = await attach(ports.sandboxes, caller, { text, paths: files, driver, descriptor })

  // Looked up again: an agent that is not open may have changed during the await.
  const agent = continuableChild(agents, caller, agentId)
  const { question } = agent.session
  const answers = (question && !question.answer ? question.notice : live.get(agent.id)?.question)?.notice_id
  const message = { ...bare, ...content, ...switched, ...(steer && { steer }), ...(answers && { answers }) }
  if (agent.session.known.has(message.id)) return acknowledge(live, agent, message.id)
  admit(caller, closing, signal)
  // A parked or asking agent must accept a message even when full, since only a message restarts it.
  if (agent.session.inbox.length >= MAX_INBOX && agent.session.parked === undefined && !answers) {
    throw new Refusal(
      'LIMIT_EXCEEDED',
      `${agent.id} has ${MAX_INBOX} messages waiting. Wait for it to work through some.`,
    )
  }
  let activation = live.get(agent.id)
  if (activation && !activation.settlement) activation.accept(message, interrupt ? interruptedBy(caller) : undefined)
  else activation = live.activate(caller, { id: agent.id, descriptor }, () => agents.reopen(agent, message))
  if (!caller.activation) {
    activation.tree.resetBudget()
    activation.resume(context)
    core.servers.noteWork(context.server)
    if (adopts) adopt(core, agent, context.server)
  }
  const delivery = deliveryOf(agent.session, message, driver.canSteer ?? false)
  return { ...(await acknowledge(live, agent, message.id)), delivery }
}
