// The temporary folder and the environment of one Claude Code child's commands.

import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import type { Scope } from '../../runtime/contract/sandbox.ts'
import { type CommandEnvironment, commandEnvironment } from '../command-environment.ts'
import { makeTempFolder, systemTemp } from '../in-process/shell/cleanup.ts'

export interface Commands extends CommandEnvironment {
  /** Their $TMPDIR in a sandbox. Claude Code's own is shared with the user's other sessions. */
  temporary?: string
  close(): Promise<void>
}

export function prepareCommands(scope: Scope): Commands {
  if (scope.sandbox === 'full-access') return { ...commandEnvironment(scope), close: async () => {} }
  const folder = makeTempFolder(systemTemp())
  const temporary = join(folder.path, 'tmp')
  mkdirSync(temporary)
  return { ...commandEnvironment(scope, temporary), temporary, close: () => folder.remove() }
}
