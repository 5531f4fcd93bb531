// Runs one command for the runtime, such as a check, as a child's `shell` would.

import type { CommandOutcome, CommandRequest } from '../../../runtime/contract/sandbox.ts'
import { openShell } from './shell.ts'

const OUTPUT_CHARS = 4000

export async function runOnce({ command, seconds, signal, ...scope }: CommandRequest): Promise<CommandOutcome> {
  const notes: string[] = []
  const shell = openShell({
    ...scope,
    hasWorktree: true,
    record(fact) {
      if (fact.type === 'note') notes.push(fact.text)
    },
  })
  try {
    const result = await shell.tools()[0]?.call({ command, timeout_seconds: Math.min(seconds, 86_400) }, { signal })
    signal.throwIfAborted()
    return {
      passed: result !== undefined && !result.isError,
      output: (result?.text ?? notes.join('\n')).slice(-OUTPUT_CHARS),
    }
  } finally {
    await shell.close()
  }
}
