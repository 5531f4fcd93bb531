import type { Command } from 'commander'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption, resolveId } from './command.ts'
import { print } from './output.ts'

export function addRmCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'rm <id>', 'delete an agent and its descendants, with their worktrees and branches')
    .option('-f, --force', 'even if it or its parent is running, or it has unmerged work')
    .action((id: string, options: JsonOption & { force?: boolean }) =>
      asAdmin(entryPoint, async (service) => {
        const take = { running: options.force, unmerged: options.force, unread: true }
        const { removed } = await service.remove({ agentId: await resolveId(service, id), take })
        print(options, { removed }, `Removed ${removed.join(', ')}`)
      }),
    )
}
