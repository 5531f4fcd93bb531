import type { Command } from 'commander'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption, resolveId } from './command.ts'
import { print } from './output.ts'

export function addWithdrawCommand(program: Command, entryPoint: string): void {
  addCommand(
    program,
    'withdraw <id> <message-id>',
    'take back a message that has not run yet ("show" names them)',
  ).action((id: string, typed: string, options: JsonOption) =>
    asAdmin(entryPoint, async (service) => {
      const messageId = typed.trim()
      const { agentId } = await service.withdraw({ agentId: await resolveId(service, id), messageId })
      print(
        options,
        { agent_id: agentId, message_id: messageId, withdrawn: true },
        `${agentId} will not run ${messageId}`,
      )
    }),
  )
}
