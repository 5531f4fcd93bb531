// Where a worktree's parts lie in the data directory. They follow from its path, so that whoever works in it, a
// descendant or a check, finds them with no descriptor.

import { basename, dirname, join, relative, sep } from 'node:path'

/** `dataDir` is a real path. */
export function worktreePath(dataDir: string, name: string): string {
  return join(dataDir, 'worktrees', name)
}

/** The worktree that `folder` lies in, if any. Both are real paths. */
export function worktreeAround(folder: string, dataDir: string): string | undefined {
  const [kind, name] = relative(dataDir, folder).split(sep)
  return kind === 'worktrees' && name ? worktreePath(dataDir, name) : undefined
}

/** Holds a worktree's git directory, and our own records of it, which no child may write. */
export function cloneFolderOf(worktree: string): string {
  return join(dirname(dirname(worktree)), 'clones', basename(worktree))
}

/** Its child may write here, but not to `GUARDED_IN_CLONE`. A worktree that release 0.1.0 made has none. */
export function gitDirectoryOf(worktree: string): string {
  return join(cloneFolderOf(worktree), 'git')
}

/** The entries of that git directory that make git run a program or read another repository. All of them exist. */
export const GUARDED_IN_CLONE: readonly string[] = ['config', 'commondir', 'hooks', 'info', 'objects/info/alternates']

/**
 * Holds the `cwd` of the worktree's own child, which may write the whole worktree from there. A descendant that is given
 * a folder below that one is held to it. Without this file none is.
 */
export function ownerCwdFileOf(worktree: string): string {
  return join(cloneFolderOf(worktree), 'cwd')
}
