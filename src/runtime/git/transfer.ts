// Brings a clone's commits into the user's repository.

import { createHash } from 'node:crypto'
import { createReadStream, existsSync, readdirSync } from 'node:fs'
import { copyFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { rename, rmSync } from '../util/busy-files.ts'
import { makeFolderIn } from '../util/make-folder.ts'
import { type Environment, gitInRepository } from './git.ts'
import { cloneFolderOf, gitDirectoryOf } from './layout.ts'
import { readRecord } from './record.ts'

/** Copies a commit from a clone into the user's repository, checking each object. Nothing for a linked worktree. */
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
      makeFolderIn(dirname(store), dirname(target), 0o777)
      await copyFile(copy, `${target}.new`)
      await rename(`${target}.new`, target)
    }
    rmSync(copy)
  }
}
