// The flag `--timeout` of `run`, `send` and `wait`.
import { Option } from 'commander'
import { RuntimeSilent } from '../daemon/silent-owner.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { MAX_SECONDS } from '../runtime/contract/setting-values.ts'
import { decimalNumber } from './command.ts'
import { printFailure } from './failure.ts'

/** As that of the `timeout` program. */
export const TIMED_OUT = 124
/** For a stopped agent to end its processes and commit its work. */
const GRACE_SECONDS = 30

export interface Timeout {
  /** In epoch milliseconds. */
  deadline?: number
  signal: AbortSignal
}

export function timeoutOption(description: string): Option {
  return new Option('-t, --timeout <seconds>', description).argParser(decimalNumber)
}

function giveUp(exitCode: number): void {
  process.exitCode ??= exitCode
  const cause = `--timeout passed ${GRACE_SECONDS} s ago, and the runtime has still given no outcome.`
  printFailure(new Refusal('UNAVAILABLE', `${cause} "subagent-mcp doctor" checks it.`), process.argv)
  process.exit()
}

/** Ends the process with `exitCode` if `command` outlasts its timeout by far, as it would on an agent that cannot be stopped. */
export async function withTimeout(
  { seconds = Infinity, exitCode = TIMED_OUT }: { seconds?: number; exitCode?: number },
  command: (timeout: Timeout) => Promise<void>,
): Promise<void> {
  const passed = new AbortController()
  if (seconds > MAX_SECONDS) return command({ signal: passed.signal })
  let timer = setTimeout(() => {
    passed.abort()
    timer = setTimeout(giveUp, GRACE_SECONDS * 1000, exitCode)
  }, seconds * 1000)
  try {
    await command({ deadline: Date.now() + seconds * 1000, signal: passed.signal })
  } finally {
    clearTimeout(timer)
  }
}

/** Runs the steps before an agent has its message, and names the timeout if that cuts them off. */
export async function beforeTimeout<Value>(timeout: AbortSignal, steps: () => Promise<Value>): Promise<Value> {
  try {
    return await steps()
  } catch (error) {
    if (!timeout.aborted) throw error
    process.exitCode ??= TIMED_OUT
    if (error instanceof RuntimeSilent) throw error
    throw new Refusal('LIMIT_EXCEEDED', '--timeout passed before the agent had its task. Raise it.')
  }
}
