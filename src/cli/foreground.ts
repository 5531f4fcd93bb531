// What `run` and `workflow` share: they start an agent and stay with it, and Ctrl-C or the timeout stops its tree.

import type { Command } from 'commander'
import type { Receipt, Service } from '../runtime/contract/api.ts'
import type { Settlement } from '../runtime/contract/notice.ts'
import { asRoot, checkRuntimeIsShared, ctrlC, type JsonOption } from './command.ts'
import { addStdinOptions } from './message-options.ts'
import { printOutcome, printReceipt } from './outcome.ts'
import type { StdinOption } from './stdin.ts'
import { beforeTimeout, timeoutOption, withTimeout } from './timeout.ts'

export type StartFlags = JsonOption & StdinOption & { description?: string; background?: boolean; timeout?: number }

export interface Work {
  begin(service: Service, signal: AbortSignal): Promise<Receipt>
  /** Runs once its outcome is printed. */
  after?(result: Settlement): void
}

export function addStartOptions(command: Command): Command {
  return addStdinOptions(command)
    .option('-b, --background', 'print its id and return at once')
    .addOption(timeoutOption('stop it after this long, print its partial work, and exit 124').conflicts('background'))
    .option('-d, --description <label>', 'a label of a few words')
}

async function stayWith(service: Service, work: Work, options: StartFlags, timeout: AbortSignal): Promise<void> {
  if (options.background) await checkRuntimeIsShared()
  const causes = [ctrlC(), timeout]
  const signal = AbortSignal.any(causes)
  const since = Date.now()
  const receipt = await beforeTimeout(timeout, () => work.begin(service, signal))
  const stop = (): void => void service.interrupt({ agentId: receipt.agentId, tree: true }).catch(() => {})
  if (options.background && !signal.aborted) return printReceipt(options, receipt)
  if (signal.aborted) stop()
  // Not on `signal`, which Node 20 may collect before it fires.
  for (const cause of causes) cause.addEventListener('abort', stop)
  const result = await printOutcome(service, receipt, {
    json: options.json,
    stdin: options.stdin,
    since,
    stoppedBy: timeout,
  })
  if (result) work.after?.(result)
}

export function startAndWatch(entryPoint: string, options: StartFlags, work: Work): Promise<void> {
  return withTimeout({ seconds: options.timeout }, ({ signal }) =>
    asRoot(entryPoint, (service) => stayWith(service, work, options, signal)),
  )
}
