// Keeps Claude Code's shell commands away from protected configuration, and reports any that appears anyway.

import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import { quarantineNewEntries } from '../in-process/shell/quarantine.ts'
import { type DirectoryScan, scanDirectory } from '../in-process/shell/scan.ts'
import type { Policy } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'

export interface CommandProtection {
  /** The paths that this turn's commands must not write to. */
  readOnlyPaths: string[]
  /** Tells the parent what the commands may have changed unseen. Call it after a turn that ran any. */
  report(turn: Turn): Promise<void>
}

export async function protectFromCommands({ descriptor, sandbox }: Launch, policy: Policy): Promise<CommandProtection> {
  const { cwd, worktree } = descriptor
  // Nothing is writable if the child's directory lies in a protected one. A random name tests that, since no link can
  // have it.
  if (sandbox === 'read-only' || policy.write(join(cwd, randomUUID())).why)
    return { readOnlyPaths: [cwd], report: async () => {} }
  // On Linux, Claude Code's sandbox cannot protect a pattern from writes, so each existing path is listed.
  const before = sandbox === 'full-access' ? undefined : await scanDirectory(cwd, policy.unreadable)
  const nested = [...(before?.protectedEntries.keys() ?? [])].filter((path) => existsSync(path))
  const readOnlyPaths = [...new Set([...policy.protectedPaths(), ...nested].map(realPathOrSelf))].filter((path) =>
    isWithin(cwd, path),
  )

  async function appearedSince(since: DirectoryScan): Promise<string[]> {
    const { remaining } = await quarantineNewEntries(cwd, policy.unreadable, since, undefined)
    return remaining.filter((path) => !readOnlyPaths.includes(path)).map((path) => relative(cwd, path))
  }

  return {
    readOnlyPaths,
    async report(turn) {
      const note = (text: string): void => turn.record({ type: 'note', text })
      if (!worktree) note('changed_files leaves out what its commands changed. Check with git status.')
      const names = before ? await appearedSince(before) : []
      if (names.length > 0)
        note(
          `Protected configuration appeared during its turn: ${ellipsize(names.join(', '), 500)}. Check it before you use that folder.`,
        )
    },
  }
}
