// What a new child's worktree starts from, where that is not its parent's last commit.

import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import { Refusal } from '../contract/errors.ts'
import { isAgentId } from '../contract/ids.ts'
import type { Base } from '../git/plan.ts'
import { isWithin } from '../util/paths.ts'
import type { Requester, Source, Sources } from './requester.ts'

const MAX_REF_CHARS = 1000

function workOf({ id, session: { worktree, descriptor, live } }: Source): Base | undefined {
  return worktree && { id, label: descriptor.label, cwd: descriptor.cwd, worktree, isLive: live }
}

function namedBase(sources: Sources, base: string): Base {
  if (base === '' || base.length > MAX_REF_CHARS || base.includes('\0'))
    throw new Refusal(
      'INVALID_ARGUMENT',
      "base is blank, or no name. Give a git ref or an agent's id, or leave it out.",
    )
  if (!isAgentId(base)) return { ref: base }
  const agent = sources.descendant(base)
  const work = workOf(agent)
  const { landed, live } = agent.session
  if (work && (live || !landed?.discarded)) return work
  const why = work ? 'whose work was discarded' : 'which has no worktree: its work is in its own folder'
  throw new Refusal('INVALID_ARGUMENT', `base names ${base}, ${why}. Leave base out.`)
}

/** `source` is the agent that it is a fork of. */
export function baseFor(
  sources: Sources,
  { base, worktree, source }: { base?: string; worktree?: boolean; source?: Source },
): Base | undefined {
  if (base === undefined) return worktree && source ? workOf(source) : undefined
  if (worktree) return namedBase(sources, base.trim())
  throw new Refusal('INVALID_ARGUMENT', 'base needs a worktree. Leave out worktree, or base.')
}

/** The caller's folder that matches the one in which another agent worked, which may be in a repository further down. */
export function folderOf(base: Base, { agent, context }: Requester): string | undefined {
  if ('ref' in base || base.worktree.checkout === undefined) return undefined
  const folder = join(base.worktree.checkout, relative(base.worktree.path, base.cwd))
  return existsSync(folder) && isWithin(agent?.descriptor.cwd ?? context.workspace, folder) ? folder : undefined
}
