// `approvals`, `approve` and `deny`: a person's answers to requests for access.
import { randomUUID } from 'node:crypto'
import type { Command } from 'commander'
import { describeAccess, howToAnswer, quoteWords } from '../runtime/contract/access-text.ts'
import type { OpenRequest } from '../runtime/contract/api.ts'
import { variable } from '../runtime/util/environment.ts'
import { unmistakable } from '../runtime/util/visible.ts'
import { type AdminService, asAdmin } from './admin.ts'
import { addCommand, type JsonOption } from './command.ts'
import { print, type Text } from './output.ts'

/** A host's workspace may be a folder that its user never opens, so these reach all of them unless one is named. */
function asPerson(entry: string, action: (service: AdminService, everywhere: boolean) => Promise<void>): Promise<void> {
  return asAdmin(entry, (service) => action(service, variable(process.env, 'SUBAGENT_WORKSPACE') === undefined))
}

function renderRequests(requests: OpenRequest[]): Text {
  const [first, second] = requests
  if (!first) return 'No request is open.'
  const blocks = requests.flatMap((request): Exclude<Text, string> => {
    const { action, target } = describeAccess(request)
    const where = request.workspace === undefined ? '' : ` in ${unmistakable(request.workspace)}`
    return [
      ['bold', request.request_id],
      ` asks to ${action} `,
      ['bold', target],
      `\n  Agent:  ${request.agent_id}${where}, ${quoteWords(request.label)}`,
      `\n  Reason: ${quoteWords(request.reason)}\n\n`,
    ]
  })
  return [...blocks, `Answer with ${howToAnswer(second ? 'REQUEST' : first.request_id)}.`]
}

export function addApprovalCommands(program: Command, entry: string): void {
  addCommand(program, 'approvals', "list the agents' open requests for a folder or a domain").action(
    (options: JsonOption) =>
      asPerson(entry, async (service, everywhere) => {
        const { requests } = await service.approvals({ everywhere })
        const rows = requests.map(({ label: _label, workspace: _workspace, ...row }) => row)
        print(options, { requests: rows }, renderRequests(requests))
      }),
  )

  const answer = (granted: boolean) => (requestId: string, options: JsonOption) =>
    asPerson(entry, async (service, everywhere) => {
      const decision = { callId: randomUUID(), requestId, granted, everywhere, by: 'command' } as const
      const { agentId, access } = await service.decide(decision)
      const { action, target } = describeAccess(access)
      print(
        options,
        { request_id: requestId.trim(), agent_id: agentId, granted, ...access },
        `${agentId} may ${granted ? 'now' : 'not'} ${action} ${target}`,
      )
    })
  addCommand(program, 'approve <request>', 'grant a request, to the agent that made it alone').action(answer(true))
  addCommand(program, 'deny <request>', 'refuse a request; the agent goes on without it').action(answer(false))
}
