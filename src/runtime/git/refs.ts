// A clone's copies of the user's branches and tags. They are written as one file, since there may be thousands.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { renameSync } from '../util/busy-files.ts'
import { type Git, linesOf } from './git.ts'

/** The object of each ref, by its full name. */
export type Refs = Map<string, string>

export async function refsOf(git: Git, ...patterns: string[]): Promise<Refs> {
  const lines = linesOf(await git(['for-each-ref', '--format=%(refname) %(objectname)', ...patterns]))
  return new Map(lines.map((line) => [line.slice(0, line.indexOf(' ')), line.slice(line.indexOf(' ') + 1)]))
}

export function usersRefs(shared: Git): Promise<Refs> {
  return refsOf(shared, 'refs/heads', 'refs/tags', 'refs/remotes')
}

export function writeRefs(gitDirectory: string, refs: Refs): void {
  const lock = join(gitDirectory, 'packed-refs.lock')
  writeFileSync(lock, [...refs].map(([name, object]) => `${object} ${name}\n`).join(''), { flag: 'wx' })
  renameSync(lock, join(gitDirectory, 'packed-refs'))
}

/** Those of the refs whose object that repository has. */
async function foundIn(git: Git, refs: Refs): Promise<Refs> {
  const input = [...refs.values()].map((object) => `${object}\n`).join('')
  const answers = linesOf(await git(['cat-file', '--batch-check=%(objectname)'], input))
  return new Map([...refs].filter(([, object], index) => answers[index] === object))
}

/** Those of a clone's refs that lead to commits which only it has. `shared` is git in the user's repository. */
export async function childsRefs(clone: Git, shared: Git, refs: Refs): Promise<Refs> {
  const [here, there] = await Promise.all([foundIn(clone, refs), foundIn(shared, refs)])
  return new Map([...here].filter(([name]) => !there.has(name)))
}

/** Makes the copies match the user's refs again, deletions included. `kept` and the child's own work stay. */
export async function renewRefs(clone: Git, shared: Git, gitDirectory: string, kept: string[]): Promise<void> {
  await clone(['pack-refs', '--all'])
  const [present, users] = await Promise.all([refsOf(clone), usersRefs(shared)])
  const own = [...(await childsRefs(clone, shared, present)), ...[...present].filter(([name]) => kept.includes(name))]
  writeRefs(gitDirectory, new Map([...users, ...own]))
}
