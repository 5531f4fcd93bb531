// The environment of a program that cannot be told what to give to its commands, and so passes on its own.

import { join } from 'node:path'
import type { Launch } from '../../runtime/contract/provider.ts'
import { worktreeAround } from '../../runtime/git/layout.ts'
import { emptyCacheVariables } from '../caches/variables.ts'
import { commandEnvironment, UNATTENDED } from '../command-environment.ts'
import { makeTempFolder, systemTemp, type TempFolder } from '../in-process/shell/cleanup.ts'
import { realPathOrSelf } from '../real-path.ts'
import { startupFiles } from '../startup-files.ts'
import { launchFolder } from './launch-files.ts'
import { childMarker } from './leftovers.ts'

/** One for each worker. */
export class ProgramEnvironment {
  private folder?: TempFolder
  private temporary?: TempFolder
  private startup?: Record<string, string>

  constructor(private readonly launch: Launch) {}

  /** What a worktree adds says where code is found, so it reaches the shells of commands and never the program. */
  around(env: Record<string, string>): Record<string, string> {
    const { descriptor, sandbox, context } = this.launch
    const { cwd } = descriptor
    if (!this.startup && worktreeAround(cwd, realPathOrSelf(context.dataDir))) {
      this.folder ??= makeTempFolder(launchFolder(context))
      const options = { folder: join(this.folder.path, 'startup'), env, reachProgram: true }
      this.startup = startupFiles(commandEnvironment({ cwd, sandbox, context }).script(), options)
    }
    return { ...env, ...UNATTENDED, ...this.startup, ...childMarker(this.launch) }
  }

  /** For a program whose own sandbox lets commands write in the temporary folder, but not in the home. */
  caches(): Record<string, string> {
    this.temporary ??= makeTempFolder(systemTemp())
    return emptyCacheVariables(this.launch.context.env, this.temporary.path)
  }

  async close(): Promise<void> {
    await Promise.all([this.folder?.remove(), this.temporary?.remove()])
  }
}
