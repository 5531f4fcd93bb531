// What the path policy must know of the private clone that a child works in.

import { existsSync, readFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { gitDirectoryOf, ownerCwdFileOf, worktreeAround } from '../runtime/git/layout.ts'
import { isWithin } from '../runtime/util/paths.ts'
import { orElse } from '../runtime/util/shortage.ts'
import { realPathOrSelf } from './real-path.ts'

/** All are real paths. */
export interface Clone {
  worktree: string
  gitDirectory: string
  /** The git directories whose objects it borrows: the user's, and those of the clones in between. */
  lenders: string[]
  /** The child is a descendant that was given only a part of what the worktree's own child works in. */
  isNarrowed: boolean
}

/** None outside a worktree, and in a worktree of release 0.1.0. Both arguments are real paths. */
export function cloneAround(cwd: string, dataDir: string): Clone | undefined {
  const worktree = worktreeAround(cwd, dataDir)
  if (worktree === undefined || !existsSync(gitDirectoryOf(worktree))) return undefined
  const gitDirectory = gitDirectoryOf(worktree)
  const [ownerCwd = cwd] = linesOf(ownerCwdFileOf(worktree))
  // A Set also visits what is added while it is being walked.
  const chain = new Set([gitDirectory])
  for (const each of chain) for (const lender of lendersOf(each)) chain.add(lender)
  return { worktree, gitDirectory, lenders: [...chain].slice(1), isNarrowed: !isWithin(cwd, ownerCwd) }
}

function lendersOf(gitDirectory: string): string[] {
  const objects = join(gitDirectory, 'objects')
  return linesOf(join(objects, 'info', 'alternates'))
    .filter((line) => !line.startsWith('#'))
    .map((line) => realPathOrSelf(dirname(resolve(objects, line))))
}

function linesOf(file: string): string[] {
  return orElse('', () => readFileSync(file, 'utf8'))
    .split(/\r?\n/)
    .filter(Boolean)
}
