// The open requests for access of an agent, or of a workflow's steps, with the buttons that answer them.

import type { VNode } from 'preact'
import { useMemo } from 'preact/hooks'
import type { OpenRequest } from '../../../runtime/contract/api.ts'
import { type Action, singly, useAction } from './action.tsx'
import { type Agent, ancestorsOf } from './agent-tree.ts'
import { AgentLink, type LinkProps } from './blocks.tsx'
import { call } from './client.ts'
import { newId } from './new-id.ts'

function Request({ request, action, asker }: { request: OpenRequest; action: Action; asker?: VNode }): VNode {
  const { request_id: requestId, reason } = request
  const id = useMemo(newId, [])
  // The same answer again is a retry. The other one is a second answer, which is refused.
  const decide = (granted: boolean): ReturnType<typeof singly> =>
    singly(() => action.run(() => call('decide', { requestId, granted, callId: `${id} ${granted}` })))
  return (
    <section class="request" aria-label="Request for access">
      {asker && <p>From {asker}</p>}
      <h3>{'write' in request ? 'It asks to read and write in this folder' : 'It asks to reach this domain'}</h3>
      <p class="access code">{'write' in request ? request.write : request.domain}</p>
      <p class="muted">The reason, in its own words:</p>
      <blockquote class="reason text quoted">{reason}</blockquote>
      <div class="actions">
        <span class="muted">A grant covers this agent alone, and lasts as long as it does.</span>
        <button type="button" aria-disabled={action.busy} onClick={decide(false)}>
          Deny
        </button>
        <button type="button" class="primary" aria-disabled={action.busy} onClick={decide(true)}>
          Approve
        </button>
      </div>
    </section>
  )
}

/** A refusal is kept here, since the request that it is about has gone by then. */
export function Approvals({ agent, requests, ...links }: LinkProps & { agent: Agent; requests: OpenRequest[] }): VNode {
  const action = useAction()
  const shown = requests.filter(({ agent_id }) => {
    const asker = links.agentTree.byId.get(agent_id)
    return agent_id === agent.id || (agent.steps && asker && ancestorsOf(asker).includes(agent))
  })
  return (
    <div class="approvals">
      {action.problem}
      {shown.map((request) => (
        <Request
          key={request.request_id}
          request={request}
          action={action}
          asker={agent.steps && <AgentLink id={request.agent_id} {...links} />}
        />
      ))}
    </div>
  )
}
