import { randomUUID } from 'node:crypto'
import type { Command } from 'commander'
import { addCommand, asRoot, checkRuntimeIsShared, ctrlC, type JsonOption, resolveId, textOrStdin } from './command.ts'
import { printOutcome, printReceipt } from './outcome.ts'

export function addSendCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'send <id> <message>', 'give an agent a follow-up ("-" reads it from stdin)')
    .option('-w, --wait', 'show its work and its answer, as "run" does')
    .option('-i, --interrupt', 'stop its current turn first')
    .action((id: string, typed: string, options: JsonOption & { wait?: boolean; interrupt?: boolean }) =>
      asRoot(entryPoint, async (service) => {
        if (!options.wait) await checkRuntimeIsShared()
        const [agentId, message, since] = [await resolveId(service, id), await textOrStdin(typed), Date.now()]
        const receipt = await service.send({ agentId, message, interrupt: options.interrupt, callId: randomUUID() })
        if (options.wait) await printOutcome(service, receipt, { json: options.json, since, signal: ctrlC() })
        else printReceipt(options, receipt)
      }),
    )
}
