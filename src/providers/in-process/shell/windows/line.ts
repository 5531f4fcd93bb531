// The command line that runs one command on Windows.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Invocation } from '../../../../runtime/contract/sandbox.ts'
import type { Context } from '../../../../runtime/contract/settings.ts'
import { locateProgram } from '../../../../runtime/util/find-program.ts'
import { type CommandLine, PRINT_START } from '../run.ts'
import { isPowerShell, type WindowsShell } from './find.ts'
import { powerShellLine } from './powershell.ts'

/**
 * A program that this bash starts often has no parent as Windows sees it, so a `JobKeeper` that comes late misses it.
 * A guard ends the process group when our end of the input closes: at a stop, when bash exits, or when we are killed.
 */
const BASH = [
  'exec 3<&0 </dev/null 2>&1',
  '( { read -r _ <&3; kill -KILL -- -$$; } >/dev/null 2>&1 & )',
  'exec 3<&-',
  PRINT_START,
  `IFS= read -r -d '' subagent_text <"$SUBAGENT_COMMAND_FILE"`,
  'unset SUBAGENT_START SUBAGENT_COMMAND_FILE',
  'eval "$subagent_text"',
].join('\n')

interface Place {
  shell: WindowsShell
  context: Context
  /** A private folder for this command alone. */
  folder: string
}

export function windowsLine(command: string | Invocation, { shell, context, folder }: Place): CommandLine {
  if (typeof command !== 'string') {
    const [name, ...args] = command.args
    const path = locateProgram(name, context)
    if (!path) throw new Error(`${name} is not on the PATH. Install it.`)
    return { args: [path, ...args], input: command.input, isBare: true }
  }
  if (isPowerShell(shell)) return powerShellLine(shell, command, folder)
  const file = join(folder, 'command')
  writeFileSync(file, command.replaceAll('\r\n', '\n'))
  return {
    // This bash splits its command line by rules of its own: it would take the ' in C:\Users\O'Brien for a quote.
    args: [shell.path, '--norc', '-c', 'eval "$SUBAGENT_START"'],
    env: { SUBAGENT_START: BASH, SUBAGENT_COMMAND_FILE: file.replaceAll('\\', '/') },
    endsWithInput: true,
  }
}
