import type { Replies, Request } from '../contract/api.ts'
import { Refusal } from '../contract/errors.ts'
import { messageIdFor } from '../contract/ids.ts'
import { checkText } from '../contract/input-limits.ts'
import type { Settlement } from '../contract/notice.ts'
import { admit, isOwnStep, ownChild } from '../engine/authority.ts'
import { type Caller, requesterOf } from '../engine/caller.ts'
import type { Core } from '../engine/core.ts'
import { adopt } from '../engine/unread.ts'
import { grantLanding } from '../jobs/rights.ts'
import type { Agent } from '../store/agent.ts'
import { allHandled } from '../util/exhaustive.ts'

function checkOptions({ how, message, resolve }: Omit<Request<'land'>, 'callId' | 'agentId'>, agent: Agent): void {
  if (message !== undefined) checkText('message', message)
  if (message?.includes('\0')) throw new Refusal('INVALID_ARGUMENT', 'message has a NUL. Take it out.')
  if (how === 'discard' && (message !== undefined || resolve))
    throw new Refusal('INVALID_ARGUMENT', 'A discard makes no commit. Leave out message and resolve.')
  if (resolve && agent.session.descriptor.mode === 'one-shot') {
    throw new Refusal(
      'NOT_RESUMABLE',
      `${agent.id} was one-shot, so it cannot resolve anything. Leave out resolve, or start an agent with it as base and have that one merge.`,
    )
  }
}

/** How its workflow's caller has landed this step, if it has done nothing since and the script has not heard. */
function landedForScript({ session: step }: Agent, { session: workflow }: Agent): Settlement | undefined {
  const last = step.lastSettlement
  return workflow.run && last?.landing?.landed && !workflow.known.has(last.notice_id) ? last : undefined
}

/** Resolves once the request is on disk. The child's activation then does the landing. */
export async function land(
  core: Core<'agents' | 'live' | 'runners' | 'servers' | 'closing'>,
  caller: Caller,
  { callId, digests, agentId, how = 'merge', message, resolve = false, adopt: adopts = true, ...rest }: Request<'land'>,
  signal?: AbortSignal,
): Promise<Replies['land']> {
  allHandled(rest)
  const { agents, live, runners, closing } = core
  const { context, activation: parent } = caller
  const id = messageIdFor(callId)
  const acknowledge = (agent: Agent): Promise<Replies['land']> => agent.sync().then(() => ({ agentId: agent.id }))
  const checkSettled = (agent: Agent): void => {
    agent.intactLog()
    if (!agent.session.live) return
    const doing = agent.session.landing ? 'is being landed already' : 'is running'
    throw new Refusal('INVALID_ARGUMENT', `${agent.id} ${doing}. Wait for it with wait_agent, or interrupt it.`)
  }

  const before = ownChild(agents, caller, agentId)
  if (before.session.known.has(id)) return acknowledge(before)
  const writable = grantLanding(requesterOf(caller))
  checkOptions({ how, message, resolve }, before)
  checkSettled(before)
  // Otherwise a workflow whose landing was done for it could never be resumed past that call.
  const notice = parent && how !== 'discard' && landedForScript(before, parent.agent)
  if (notice) {
    admit(caller, closing, signal)
    parent.agent.append({ type: 'received', notice, wakes: false })
    return { agentId: before.id }
  }
  const { session } = before
  const checkout = await runners.run('planLanding', { ...requesterOf(caller), session, how, resolve })
  const work = { context, descriptor: session.descriptor, salt: await agents.store.salt(), resolve }
  const fingerprint = await runners.run('landingFingerprint', work)

  return live.activate(caller, { id: before.id, descriptor: session.descriptor }, (begin) => {
    // Looked up again: an agent that is not open may have changed during the awaits.
    const agent = ownChild(agents, caller, agentId)
    if (agent.session.known.has(id)) return acknowledge(agent)
    checkSettled(agent)
    admit(caller, closing, signal)
    const asked = {
      type: 'landing-asked',
      id,
      server: context.server,
      fingerprint,
      digests,
      ...(isOwnStep(caller, agent) && { skipsWorkflow: true as const }),
      how,
      message,
      resolve,
      checkout,
      writable: writable ?? checkout,
    } as const
    begin(agents.reopen(agent, asked))
    if (!parent && adopts) adopt(core, agent, context.server)
    return acknowledge(agent)
  })
}
