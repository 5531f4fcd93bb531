// Small questions to git.

import { fieldsOf, type Git, inputOf, lineOf } from './git.ts'

/** The branch's commit, or nothing if there is no such branch. */
export async function tipOf(git: Git, branch: string): Promise<string | undefined> {
  return lineOf(await git(['for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`])) || undefined
}

export async function commitOf(git: Git, revision: string): Promise<string> {
  return lineOf(await git(['rev-parse', '--verify', '--end-of-options', `${revision}^{commit}`]))
}

/** Nothing for a detached HEAD. */
export async function currentBranch(git: Git): Promise<string | undefined> {
  return lineOf(await git(['branch', '--show-current', '--no-color'])) || undefined
}

export async function gitDirectory(git: Git): Promise<string> {
  return lineOf(await git(['rev-parse', '--absolute-git-dir']))
}

export async function commonDirectory(git: Git): Promise<string> {
  return lineOf(await git(['rev-parse', '--path-format=absolute', '--git-common-dir']))
}

export async function contains(git: Git, commit: string, ancestor: string): Promise<boolean> {
  return (await git(['rev-list', '-n1', ancestor, '--not', commit, '--'])).length === 0
}

/** The folder in which the branch is checked out, if any. */
export async function checkoutOf(git: Git, branch: string): Promise<string | undefined> {
  return lineOf(await git(['for-each-ref', '--format=%(worktreepath)', `refs/heads/${branch}`])) || undefined
}

/** Those of the files that have a `filter` attribute, each with its value. */
export async function filtersFor(
  git: Git,
  files: readonly string[],
  encoding?: 'latin1',
): Promise<Map<string, string>> {
  if (files.length === 0) return new Map()
  const fields = fieldsOf(await git(['check-attr', '-z', '--stdin', 'filter'], inputOf(files, encoding)), encoding)
  const values = files.map((file, index): [string, string] => [file, fields[index * 3 + 2] ?? 'unspecified'])
  return new Map(values.filter(([, value]) => value !== 'unspecified'))
}

export interface IndexEntry {
  mode: string
  object: string
  path: string
}

/** `flag` chooses the entries: all, those in conflict, or those whose conflict was marked as resolved. */
export async function indexEntries(git: Git, flag: '--stage' | '--unmerged' | '--resolve-undo'): Promise<IndexEntry[]> {
  return fieldsOf(await git(['ls-files', '-z', flag])).map((field) => {
    const [mode = '', object = ''] = field.split(' ', 2)
    return { mode, object, path: field.slice(field.indexOf('\t') + 1) }
  })
}

/** The tracked files that differ from HEAD, staged or not. With `-uall` or `-unormal`, the untracked ones too. */
export async function editedFiles(git: Git, untracked: '-uno' | '-unormal' | '-uall' = '-uno'): Promise<string[]> {
  const status = await git(['status', '--porcelain', '-z', '--no-renames', untracked, '--ignore-submodules=all'])
  return fieldsOf(status).map((line) => line.slice(3))
}
