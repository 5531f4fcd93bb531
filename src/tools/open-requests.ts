// What a result says of the requests for access that wait for the host's user.
import { describeAccess, howToAnswer } from '../runtime/contract/access-text.ts'
import type { OpenRequest } from '../runtime/contract/api.ts'
import { SHOW_AGENTS } from '../runtime/contract/app-tools.ts'
import type { JsonObject } from '../runtime/contract/events.ts'
import { largest } from '../runtime/util/text.ts'

const MOST_NAMED = 5

export interface RequestsMention {
  text: string
  /** For the model of a host that shows it only the structured form. */
  next: string
  structured: JsonObject
}

function lineOf(request: Pick<OpenRequest, 'request_id' | 'agent_id'> & { write?: string; domain?: string }): string {
  const { action, target } = describeAccess(request)
  return `${request.agent_id} is held until the user answers ${request.request_id}${target && `, to ${action} ${target}`}.`
}

/** Takes about an eighth of a result. A path that does not fit is left out, never cut. The reasons are for the person. */
export function mentionRequests(
  open: readonly OpenRequest[],
  chars: number,
  hasView = false,
): RequestsMention | undefined {
  const [first] = open
  if (!first) return undefined
  const rows = open.slice(0, MOST_NAMED).map(({ label: _label, reason: _reason, ...row }) => row)
  const count = largest(0, rows.length, (each) => rows.slice(0, each).map(lineOf).join().length <= chars / 8)
  const named = count > 0 ? rows.slice(0, count) : [{ request_id: first.request_id, agent_id: first.agent_id }]
  const more = open.length - named.length
  const commands = howToAnswer(open.length > 1 ? 'REQUEST' : first.request_id)
  // A host that declares MCP Apps may still draw no view.
  const how = hasView
    ? `answer in the view of the agents, which ${SHOW_AGENTS} shows again. If none appears, they can run ${commands}`
    : `run ${commands}, or to use the dashboard ("subagent-mcp ui")`
  const next = `Only the user may answer a request for access, never you. Tell them to ${how}.`
  const list = hasView ? 'The view' : '"subagent-mcp approvals"'
  return {
    text: [...named.map(lineOf), ...(more > 0 ? [`${list} lists ${more} more.`] : []), next].join('\n'),
    next,
    structured: { approvals: named, ...(more > 0 && { more_approvals: more }) },
  }
}
