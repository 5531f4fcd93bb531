// Decides where a child's worktree will be, and from which commit it starts.

import { realpathSync } from 'node:fs'
import { resolve } from 'node:path'
import { messageOf, Refusal } from '../contract/errors.ts'
import type { Worktree } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import type { Context } from '../contract/settings.ts'
import { isShortage } from '../util/errno.ts'
import { ellipsize } from '../util/text.ts'
import { valueOf } from './config.ts'
import { type Environment, type Git, gitIn, gitInRepository, lineOf } from './git.ts'
import { worktreeAround, worktreePath } from './layout.ts'
import { NoGit } from './program.ts'
import { commitOf, commonDirectory, editedFiles, tipOf } from './queries.ts'
import { readRecord } from './record.ts'
import { snapshot } from './stage.ts'
import { importCommit } from './transfer.ts'
import { isCheckedOut } from './worktree.ts'

/** A git ref, or another agent's work. */
export type Base = { ref: string } | { id: AgentId; label: string; cwd: string; worktree: Worktree; isLive: boolean }

export interface Checkout {
  git: Git
  /** Its top folder. */
  checkout: string
  /** The user's git directory, also where the checkout is a worktree of ours. */
  repository: string
  isClone: boolean
  /** The way from the top to the folder that was asked about. */
  prefix: string
}

export async function checkoutAround(folder: string, { env, dataDir }: Context): Promise<Checkout> {
  const git = await gitIn(folder, env)
  const [common, top, prefix] = await Promise.all([
    commonDirectory(git),
    git(['rev-parse', '--show-toplevel']).then(lineOf),
    git(['rev-parse', '--show-prefix']).then(lineOf),
  ])
  const checkout = realpathSync.native(top)
  const record = worktreeAround(checkout, realpathSync.native(dataDir)) === checkout ? readRecord(checkout) : undefined
  return { git, checkout, prefix, isClone: !!record, repository: record?.repository ?? realpathSync.native(common) }
}

async function workOf(
  base: Exclude<Base, { ref: string }>,
  { repository, checkout }: Checkout,
  env: Environment,
): Promise<string> {
  const { id, label, worktree, isLive } = base
  if (realpathSync.native(worktree.repository) !== repository) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${id} worked in another repository than ${checkout}. Give a cwd in that one.`,
    )
  }
  if (isLive && isCheckedOut(worktree)) return snapshot(worktree, `${label} (so far)`, env)
  return (await tipOf(await gitInRepository(repository, env), worktree.branch)) ?? worktree.base
}

/** A sparse checkout is meant to lack some. */
async function lacksFilesOf(git: Git, commit: string): Promise<boolean> {
  const isPartial = git.settings.some(({ key }) => /^remote\..+\.promisor$/.test(key))
  if (!isPartial || valueOf(git.settings, 'core.sparsecheckout') === 'true') return false
  return (await git(['rev-list', '--quiet', '--objects', '--no-walk', '--missing=print', commit])).length > 0
}

async function startOf(base: Base, around: Checkout, env: Environment): Promise<string> {
  if (!('ref' in base)) return workOf(base, around, env)
  const commit = await commitOf(around.git, base.ref).catch((error) => {
    if (isShortage(error)) throw error
    throw new Refusal(
      'INVALID_ARGUMENT',
      `base ${JSON.stringify(ellipsize(base.ref, 200))} is no branch, tag or commit in ${around.checkout}, and no agent's id. Correct it, or leave it out.`,
    )
  })
  if (around.isClone) await importCommit(around.checkout, commit, env)
  if (base.ref !== 'HEAD' && (await lacksFilesOf(around.git, commit))) {
    throw new Refusal(
      'INVALID_ARGUMENT',
      `base ${JSON.stringify(base.ref)} has files that this partial clone has not fetched. Check it out once, or leave base out.`,
    )
  }
  return commit
}

/** Creates no folder and no branch, so that a start which fails leaves nothing. */
export async function planWorktree(
  id: AgentId,
  { from, base }: { from: string; base: Base | undefined },
  context: Context,
): Promise<{ worktree: Worktree; cwd: string; notes: string[] }> {
  const { env, dataDir } = context
  const around = await checkoutAround(from, context)
    .then((found) => commitOf(found.git, 'HEAD').then(() => found))
    .catch((error) => {
      if (isShortage(error)) throw error
      const [option, cause] = [base ? 'base' : 'worktree', messageOf(error).split('\n')[0]]
      if (error instanceof NoGit)
        throw new Refusal('INVALID_ARGUMENT', `${option} needs git, but ${cause}, or leave ${option} out.`)
      throw new Refusal(
        'INVALID_ARGUMENT',
        `${option} needs git and a repository with a commit at ${from} (${cause}). Make a first commit there, or leave it out.`,
      )
    })
  const { git, checkout, repository, prefix } = around
  const start = await startOf(base ?? { ref: 'HEAD' }, around, env)
  const isDirty = !base && (await editedFiles(git, '-unormal')).length > 0
  const path = worktreePath(realpathSync.native(dataDir), id)
  const source = base && 'worktree' in base ? base.worktree.path : undefined
  return {
    // Named after the id alone: a label is a model's text.
    worktree: { repository, path, branch: `subagent/${id}`, base: start, checkout, source, isChosen: base && true },
    cwd: resolve(path, prefix),
    notes: isDirty
      ? [`Its worktree starts from the last commit (${start.slice(0, 10)}), without the uncommitted work in ${from}.`]
      : [],
  }
}
