// The parent's checkout, in which a branch lands: the user's own, or the worktree of an agent that is at work in it.

import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Worktree } from '../contract/events.ts'
import type { Invocation } from '../contract/sandbox.ts'
import { fastForward, type Move } from '../git/fast-forward.ts'
import { type Environment, type Git, gitIn, gitInClone } from '../git/git.ts'
import { seriesIn } from '../git/merge.ts'
import { commitOf, currentBranch, gitDirectory } from '../git/queries.ts'
import { importCommit } from '../git/transfer.ts'
import { isClone } from '../git/worktree.ts'
import { type CommandSite, runConfined } from './worktree-setup.ts'

export interface Target {
  git: Git
  isClone: boolean
  /** Its commit, which the user's repository has too, and its branch. */
  position(): Promise<{ head: string; into?: string }>
}

export async function openTarget(checkout: string, worktree: Worktree, env: Environment): Promise<Target> {
  const isOurs = isClone(checkout, worktree)
  const git = await (isOurs ? gitInClone : gitIn)(checkout, env)
  return {
    git,
    isClone: isOurs,
    async position() {
      const [head, into] = await Promise.all([commitOf(git, 'HEAD'), currentBranch(git)])
      if (isOurs) await importCommit(checkout, head, env)
      return { head, into }
    },
  }
}

export async function whyBusy({ git }: Target, checkout: string): Promise<string | undefined> {
  const directory = await gitDirectory(git)
  const isIn = (file: string): boolean => existsSync(join(directory, file))
  const doing = seriesIn(directory) ?? (isIn('MERGE_HEAD') ? 'a merge' : isIn('BISECT_LOG') ? 'a bisect' : undefined)
  return doing && `${checkout} is in the middle of ${doing}. Finish or abort that, and land again.`
}

/** An agent's commands could swap what git writes to for a link, so in its worktree git runs in the sandbox. */
export async function moveTarget(target: Target, move: Move, site: CommandSite, hasCommands: boolean): Promise<void> {
  if (!target.isClone || !hasCommands) return fastForward(target.git, move)
  const flags = '--quiet --no-stat --ff-only --no-overwrite-ignore --no-autostash'.split(' ')
  const command: Invocation = { args: ['git', 'merge', ...flags, move.commit] }
  const { output } = await runConfined(move.checkout, command, { ...site, signal: new AbortController().signal })
  if ((await commitOf(target.git, 'HEAD')) !== move.commit) throw new Error(output)
}
