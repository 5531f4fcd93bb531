// Keeps Claude Code's shell commands away from protected configuration, and reports any that appears anyway.

import { relative } from 'node:path'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import { guardedEntries, MAX_NESTED } from '../guarded-entries.ts'
import { quarantineNewEntries } from '../in-process/shell/quarantine.ts'
import type { Policy } from '../policy.ts'
import { Placeholders } from './placeholders.ts'

export interface CommandProtection {
  /** The paths that this turn's commands must not write to. */
  readOnlyPaths: string[]
  /** There are more of them than Claude Code's sandbox takes. */
  isTooLarge: boolean
  placeholders: Placeholders
  /** Tells the parent what the commands may have changed unseen. Call it after a turn that ran any. */
  report(turn: Turn): Promise<void>
}

export async function protectFromCommands(launch: Launch, policy: Policy): Promise<CommandProtection> {
  const { cwd, worktree } = launch.descriptor
  const { writeRoots = [cwd] } = policy
  const { scans, named, nested } = await guardedEntries(policy)
  const guarded = new Set([...named, ...nested])
  // Claude Code opens its own directory unasked.
  const readOnlyPaths = [...guarded, ...(writeRoots.some((root) => isWithin(root, cwd)) ? [] : [cwd])]

  async function appeared(): Promise<string[]> {
    const paths: string[] = []
    for (const [root, before] of scans)
      paths.push(...(await quarantineNewEntries(root, policy.unreadable, before, undefined)).remaining)
    return paths.filter((path) => !guarded.has(path)).map((path) => relative(cwd, path))
  }

  return {
    readOnlyPaths,
    isTooLarge: process.platform === 'linux' && nested.length > MAX_NESTED,
    // The sandbox of macOS needs none.
    placeholders: new Placeholders(launch, policy, process.platform === 'linux' ? named : []),
    async report(turn) {
      if (writeRoots.length === 0) return
      const note = (text: string): void => turn.record({ type: 'note', text })
      if (!worktree) note('changed_files leaves out what its commands changed. Check with git status.')
      const names = await appeared()
      if (names.length > 0)
        note(
          `Protected configuration appeared during its turn: ${ellipsize(names.join(', '), 500)}. Check it before you use that folder.`,
        )
    },
  }
}
