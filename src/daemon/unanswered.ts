// What a caller is told about a call that got no answer.
import { type Method, type Receipt, type Request, takesEffect } from '../runtime/contract/api.ts'
import { agentIdFor } from '../runtime/contract/ids.ts'
import { listed } from '../runtime/util/text.ts'

const MOST_NAMED = 3

/** They have no call id, but change something too. */
const ALSO_CHANGE: Method[] = ['interrupt', 'withdraw', 'remove']

function changesAgents(method: Method, request: object): boolean {
  return takesEffect(request) || ALSO_CHANGE.includes(method)
}

export function effectOf(method: Method, request: object, wasSent: boolean): string {
  const awaited = method === 'wait' ? (request as Request<'wait'>).agentIds : undefined
  if (awaited?.length) return `The wait changed nothing: wait again for ${listed(awaited, MOST_NAMED)}.`
  if (!wasSent || !changesAgents(method, request)) return 'This call changed nothing.'
  const creates = method === 'start' || (method === 'workflow' && !(request as Request<'workflow'>).resumeFrom)
  if (creates && 'callId' in request)
    return `This call is cancelled, but may have taken effect. If so, its agent is ${agentIdFor(String(request.callId))}: look for it with list_agents before you repeat the call.`
  return 'This call may have taken effect, or take it when the runtime goes on: check with list_agents or read_agent before you repeat it.'
}

/** For a call that the runtime accepted after its caller was told that there was no answer. */
export function lateNote(method: Method, reply: unknown): string | undefined {
  const what = { start: 'was started', workflow: 'was started', send: 'has the message', land: 'is being landed' }[
    method as string
  ]
  if (what === undefined) return undefined
  return `A call that got no answer in time did take effect, so do not repeat it: ${(reply as Receipt).agentId} ${what}. wait_agent waits for its outcome.`
}
