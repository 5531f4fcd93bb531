import { existsSync, lstatSync, mkdirSync, realpathSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import PQueue from 'p-queue'
import { messageOf, Refusal } from '../contract/errors.ts'
import type { Worktree } from '../contract/events.ts'
import type { AgentId } from '../contract/ids.ts'
import type { Committed } from '../contract/notice.ts'
import type { Context } from '../contract/settings.ts'
import { isWithin } from '../util/paths.ts'
import { type Environment, fieldsOf, type Git, gitIn, lineOf } from './git.ts'

interface Work {
  label: string
  /** Absolute paths of the files that the child is known to have written. */
  written: ReadonlySet<string>
}

// Git trips over a worktree that another call has half added or half removed.
const oneAtATime = new PQueue({ concurrency: 1 })

/** Decides where a child's worktree will be. Creates nothing, so that a start which fails leaves nothing. */
export async function planWorktree(
  id: AgentId,
  from: string,
  { env, dataDir }: Context,
): Promise<{ worktree: Worktree; cwd: string; notes: string[] }> {
  try {
    const git = await gitIn(from, env)
    const parse = async (what: string): Promise<string> => lineOf(await git(['rev-parse', what]))
    const [repository, prefix, base] = await Promise.all([
      parse('--git-common-dir'),
      parse('--show-prefix'),
      parse('HEAD^{commit}'),
    ])
    const isDirty =
      (await git(['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=all'])).length > 0
    const path = join(realpathSync.native(dataDir), 'worktrees', id)
    return {
      // Named after the id alone: a label is a model's text.
      worktree: { repository: resolve(from, repository), path, branch: `subagent/${id}`, base },
      cwd: resolve(path, prefix),
      notes: isDirty
        ? [`Its worktree starts from the last commit (${base.slice(0, 10)}), without the uncommitted work in ${from}.`]
        : [],
    }
  } catch (error) {
    const cause = messageOf(error).split('\n')[0]
    throw new Refusal(
      'INVALID_ARGUMENT',
      `worktree needs git and a repository with a commit at ${from} (${cause}). Make a first commit there, or leave worktree out.`,
    )
  }
}

export function inRepository({ repository }: Worktree, env: Environment): Promise<Git> {
  return gitIn(repository, env, { GIT_DIR: repository })
}

/** Runs git in the worktree without reading its `.git` file, which a child might have pointed elsewhere. */
export function inWorktree({ repository, path }: Worktree, env: Environment): Promise<Git> {
  return gitIn(path, env, { GIT_DIR: join(repository, 'worktrees', basename(path)), GIT_WORK_TREE: path })
}

/** The branch's commit, or nothing if there is no such branch. */
async function tipOf(git: Git, { branch }: Worktree): Promise<string> {
  return lineOf(await git(['for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`]))
}

/** A checkout writes the index last, so one that was cut off has none. */
function isCheckedOut({ repository, path }: Worktree): boolean {
  return existsSync(path) && existsSync(join(repository, 'worktrees', basename(path), 'index'))
}

/** Makes the worktree if it is not there: for the first turn, or after an unchanged one was removed. */
export async function enterWorktree(worktree: Worktree, cwd: string, env: Environment): Promise<void> {
  const { path, branch, base } = worktree
  if (!isCheckedOut(worktree)) {
    const git = await inRepository(worktree, env)
    const start = (await tipOf(git, worktree)) === '' ? ['-b', branch, path, base] : [path, branch]
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
    if (!existsSync(path)) await oneAtATime.add(() => git(['worktree', 'add', '--force', '--no-checkout', ...start]))
    await (await inWorktree(worktree, env))(['read-tree', '--reset', '-u', 'HEAD'])
  }
  // What is a folder in the parent's tree may be a link in the commit, and lead the child out of its worktree.
  for (let folder = cwd; folder.length > path.length; folder = dirname(folder)) {
    if (lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink()) {
      throw new Error(`${folder} is a symbolic link in the worktree. Start a new agent with another cwd.`)
    }
  }
  mkdirSync(cwd, { recursive: true })
}

export async function removeWorktree(worktree: Worktree, env: Environment): Promise<void> {
  const git = await inRepository(worktree, env)
  await oneAtATime.add(async () => {
    if (existsSync(worktree.path)) await git(['worktree', 'remove', '--force', worktree.path])
    await git(['update-ref', '-d', `refs/heads/${worktree.branch}`])
  })
}

/** Not `git add`, which would run git inside any repository that the child made, under that one's config. */
async function stage(git: Git): Promise<void> {
  // Deletions go first, since a folder or a link may have taken a deleted file's place.
  const deleted = await git(['diff-files', '-z', '--name-only', '--diff-filter=D', '--ignore-submodules=all'])
  await git(['update-index', '--force-remove', '-z', '--stdin'], deleted)
  const touched = await git(['ls-files', '-z', '--modified', '--others', '--exclude-standard'])
  await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], touched)
}

/** A note for each piece of the child's work that staging has left out. Ignored by-products do not count. */
async function leftOut(git: Git, { path }: Worktree, { written }: Work): Promise<string[]> {
  const others = async (...flags: string[]): Promise<string[]> =>
    fieldsOf(await git(['ls-files', '-z', '--others', ...flags])).map((name) => join(path, name))
  const [nested, untracked] = await Promise.all([others('--exclude-standard'), others('--directory')])
  const ignored = [...written].filter(
    (file) =>
      existsSync(file) &&
      untracked.some((name) => isWithin(name, file)) &&
      !nested.some((name) => isWithin(name, file)),
  )
  return [
    ...nested.map((name) => `${name} is a repository of its own, so it is not on the branch.`),
    ...ignored.map((file) => `${file} is ignored by git, so it is not on the branch.`),
  ]
}

async function commitAll(worktree: Worktree, work: Work, env: Environment): Promise<Committed> {
  const { branch, base } = worktree
  const git = await inWorktree(worktree, env)
  await stage(git)
  const tree = lineOf(await git(['write-tree']))
  let tip = (await tipOf(git, worktree)) || base
  if (tree !== lineOf(await git(['rev-parse', `${tip}^{tree}`]))) {
    tip = lineOf(await git(['commit-tree', '--no-gpg-sign', '-p', tip, tree], `${work.label}\n`))
    await git(['update-ref', `refs/heads/${branch}`, tip])
  }
  const notes = await leftOut(git, worktree, work)
  if (tip === base && notes.length === 0) {
    await removeWorktree(worktree, env)
    return { changed_files: [] }
  }
  const changed = await git(['diff-tree', '-r', '-z', '--name-only', '--no-renames', base, tip])
  return { branch, changed_files: fieldsOf(changed), notes }
}

/** Commits what the child changed, and removes a worktree that has no changes. Never rejects, and never drops work. */
export async function commitWorktree(worktree: Worktree, work: Work, env: Environment): Promise<Committed> {
  try {
    return isCheckedOut(worktree) ? await commitAll(worktree, work, env) : {}
  } catch (error) {
    return {
      branch: worktree.branch,
      notes: [`Its changes could not be committed (${messageOf(error)}). They are in ${worktree.path}.`],
    }
  }
}

/** What its settlements have committed so far. */
export async function diffOf(worktree: Worktree, env: Environment): Promise<string> {
  const git = await inRepository(worktree, env)
  const tip = await tipOf(git, worktree)
  if (tip === '') return ''
  return String(await git(['diff-tree', '-p', '--no-ext-diff', '--no-textconv', '--no-color', worktree.base, tip]))
}
