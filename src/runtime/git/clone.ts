// Makes a private clone that borrows the objects of one of the user's repositories, and brings commits back from it.

import { createHash } from 'node:crypto'
import {
  appendFileSync,
  cpSync,
  createReadStream,
  existsSync,
  mkdirSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { copyFile, rename } from 'node:fs/promises'
import { devNull } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { missingIdentity, type Override, valueOf } from './config.ts'
import { type Environment, type Git, gitInRepository, linesOf } from './git.ts'
import { cloneFolderOf, gitDirectoryOf } from './layout.ts'
import { readRecord } from './record.ts'

/** The settings that decide who commits and what is stored. No other passes: most name a program or a place. */
const IDENTITY = /^(user|author|committer)\.(name|email)$/
const STORAGE =
  /^(core\.(autocrlf|eol|safecrlf|longpaths|excludesfile|attributesfile|sparsecheckout|sparsecheckoutcone)|filter\..+|remote\..+\.url)$/s

const COPIED_FILES = ['shallow', 'info/exclude', 'info/attributes', 'info/sparse-checkout', 'git-crypt']

/** Running a project's tests or its package manager leaves these, whether or not it ignores them. */
const BY_PRODUCTS = ['node_modules/', '__pycache__/']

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

function configOf({ source, repository, branch }: CloneSpecification): Override[] {
  const copied = source.settings.filter(({ key, isLocal }) => IDENTITY.test(key) || (isLocal && STORAGE.test(key)))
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
    ['gc.auto', '0'],
    ['maintenance.auto', 'false'],
  ]
}

/** Makes the git directory, with a copy of the source's refs, and checks nothing out. */
export async function initClone(clone: CloneSpecification, env: Environment): Promise<void> {
  const { path, gitDirectory, repository, commit, branch } = clone
  const git = await gitInRepository(repository, env)
  const format = commit.length === 64 ? 'sha256' : 'sha1'
  const apart = dirname(gitDirectory) === path ? [] : [`--separate-git-dir=${gitDirectory}`]
  const [refs] = await Promise.all([
    git(['for-each-ref', '--format=%(objectname) %(refname)', 'refs/heads', 'refs/tags', 'refs/remotes']),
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
  for (const name of COPIED_FILES.filter((each) => existsSync(join(repository, each))))
    cpSync(join(repository, name), inside(name), { recursive: true, dereference: true })
  appendFileSync(inside('info/exclude'), `\n${BY_PRODUCTS.join('\n')}\n`)
  appendFileSync(inside('config'), configText(configOf(clone)))
  writeFileSync(inside('objects/info/alternates'), `${join(repository, 'objects')}\n`)
  // This file would send git to another configuration. It exists so that the sandbox can keep it from being written.
  writeFileSync(inside('commondir'), '.\n')
  const own = `refs/heads/${branch}`
  const others = linesOf(refs).filter((line) => !line.endsWith(` ${own}`))
  const packed = branch === undefined ? others : [...others, `${commit} ${own}`]
  writeFileSync(inside('packed-refs'), packed.map((line) => `${line}\n`).join(''))
  writeFileSync(inside('HEAD'), branch === undefined ? `${commit}\n` : `ref: ${own}\n`)
}

/** Keeps these paths out of the child's own `git add`. */
export function exclude(worktree: string, paths: readonly string[]): void {
  const patterns = paths.map((path) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`)
  appendFileSync(join(gitDirectoryOf(worktree), 'info/exclude'), patterns.join(''))
}

/**
 * Removes the links and pipes that a child left in its git directory, since our git would write through them from
 * outside the sandbox. With `locks`, also the locks of a git that was killed. Nothing for another folder than a clone.
 */
export function tidyClone(worktree: string, { locks = false } = {}): void {
  const visit = (folder: string): void => {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name)
      if (entry.isDirectory()) visit(path)
      else if (!entry.isFile() || (locks && entry.name.endsWith('.lock'))) rmSync(path)
    }
  }
  if (readRecord(worktree)) visit(gitDirectoryOf(worktree))
}

/** Copies a commit from a clone into the user's repository, checking each object. Nothing for another folder. */
export async function importCommit(worktree: string, commit: string, env: Environment): Promise<void> {
  const record = readRecord(worktree)
  if (!record) return
  const git = (await gitInRepository(record.repository, env)).with({ GIT_ALLOW_PROTOCOL: 'file' })
  const quiet = ['--quiet', '--no-tags', '--no-write-fetch-head', '--no-recurse-submodules', '--no-write-commit-graph']
  await git(['-c', 'fetch.fsckObjects=true', 'fetch', ...quiet, gitDirectoryOf(worktree), commit])
  await importLfsObjects(worktree, record.lfs)
}

async function importLfsObjects(worktree: string, store: string): Promise<void> {
  const folder = join(gitDirectoryOf(worktree), 'lfs', 'objects')
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : []
  for (const entry of entries.filter((each) => each.isFile() && /^[\da-f]{64}$/.test(each.name))) {
    const { name, parentPath } = entry
    const target = join(store, 'objects', name.slice(0, 2), name.slice(2, 4), name)
    if (existsSync(target)) continue
    // The copy is what gets checked, since a running child can still change the original.
    const copy = join(cloneFolderOf(worktree), name)
    await copyFile(join(parentPath, name), copy)
    const hash = createHash('sha256')
    await pipeline(createReadStream(copy), hash)
    if (hash.digest('hex') === name) {
      mkdirSync(dirname(target), { recursive: true })
      await copyFile(copy, `${target}.new`)
      await rename(`${target}.new`, target)
    }
    rmSync(copy)
  }
}
