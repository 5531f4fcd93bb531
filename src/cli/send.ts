import { randomUUID } from 'node:crypto'
import type { Command } from 'commander'
import { type SendOptions, sendOptions } from '../runtime/contract/api.ts'
import { addCommand, asRoot, checkRuntimeIsShared, ctrlC, type JsonOption, resolveId, textOrStdin } from './command.ts'
import { effortOption, filesOption } from './message-options.ts'
import { printOutcome, printReceipt } from './outcome.ts'

export function addSendCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'send <id> <message>', 'give an agent a follow-up ("-" reads it from stdin)')
    .option('-w, --wait', 'show its work and its answer, as "run" does')
    .option('-i, --interrupt', 'stop its current turn first')
    .option('-m, --model <model>', 'change its model from this message on')
    .addOption(effortOption())
    .addOption(filesOption())
    .action((id: string, typed: string, options: JsonOption & SendOptions & { wait?: boolean }) =>
      asRoot(entryPoint, async (service) => {
        if (!options.wait) await checkRuntimeIsShared()
        const [agentId, message, since] = [await resolveId(service, id), await textOrStdin(typed), Date.now()]
        const receipt = await service.send({ ...sendOptions.parse(options), agentId, message, callId: randomUUID() })
        if (options.wait) await printOutcome(service, receipt, { json: options.json, since, signal: ctrlC() })
        else printReceipt(options, receipt)
      }),
    )
}
