// The flag `--timeout` of `run`, `send` and `wait`.
import { Option } from 'commander'
import { Refusal } from '../runtime/contract/errors.ts'
import { MAX_SECONDS } from '../runtime/contract/setting-values.ts'
import { decimalNumber } from './command.ts'

/** As that of the `timeout` program. */
export const TIMED_OUT = 124

export function timeoutOption(description: string): Option {
  return new Option('-t, --timeout <seconds>', description).argParser(decimalNumber)
}

/** In epoch milliseconds. */
export function deadlineOf(seconds = Infinity): number | undefined {
  return seconds > MAX_SECONDS ? undefined : Date.now() + seconds * 1000
}

export function signalAt(deadline: number | undefined): AbortSignal {
  if (deadline === undefined) return new AbortController().signal
  return AbortSignal.timeout(Math.max(0, Math.ceil(deadline - Date.now())))
}

/** Runs the steps before an agent has its message, and names the timeout if that cuts them off. */
export async function beforeTimeout<Value>(timeout: AbortSignal, steps: () => Promise<Value>): Promise<Value> {
  try {
    return await steps()
  } catch (error) {
    if (!timeout.aborted) throw error
    process.exitCode ??= TIMED_OUT
    throw new Refusal('LIMIT_EXCEEDED', '--timeout passed before the agent had its task. Raise it.')
  }
}
