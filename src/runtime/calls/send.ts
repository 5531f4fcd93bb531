import type { Receipt, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { checkText, MAX_INBOX } from '../contract/input-limits.ts'
import type { Activation } from '../engine/activation.ts'
import { admit, isOwnStep, ownChild } from '../engine/authority.ts'
import { type Caller, requesterOf } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { adopt } from '../engine/unread.ts'
import { unservedIn } from '../engine/unserved.ts'
import { switchedBy } from '../session/session.ts'
import type { Agent } from '../store/agent.ts'
import type { Agents } from '../store/agents.ts'
import { allHandled } from '../util/exhaustive.ts'
import { interruptedBy } from './interrupt.ts'
import { acknowledge, messageFrom } from './message.ts'
import { deliveryOf } from './send-delivery.ts'

function continuableChild(agents: Agents, caller: Caller, id: string): Agent {
  const agent = ownChild(agents, caller, id)
  agent.intactLog()
  if (agent.session.descriptor.mode === 'continuable') return agent
  if (agent.session.run) {
    throw new Refusal(
      'NOT_RESUMABLE',
      `${agent.id} is a workflow, which takes no message. Once it has ended, call workflow with it as resume_from.`,
    )
  }
  throw new Refusal(
    'NOT_RESUMABLE',
    `${agent.id} was one-shot. Start a new agent, with this id as fork_from to give it the history.`,
  )
}

/** A message asks for all of the agent's work to go on, so its sender stands in for those whose keys are lost. */
function goneServersOf(
  { servers }: Core<'servers'>,
  { activation, context }: Caller,
  { session }: Agent,
  running: Activation | undefined,
): string[] {
  if (running) return activation ? [] : [...unservedIn(running).keys()]
  const parked = new Set(session.inbox.flatMap(({ server }) => server ?? []))
  return [...parked].filter((server) => server !== context.server && servers.isGone(server))
}

export async function send(
  core: Core<'agents' | 'live' | 'runners' | 'servers' | 'spending' | 'closing'>,
  caller: Caller,
  {
    callId,
    digests,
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
  const { agents, live, runners, spending, closing } = core
  const { context } = caller
  const bare = messageFrom(caller, callId, text)
  const before = continuableChild(agents, caller, agentId)
  // A retry must not be refused because its files have gone since.
  if (before.session.known.has(bare.id)) return acknowledge(live, before, bare.id)
  const salt = await agents.store.salt()
  const current = before.session.inbox.reduce(switchedBy, before.session.descriptor)
  const followUp = { ...requesterOf(caller), current, asked: { model, effort }, text, files, salt }
  const { content, descriptor, fingerprint, traits } = await runners.run('planSend', followUp)
  await spending.admit(traits, descriptor, context)

  return live.activate(caller, { id: before.id, descriptor }, async (begin) => {
    // Looked up again: an agent that is not open may have changed during the await.
    const agent = continuableChild(agents, caller, agentId)
    const { question } = agent.session
    const answers = (question && !question.answer ? question.notice : live.get(agent.id)?.question)?.notice_id
    const running = live.unsettled(agent.id)
    const gone = goneServersOf(core, caller, agent, running)
    const message = {
      ...bare,
      ...content,
      fingerprint,
      digests,
      ...(isOwnStep(caller, agent) && { skipsWorkflow: true as const }),
      ...(steer && { steer }),
      ...(answers && { answers }),
      ...(gone.length > 0 && { standsInFor: gone }),
    }
    if (agent.session.known.has(message.id)) return acknowledge(live, agent, message.id)
    admit(caller, closing, signal)
    // A parked or asking agent must accept a message even when full, since only a message restarts it.
    if (agent.session.inbox.length >= MAX_INBOX && agent.session.parked === undefined && !answers) {
      throw new Refusal(
        'LIMIT_EXCEEDED',
        `${agent.id} has ${MAX_INBOX} messages waiting. Wait for it to work through some.`,
      )
    }
    running?.accept(message, interrupt ? interruptedBy(caller) : undefined)
    const activation = running ?? begin(agents.reopen(agent, message))
    if (!caller.activation) {
      activation.tree.resetBudget()
      for (const server of gone) activation.tree.contexts.standIn(server, context)
      activation.resume(context)
      core.servers.noteWork(context.server)
      if (adopts) adopt(core, agent, context.server)
    }
    const delivery = deliveryOf(agent.session, message, traits.canSteer ?? false)
    return { ...(await acknowledge(live, agent, message.id)), delivery }
  })
}
