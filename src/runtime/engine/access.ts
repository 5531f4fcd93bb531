// A child's request for one more folder or domain, from its asking to a person's answer.

import { isDeepStrictEqual } from 'node:util'
import { Refusal } from '../contract/errors.ts'
import { requestIdFor } from '../contract/ids.ts'
import { MAX_REASON_CHARS, MAX_REQUESTS_PER_TURN } from '../contract/input-limits.ts'
import type { Turn } from '../contract/provider.ts'
import type { Access } from '../contract/sandbox.ts'
import { narrower, type Sandbox } from '../contract/settings.ts'
import { grantsOf } from '../session/access.ts'
import { ellipsize } from '../util/text.ts'
import { requestsIn } from './topics.ts'
import { holdTurn, type TurnSite } from './turn-site.ts'

/** The id of the turn's request for this, new or not. So a crash opens no second one, and a denial is not asked again. */
function requestFor({ agent, turn }: TurnSite, access: Access, reason: string, sandbox: Sandbox): string {
  turn.signal.throwIfAborted()
  const { turn: open, requests } = agent.session
  const made = open?.requests ?? []
  // One that was granted has lapsed, or the child would not lack this.
  const earlier = made.find((request) => isDeepStrictEqual(request.access, access) && !request.answered?.granted)
  if (earlier) return earlier.id
  if (made.length >= MAX_REQUESTS_PER_TURN) {
    throw new Refusal(
      'LIMIT_EXCEEDED',
      `This turn has made ${MAX_REQUESTS_PER_TURN} requests for access. Do what you can, and say what you lack.`,
    )
  }
  const id = requestIdFor(agent.id, requests.size + 1)
  agent.record({ type: 'access-asked', id, access, reason: ellipsize(reason.trim(), MAX_REASON_CHARS), sandbox })
  return id
}

export function accessRequester(site: TurnSite): Turn['requestAccess'] {
  const { agent, context, runners, topics } = site
  const sandbox = narrower(context.settings.sandbox, agent.session.rights.sandbox)
  if (context.settings.approvals !== 'ask' || sandbox === 'full-access') return undefined
  return async (asked, reason, signal) => {
    if (reason.trim() === '') throw new Refusal('INVALID_ARGUMENT', 'reason is blank. Tell the user why you need this.')
    const grants = grantsOf(agent.session, context.settings)
    const { cwd } = agent.session.descriptor
    const access = await runners.run('grantable', { cwd, sandbox, context, grants, access: asked })
    site.ending.throwIfAborted()
    if (!access) return { granted: true, access: asked }
    const request = agent.session.requests.get(requestFor(site, access, reason, sandbox))
    await site.turn.sync()
    topics.raise(requestsIn(agent.workspaceKey))
    await holdTurn(site, () => request?.answered !== undefined, signal)
    return { granted: request?.answered?.granted ?? false, access }
  }
}
