import type { Command } from 'commander'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption, resolveId } from './command.ts'
import { print } from './output.ts'

export function addStopCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'stop <id>', "stop an agent's current turn; it can be continued")
    .option('--tree', 'stop its descendants too')
    .action((id: string, options: JsonOption & { tree?: boolean }) =>
      asAdmin(entryPoint, async (service) => {
        const { agentId, wasLive } = await service.interrupt({
          agentId: await resolveId(service, id),
          tree: options.tree,
        })
        print(
          options,
          { agent_id: agentId, accepted: true },
          wasLive ? `Stopping ${agentId}` : `${agentId} is not running`,
        )
      }),
    )
}
