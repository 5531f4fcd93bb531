// Makes a private clone that borrows the objects of one of the user's repositories.

import { appendFileSync, existsSync, lstatSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { cp } from 'node:fs/promises'
import { devNull } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { rmSync } from '../util/busy-files.ts'
import { TEMPORARY_FILES } from '../util/temporary-file.ts'
import { missingIdentity, type Override, valueOf } from './config.ts'
import { type Environment, fieldsOf, type Git, gitIn, gitInRepository } from './git.ts'
import { gitDirectoryOf } from './layout.ts'
import { gitDirectory as gitDirectoryIn } from './queries.ts'
import { readRecord } from './record.ts'
import { usersRefs, writeRefs } from './refs.ts'

/** The settings that decide who commits and what is stored. No other passes: most name a program or a place. */
const IDENTITY = /^(user|author|committer)\.(name|email)$/
const STORAGE =
  /^(core\.(autocrlf|eol|safecrlf|symlinks|excludesfile|attributesfile|sparsecheckout|sparsecheckoutcone)|filter\..+|remote\..+\.url)$/s

const COPIED_FILES = ['shallow', 'info/exclude', 'info/attributes', 'git-crypt']

/** Running a project's tests or its package manager leaves these, whether or not it ignores them. */
const BY_PRODUCTS = ['node_modules', '__pycache__']

export interface CloneSpecification {
  path: string
  gitDirectory: string
  /** Git in the checkout that is cloned, and that one's git directory. */
  source: Git
  repository: string
  commit: string
  /** Without it, HEAD is detached. */
  branch?: string
}

export function lfsStoreOf(source: Git, repository: string): string {
  return resolve(repository, valueOf(source.settings, 'lfs.storage') ?? 'lfs')
}

function configText(settings: Override[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`
  const lines = settings.map(([key, value]) => {
    const [section, ...rest] = key.split('.')
    const name = rest.pop()
    return `[${section}${rest.length > 0 ? ` ${quoted(rest.join('.'))}` : ''}]\n\t${name} = ${quoted(value)}\n`
  })
  return lines.join('')
}

/** `blank` is git in the new clone. It misses the repository's settings, and those that the user includes by folder. */
function configOf({ source, repository, branch }: CloneSpecification, blank: Git): Override[] {
  const isMissed = (key: string): boolean => valueOf(blank.settings, key) !== valueOf(source.settings, key)
  const copied = source.settings.filter(({ key }) => IDENTITY.test(key) || (STORAGE.test(key) && isMissed(key)))
  const remotes = new Set(copied.flatMap(({ key }) => /^remote\.(.+)\.url$/s.exec(key)?.[1] ?? []))
  const parent: Override[] = [
    ['remote.parent.url', repository],
    ['remote.parent.fetch', '+refs/heads/*:refs/heads/*'],
    ['remote.parent.fetch', `^refs/heads/${branch}`],
    ['remote.parent.prune', 'false'],
    // Only the runtime moves the user's branches, also for a child with no sandbox.
    ['remote.parent.pushurl', devNull],
  ]
  return [
    ...copied.filter(({ key }) => key !== 'remote.parent.url').map(({ key, value }): Override => [key, value]),
    ...[...remotes]
      .filter((name) => name !== 'parent')
      .map((name): Override => [`remote.${name}.fetch`, `+refs/heads/*:refs/remotes/${name}/*`]),
    ...missingIdentity(source.settings),
    ...(branch === undefined ? [] : parent),
    // The user's signing key, monitor and hooks cannot be reached from a sandbox.
    ['commit.gpgSign', 'false'],
    ['tag.gpgSign', 'false'],
    ['core.fsmonitor', 'false'],
    ['core.hooksPath', devNull],
    ['core.splitIndex', 'false'],
    ['core.longpaths', 'true'],
    ['gc.auto', '0'],
    ['maintenance.auto', 'false'],
  ]
}

/** Makes the git directory, with a copy of the source's refs, and checks nothing out. */
export async function initClone(clone: CloneSpecification, env: Environment): Promise<void> {
  const { path, gitDirectory, source, repository, commit, branch } = clone
  const git = await gitInRepository(repository, env)
  const format = commit.length === 64 ? 'sha256' : 'sha1'
  const apart = dirname(gitDirectory) === path ? [] : [`--separate-git-dir=${gitDirectory}`]
  const [refs, sourceDirectory] = await Promise.all([
    usersRefs(git),
    gitDirectoryIn(source),
    git.with({ GIT_DIR: undefined, GIT_DEFAULT_REF_FORMAT: 'files' })([
      'init',
      '--template=',
      `--object-format=${format}`,
      ...apart,
      path,
    ]),
  ])
  const inside = (name: string): string => join(gitDirectory, name)
  for (const folder of ['hooks', 'info']) mkdirSync(inside(folder), { recursive: true })
  // Not cpSync: in Node 22 on Windows it crashes on a folder with a non-ASCII path (nodejs/node#54476).
  const copy = async (folder: string, name: string): Promise<void> => {
    if (existsSync(join(folder, name)))
      await cp(join(folder, name), inside(name), { recursive: true, dereference: true })
  }
  for (const name of COPIED_FILES) await copy(repository, name)
  // Each of the user's linked worktrees may have its own.
  for (const name of ['info/sparse-checkout', 'git-crypt']) await copy(sourceDirectory, name)
  appendFileSync(inside('info/exclude'), `\n${TEMPORARY_FILES}\n`)
  appendFileSync(inside('config'), configText(configOf(clone, await gitIn(path, env))))
  writeFileSync(inside('objects/info/alternates'), `${join(repository, 'objects')}\n`)
  // This file would send git to another configuration. It exists so that the sandbox can keep it from being written.
  writeFileSync(inside('commondir'), '.\n')
  const own = `refs/heads/${branch}`
  writeRefs(gitDirectory, branch === undefined ? refs : refs.set(own, commit))
  writeFileSync(inside('HEAD'), branch === undefined ? `${commit}\n` : `ref: ${own}\n`)
}

/** Ignores the usual by-products, unless the repository tracks files in such a folder. */
export async function excludeByProducts(git: Git, worktree: string): Promise<void> {
  const tracked = fieldsOf(await git(['ls-files', '-z', '--', ...BY_PRODUCTS.map((name) => `:(glob)**/${name}/**`)]))
  const names = BY_PRODUCTS.filter((name) => !tracked.some((path) => path.split('/').includes(name)))
  appendFileSync(join(gitDirectoryOf(worktree), 'info/exclude'), names.map((name) => `${name}/\n`).join(''))
}

/** Keeps these paths out of the child's own `git add`. */
export function exclude(worktree: string, paths: readonly string[]): void {
  const patterns = paths.map((path) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`)
  appendFileSync(join(gitDirectoryOf(worktree), 'info/exclude'), patterns.join(''))
}

/**
 * Removes the links and pipes that a child left in its git directory, since our git would write through them from
 * outside the sandbox. Also the locks of a git that was killed: all with `locks`, and else those from before this
 * process, which a kill in the middle of a commit leaves. Nothing for a linked worktree.
 */
export function tidyClone(worktree: string, { locks = false } = {}): void {
  const isStale = (lock: string): boolean =>
    locks || (lstatSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Infinity) < performance.timeOrigin
  const visit = (folder: string): void => {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name)
      if (entry.isDirectory()) visit(path)
      else if (!entry.isFile() || (entry.name.endsWith('.lock') && isStale(path))) rmSync(path)
    }
  }
  if (readRecord(worktree)) visit(gitDirectoryOf(worktree))
}
