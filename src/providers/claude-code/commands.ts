import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import { isWithin } from '../../runtime/util/paths.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { ellipsize } from '../../runtime/util/text.ts'
import { quarantineNewEntries } from '../in-process/shell/quarantine.ts'
import { type DirectoryScan, scanDirectory } from '../in-process/shell/scan.ts'
import type { Policy } from '../policy.ts'
import { realPathOrSelf } from '../real-path.ts'

/** What one turn's commands must not write, and what the parent is told once some have run. */
export interface Commands {
  closed: string[]
  review(turn: Turn): Promise<void>
}

export async function watchCommands({ descriptor, sandbox }: Launch, policy: Policy): Promise<Commands> {
  const { cwd, worktree } = descriptor
  // Its directory may itself lie in a protected one. The name is one that no link there can have.
  if (sandbox === 'read-only' || policy.write(join(cwd, randomUUID())).why)
    return { closed: [cwd], review: async () => {} }
  // On Linux a pattern protects nothing from writes, so what exists is named.
  const before = sandbox === 'full-access' ? undefined : await scanDirectory(cwd, policy.unreadable)
  const further = [...(before?.protectedEntries.keys() ?? [])].filter((path) => existsSync(path))
  const closed = [...new Set([...policy.protectedPaths(), ...further].map(realPathOrSelf))].filter((path) =>
    isWithin(cwd, path),
  )

  async function appeared(since: DirectoryScan): Promise<string[]> {
    const { remaining } = await quarantineNewEntries(cwd, policy.unreadable, since, undefined)
    return remaining.filter((path) => !closed.includes(path)).map((path) => relative(cwd, path))
  }

  return {
    closed,
    async review(turn) {
      const note = (text: string): void => turn.record({ type: 'note', text })
      if (!worktree) note('changed_files leaves out what its commands changed. Check with git status.')
      const names = before ? await appeared(before) : []
      if (names.length > 0)
        note(
          `Protected configuration appeared during its turn: ${ellipsize(names.join(', '), 500)}. Check it before you use that folder.`,
        )
    },
  }
}
