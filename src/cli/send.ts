import { randomUUID } from 'node:crypto'
import type { Command } from 'commander'
import { type SendOptions, type Service, sendOptions } from '../runtime/contract/api.ts'
import { addCommand, asRoot, checkRuntimeIsShared, ctrlC, type JsonOption, resolveId } from './command.ts'
import { addStdinOptions, effortOption, filesOption } from './message-options.ts'
import { printDelivery, printOutcome, printReceipt } from './outcome.ts'
import { type StdinOption, withStdin } from './stdin.ts'
import { beforeTimeout, type Timeout, timeoutOption, withTimeout } from './timeout.ts'

type Options = JsonOption & StdinOption & SendOptions & { wait?: boolean; timeout?: number }

async function send(
  service: Service,
  id: string,
  typed: string,
  options: Options,
  { deadline, signal: timeout }: Timeout,
): Promise<void> {
  if (!options.wait) await checkRuntimeIsShared()
  const agentId = await resolveId(service, id)
  const message = await beforeTimeout(timeout, () => withStdin(typed, options, timeout))
  const since = Date.now()
  const receipt = await service.send({ ...sendOptions.parse(options), agentId, message, callId: randomUUID() })
  const { json, stdin } = options
  if (!json) printDelivery(receipt)
  if (options.wait) await printOutcome(service, receipt, { json, stdin, since, deadline, signal: ctrlC() })
  else printReceipt(options, receipt)
}

export function addSendCommand(program: Command, entryPoint: string): void {
  const command = addCommand(
    program,
    'send <id> <message>',
    'give an agent a follow-up (piped input is added to it, or with "-" is all of it)',
  )
  addStdinOptions(command)
    .option('-w, --wait', 'show its work and its answer, as "run" does')
    .addOption(timeoutOption('wait this long at most, then exit 124 and leave it working').implies({ wait: true }))
    .option('-s, --steer', 'have its running turn read it before the next step')
    .option('-i, --interrupt', 'stop its current turn first')
    .option('-m, --model <model>', 'change its model from this message on')
    .addOption(effortOption())
    .addOption(filesOption())
    .action((id: string, typed: string, options: Options) =>
      withTimeout({ seconds: options.timeout }, (timeout) =>
        asRoot(entryPoint, (service) => send(service, id, typed, options, timeout)),
      ),
    )
}
