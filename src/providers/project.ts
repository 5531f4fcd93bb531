// Which folders make up the project that a child works in.

import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import type { Scope } from '../runtime/contract/sandbox.ts'
import { worktreeAround } from '../runtime/git/layout.ts'
import { readRecord } from '../runtime/git/record.ts'
import { homeOf, isWithin, withAncestors } from '../runtime/util/paths.ts'
import { realPathOrSelf } from './real-path.ts'

export type Site = Pick<Scope, 'cwd' | 'context'>

/** All are real paths. */
export interface Project {
  top: string
  /** From `top` down to the child's directory. */
  folders: string[]
  /** The top of the git checkout that the child's directory is in. */
  checkout?: string
  /** For a worktree, the user's checkout, which also has the files that git does not track. */
  origin?: string
}

export function projectOf({ cwd, context }: Site): Project {
  const { workspace, dataDir, settings, env } = context
  // A worktree is recognised by its path, not by a descriptor: the children of its child work there too.
  const worktree = worktreeAround(cwd, realPathOrSelf(dataDir))
  if (worktree !== undefined)
    return { top: worktree, folders: between(worktree, cwd), checkout: worktree, origin: readRecord(worktree)?.origin }

  const root = [workspace, ...settings.allowedRoots.map(realPathOrSelf)].find((each) => isWithin(each, cwd)) ?? cwd
  const home = realPathOrSelf(homeOf(env))
  // A repository of the user's dotfiles does not make one project of their whole home.
  const checkout = withAncestors(cwd)
    .filter((folder) => isWithin(root, folder) || !isWithin(folder, home))
    .find((folder) => existsSync(join(folder, '.git')))
  const top = checkout !== undefined && isWithin(checkout, root) ? checkout : root
  return { top, folders: between(top, cwd), checkout }
}

/** From `top` down to `folder`, both included. None if `folder` lies elsewhere. */
export function between(top: string, folder: string): string[] {
  return withAncestors(folder)
    .filter((each) => isWithin(top, each))
    .reverse()
}

/** `path` and, in a worktree, the same place in the user's checkout. */
export function withOriginal({ top, origin }: Project, path: string): string[] {
  return origin !== undefined && isWithin(top, path) ? [path, join(origin, relative(top, path))] : [path]
}
