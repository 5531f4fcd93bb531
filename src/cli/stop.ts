import type { Command } from 'commander'
import { type AdminService, asAdmin } from './admin.ts'
import { IS_LIVE } from './agent-status.ts'
import { addCommand, type JsonOption, resolveId } from './command.ts'
import { print } from './output.ts'

/** What becomes of an agent that is stopped alone while its children work. */
async function consequenceFor(service: AdminService, agentId: string): Promise<string> {
  const { agents } = await service.survey({ stepsSince: Date.now() })
  // A one-shot, such as a workflow, takes its tree with it.
  if (agents.some((row) => row.agent_id === agentId && row.activity?.mode === 'one-shot')) return ''
  const working = agents.filter(
    (row) => 'status' in row && row.parent_id === agentId && IS_LIVE[row.status] && !row.activity?.stopped,
  )
  if (working.length === 0) return ''
  return `. Its children go on (${working.length}). When they end, it settles as aborted with no answer, unless it gets a message first. --tree stops them too.`
}

export function addStopCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'stop <id>', "stop an agent's current turn; it can be continued")
    .option('--tree', 'stop its descendants too')
    .action((id: string, options: JsonOption & { tree?: boolean }) =>
      asAdmin(entryPoint, async (service) => {
        const { agentId, wasLive } = await service.interrupt({
          agentId: await resolveId(service, id),
          tree: options.tree,
        })
        const consequence = wasLive && !options.tree && !options.json ? await consequenceFor(service, agentId) : ''
        const said = wasLive ? `Stopping ${agentId}${consequence}` : `${agentId} is not running`
        print(options, { agent_id: agentId, accepted: true }, said)
      }),
    )
}
