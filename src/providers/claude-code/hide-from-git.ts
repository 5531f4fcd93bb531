// A sandbox covers a withheld file with a device and a folder with an empty one. `git add -A` would fail on the first,
// and commit the loss of all that is in the second.

import type { Launch } from '../../runtime/contract/provider.ts'
import { exclude, tidyClone } from '../../runtime/git/clone.ts'
import { fieldsOf, gitInClone, inputOf } from '../../runtime/git/git.ts'
import { isWithin, nameIn } from '../../runtime/util/paths.ts'
import type { Withheld } from '../policy.ts'

/** Only before the child's first command, which could otherwise change the git directory while our git works in it. */
export async function hideFromGit({ descriptor, sandbox, context }: Launch, withheld: Withheld): Promise<void> {
  const top = descriptor.worktree?.path
  if (top === undefined || sandbox === 'full-access') return
  const inWorktree = (paths: string[]): string[] =>
    paths.filter((path) => path !== top && isWithin(top, path)).map((path) => nameIn(top, path))
  const unreadable = inWorktree(withheld.unreadable)
  exclude(top, [...unreadable, ...inWorktree(withheld.unwritable)])
  if (unreadable.length === 0) return

  tidyClone(top)
  const git = await gitInClone(top, context.env)
  const tracked = fieldsOf(await git(['ls-files', '-z']))
  const covered = tracked.filter((file) => unreadable.some((path) => file === path || file.startsWith(`${path}/`)))
  await git(['update-index', '--assume-unchanged', '-z', '--stdin'], inputOf(covered))
}
